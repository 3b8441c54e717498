"""`promote`: advance an image through canary, pool and fleet, on evidence alone."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from envlock.containers.registry.push import Pusher
from envlock.history.origin import current_origin
from envlock.history.points import GOLDEN, PINNED, Stored
from envlock.history.promotion.gates import ImageEvidence, canary_gates, gather, pool_gates
from envlock.history.promotion.workload_gates import workload_gates
from envlock.history.records import load_records
from envlock.history.saving import ledger_of, points_of
from envlock.lockfile.disk import DEFAULT_FILE, read_text
from envlock.model.errors import InputError, SurroundingsError, suggest
from envlock.model.findings import Finding, Verdict, error, in_order, note, verdict_of
from envlock.model.points import FORMAT, STAGES, Attempt, Gate, GateName, GateStatus, ImageRef, Stage
from envlock.model.validation import Workload
from envlock.project import File, LockedProject, Project
from envlock.project.judging import judge_lock, open_locked
from envlock.system.files import exclusive
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.workflows.golden_tags import tag_in_engine, tag_in_registry
from envlock.workflows.own_files import outdated
from envlock.workflows.record import full_point, image_of, keep_image, measure, no_image
from envlock.workflows.rollback import RolledBack, rollback

_EXTRA_ROUNDS = 2


class Promotion(NamedTuple):
    """`return_to` is the point to go back to if the stage did not pass."""

    verdict: Verdict
    stage: Stage
    image: ImageRef | None
    baseline: str | None
    gates: tuple[Gate, ...]
    findings: tuple[Finding, ...]
    return_to: str | None = None
    rolled_back: RolledBack | None = None
    golden_tags: tuple[str, ...] = ()
    golden_point: str | None = None


class _Options(NamedTuple):
    baseline: str | None
    run: bool
    push: bool
    settings: Settings
    progress: Progress


class _Candidate:
    """One lock and its image, with what is known of them."""

    def __init__(self, project: LockedProject, image: ImageRef) -> None:
        self.project = project
        self.image = image
        ledger = ledger_of(project.path)
        identity = project.lock_id
        attempts = (attempt for _, attempt in ledger.read_all(ledger.entries()))
        self.attempts = [each for each in attempts if each.lock_id == identity and each.image.is_same(image)]
        self.evidence = gather(image, load_records(project.state_dir, identity), self.attempts)

    def passed(self, stage: Stage) -> Attempt | None:
        """Return the stage's last pass for these pools and drivers."""
        own = (each for each in reversed(self.attempts) if each.inputs == self.project.lock.inputs)
        return next((attempt for attempt in own if attempt.name == stage and attempt.passed), None)


def _waiting(name: GateName, code: str, message: str, fix: str) -> Gate:
    return Gate(name, "waiting", message, findings=(error(code, "image", message, fix),))


def _rules_gate(project: LockedProject) -> Gate:
    findings = judge_lock(project, project.stack)
    verdict = verdict_of(findings)
    grave = tuple(finding for finding in findings if finding.severity == "error" or finding.undecided)
    statuses: dict[Verdict, GateStatus] = {"works": "passed", "fails": "failed", "unknown": "undecided"}
    return Gate(
        name="rules",
        status=statuses[verdict],
        detail=grave[0].message if grave else "the lock suits every pool",
        pool=None,
        findings=grave,
    )


def _order_gates(stage: Stage, candidate: _Candidate) -> Iterator[Gate]:
    if stage != STAGES[0]:
        earlier = STAGES[STAGES.index(stage) - 1]
        if attempt := candidate.passed(earlier):
            yield Gate(
                "order", "passed", f"{earlier} passed at {attempt.origin.when[:16].replace('T', ' ')} UTC"
            )
        else:
            message = f"this image has not passed the {earlier} stage on these pools"
            yield _waiting("order", "promote-out-of-order", message, f"run `envlock promote {earlier}`")


def _baseline(project: Project, name: str | None) -> Stored | None:
    points = points_of(project.path)
    if name is None:
        return next((stored for stored in points.lineage() if stored.point.workloads), None)
    stored = points.find(name)
    if not stored.point.workloads:
        fix = f"with its image built, run `envlock record {stored.point.name} --baseline` on a GPU host"
        raise InputError(f"the point {name} holds no measurements", fix)
    return stored


def _measure_here(candidate: _Candidate, baselines: Sequence[Workload], options: _Options) -> Workload:
    """Run the workload on this host.

    While noise leaves the time undecided, more repeats are added to those already made.
    """
    project = candidate.project
    image = candidate.image
    workload = measure(project, image, options.settings, options.progress)
    for _ in range(_EXTRA_ROUNDS):
        gates = workload_gates(workload, baselines, project.spec.promote)
        if [gate.status for gate in gates] != ["passed", "undecided"]:
            break
        options.progress("the times decide nothing yet; measuring again")
        more = measure(project, image, options.settings, options.progress)
        workload = more._replace(runs=workload.runs + more.runs)
    # Two pools may look alike; this host's is the one that it was validated for.
    here = [r for r in candidate.evidence.validations if (r.host, r.gpu) == (workload.host, workload.gpu)]
    return workload._replace(pool=here[-1].pool) if here else workload


def _fleet_gates(project: LockedProject, evidence: ImageEvidence, baseline: Stored | None) -> list[Gate]:
    baselines = baseline.point.workloads if baseline else ()
    gates = pool_gates(evidence, project.lock.hosts, baselines, project.spec.promote)
    if baseline is None:
        fix = (
            "for a first image, run `envlock record first --baseline` on a GPU host and promote it again;"
            " if another is in use, record that one as the baseline"
        )
        gates.append(_waiting("workload", "promote-no-baseline", "there is no baseline to compare with", fix))
    return gates


def _findings(gates: Sequence[Gate]) -> list[Finding]:
    return [finding._replace(pool=finding.pool or gate.pool) for gate in gates for finding in gate.findings]


def _return_point(project: Project) -> Stored | None:
    """Return the last point that was measured; else the last that was named; else what a solve last
    replaced.
    """
    earlier = []
    for stored in points_of(project.path).lineage():
        if stored.point.workloads:
            return stored
        other = stored.point.text != project.document.text and not stored.point.name.startswith(PINNED)
        if other and stored.point.returned_to is None:
            earlier.append(stored)
    return min(earlier, key=lambda stored: stored.point.kind == "replaced", default=None)


def _tag_golden(project: LockedProject, image: ImageRef, options: _Options) -> tuple[str, ...]:
    if options.push:
        assert image.pushed
        return tag_in_registry(project, image, Pusher(image.pushed, options.settings), options.settings)
    return tag_in_engine(project, image, options.settings, options.progress)


def _record_golden(candidate: _Candidate) -> str:
    """Record the golden point, which is the next baseline and the next point to return to.

    The caller holds the folder's lock.
    """
    project = candidate.project
    points = points_of(candidate.project.path)
    own = (each for each in candidate.evidence.workloads if each.command == project.spec.promote.workload)
    workloads = tuple(
        {workload.gpu: workload for workload in own if workload.pool and workload.runs}.values()
    )
    last = points.lookup(GOLDEN)
    is_same_image = last and last.point.image and last.point.image.is_same(candidate.image)
    if last and is_same_image and last.point.text == project.document.text:
        name = last.point.name
    else:
        taken = {entry.name for entry in points.store.entries()}
        name = next(f"{GOLDEN}-{number}" for number in count(1) if f"{GOLDEN}-{number}" not in taken)
    points.add(full_point(project, name, "golden", candidate.image)._replace(workloads=workloads))
    return name


def _stop_promotion(
    project: Project, result: Promotion, auto_rollback: bool, settings: Settings
) -> Promotion:
    """End a promotion that did not pass, and roll back if that was asked for.

    Only evidence against the image rolls it back: a pool that is still to be measured does not.
    """
    target = _return_point(project)
    result = result._replace(return_to=target.point.name if target else None)
    if not auto_rollback:
        return result
    if not any(gate.status == "failed" for gate in result.gates):
        reason = "evidence is missing, and none is against the image"
    elif target is None:
        reason = "there is no earlier point"
    elif read_text(project.path) != project.document.text:
        reason = f"{project.path} changed in the meantime"
    else:
        return result._replace(rolled_back=rollback(project.path, name=target.id, settings=settings))
    skipped = note("promote-not-rolled-back", "image", f"nothing was rolled back: {reason}")
    return result._replace(findings=(*result.findings, skipped))


def promote(
    file: File = DEFAULT_FILE,
    *,
    stage: str,
    baseline: str | None = None,
    run: bool = True,
    auto_rollback: bool = False,
    push: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Promotion:
    """Judge one stage. Unless `run` is false, `pool` first measures the workload on this host's GPU."""
    chosen = next((each for each in STAGES if each == stage.strip().lower()), None)
    if chosen is None:
        raise InputError(f"there is no stage {stage!r}", suggest(stage, STAGES))
    project = open_locked(file)
    settings = settings or load_settings()
    gates = [_rules_gate(project)]
    if image := image_of(project):
        if push and not (chosen == "fleet" and image.pushed):
            raise InputError(
                "--push is for the fleet stage of a pushed image", "run `envlock build --push` first"
            )
        if problem := outdated(project, image):
            gates.append(Gate("validation", "waiting", problem.message, findings=(problem,)))
        result = _judge(
            _Candidate(project, image),
            chosen,
            gates,
            _Options(baseline=baseline, run=run, push=push, settings=settings, progress=progress),
        )
    else:
        problem = no_image(project)
        gates.append(Gate("validation", "waiting", problem.message, findings=(problem,)))
        result = Promotion(
            verdict="fails",
            stage=chosen,
            image=None,
            baseline=None,
            gates=tuple(gates),
            findings=in_order(_findings(gates)),
        )
    if chosen == "fleet" and result.verdict == "works":
        keep_image(project, image, settings)
    return result if result.verdict == "works" else _stop_promotion(project, result, auto_rollback, settings)


def _judge(candidate: _Candidate, stage: Stage, gates: list[Gate], options: _Options) -> Promotion:
    project = candidate.project
    evidence = candidate.evidence
    notes = []
    baseline = workload = None
    canary = canary_gates(evidence, project.lock.hosts)
    gates += _order_gates(stage, candidate)
    if stage == "canary" or not all(gate.status == "passed" for gate in gates + canary):
        gates += canary
    else:
        earlier = candidate.passed("pool") if stage == "fleet" else None
        baseline = _baseline(project, options.baseline or (earlier.baseline if earlier else None))
        if stage == "pool" and options.run and baseline:
            try:
                workload = _measure_here(candidate, baseline.point.workloads, options)
                evidence = evidence._replace(workloads=(*evidence.workloads, workload))
            except SurroundingsError as problem:
                reason = problem.message.partition("\n")[0]
                message = f"the workload did not run here, so only stored evidence counts: {reason}"
                notes.append(note("promote-not-run-here", "hardware", message))
        gates += _fleet_gates(project, evidence, baseline)

    findings = in_order([*_findings(gates), *notes])
    name = baseline.point.name if baseline else None
    result = Promotion(
        verdict=verdict_of(findings),
        stage=stage,
        image=candidate.image,
        baseline=name,
        gates=tuple(gates),
        findings=findings,
    )
    return _record_attempt(candidate, result, baseline, workload, options)


def _record_attempt(
    candidate: _Candidate,
    result: Promotion,
    baseline: Stored | None,
    workload: Workload | None,
    options: _Options,
) -> Promotion:
    """Write the attempt into the ledger; if it ends the last stage, make the image golden first."""
    project = candidate.project
    passed = result.verdict == "works"
    if passed and result.stage == "fleet":
        result = result._replace(golden_tags=_tag_golden(project, candidate.image, options))

    attempt = Attempt(
        format=FORMAT,
        number=0,
        name=result.stage,
        file=project.path.name,
        origin=current_origin(project.folder),
        lock_id=project.lock_id,
        inputs=project.lock.inputs,
        image=candidate.image,
        passed=passed,
        gates=result.gates,
        baseline=baseline.id if baseline else None,
        workload=workload,
    )
    with exclusive(project.path.resolve().parent):
        if result.golden_tags:
            result = result._replace(golden_point=_record_golden(candidate))
        ledger = ledger_of(project.path)
        ledger.add(attempt._replace(number=ledger.next_number()))
    return result
