"""`plan`: order an upgrade, and take its next step."""

from collections.abc import Iterator
from typing import NamedTuple

from envlock.history.saving import points_of
from envlock.image.size import bytes_to_fetch
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.lockfile.document import Document
from envlock.locking.options import SolveOptions
from envlock.locking.relock import relock
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, Verdict, error, in_order, note, verdict_of, warning
from envlock.project import File, LockedProject, Project
from envlock.project.judging import check_fresh, judge_lock, open_locked, why_stale
from envlock.rules.packages.known import COMPANIONS
from envlock.rules.policy import policy_findings
from envlock.solver.conflicts import Conflict, NoSolution
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.consequences import consequences
from envlock.upgrade.migration import Migration, migrations
from envlock.upgrade.plan.steps import Step, gpu_packages, legs, without_packages
from envlock.workflows.diff import find_document
from envlock.workflows.plan_apply import Applied, take_step


class Plan(NamedTuple):
    """With no way to the target there are no steps, and `conflict` and `findings` say why."""

    verdict: Verdict
    target: str
    steps: tuple[Step, ...]
    migrations: tuple[Migration, ...]
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...] = ()
    conflict: Conflict | None = None
    applied: Applied | None = None


def _latest(project: Project, options: SolveOptions) -> tuple[LockedProject, list[Finding]]:
    solved = relock(project, options.freeing("all"))
    held = (
        f"the plan stops short of torch {each.builds[0]}: {each.reason}" for each in solved.passed_over[:1]
    )
    notes = [note("plan-held-back", "framework", message) for message in held]
    return LockedProject(project.path, solved.document), [*solved.findings, *notes]


def _target(
    project: LockedProject, document: Document, options: SolveOptions
) -> tuple[LockedProject, list[Finding]]:
    """Return the target as a solved project, with its findings.

    A target that is not solved yet is solved here, offline unless packages bear on its stack.
    """
    target = Project(project.path, document)
    if not why_stale(target):
        target = check_fresh(target)
        findings = judge_lock(target, target.stack)
        if verdict_of(findings) == "fails":
            raise Refusal(*findings)
        return target, list(findings)

    known = (*project.lock.audit, *gpu_packages(target.spec, project.facts))
    tied = {each.name for each in known if each.cuda or each.needs}
    offline = options.stack_only or not (tied.difference(COMPANIONS) or target.spec.build.extensions)
    if document.lock is None:
        # It gets the torch and the base of a first solve, and the rest stays as it is here.
        target = Project(project.path, document._replace(lock=project.lock))

    freed = () if document.lock else ("torch", "image")
    solved = relock(target, options._replace(stack_only=offline).freeing(*freed))
    return LockedProject(project.path, solved.document), list(solved.findings)


def _impossible(target: str, problem: Refusal) -> Plan:
    first = problem.findings[0]
    message = f"the upgrade to {target} cannot be done, in any order: the target itself does not work"
    conflict = problem.conflict if isinstance(problem, NoSolution) else None
    findings = (error("plan-impossible", first.layer, message), *problem.findings)
    return Plan(verdict="fails", target=target, steps=(), migrations=(), findings=findings, conflict=conflict)


def _cautions(old: LockedSpec, new: LockedSpec, project: Project) -> Iterator[Finding]:
    for consequence in consequences(old, new, project.facts, bytes_to_fetch):
        if consequence.kind == "pool-lost":
            message = f"the target leaves hosts behind: {consequence.message}"
            yield warning("plan-pool-lost", "hardware", message, "give them an image of their own")
    for pool in new.spec.pools:
        if pool.driver is None:
            message = "its driver is not stated, so no step is checked against it"
            yield warning("plan-driver-unknown", "driver", message, "add `driver`")._replace(pool=pool.name)


def plan(
    file: File = DEFAULT_FILE,
    *,
    to: File | None = None,
    latest: bool = False,
    apply: bool = False,
    stack_only: bool = False,
    no_registry: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Plan:
    """Return the steps to a file, point or git revision, or with `latest` to the newest that the
    file allows.
    """
    if latest == (to is not None):
        raise InputError("name the target in one way", "give --to FILE, or --latest")
    project = open_locked(file)
    options = SolveOptions(
        settings=settings or load_settings(),
        stack_only=stack_only or project.lock.stack_only,
        no_registry=no_registry,
        progress=progress,
    )
    name = "the latest" if to is None else str(to)
    document = None if to is None else find_document(file, name)
    try:
        target, findings = _target(project, document, options) if document else _latest(project, options)
    except Refusal as problem:
        return _impossible(name, problem)

    old = LockedSpec(project.spec, project.lock)
    new = LockedSpec(target.spec, target.lock)
    facts = project.facts
    if old.lock.stack_only or new.lock.stack_only:
        old = without_packages(old, facts)
        new = without_packages(new, facts)
        if errors := [f for f in policy_findings(new.spec, new.stack, facts) if f.severity == "error"]:
            return _impossible(name, Refusal(*errors))

    route = legs(old, new, facts, bytes_to_fetch)
    points = points_of(file)
    steps = tuple(
        leg.step._replace(rollback_point=points.free_name(leg.step.rollback_point)) for leg in route
    )
    findings += _cautions(old, new, project)
    findings += [finding for step in steps for finding in step.diff.findings if finding.undecided]
    applied = None
    if apply and route:
        applied, more = take_step(project, route[0], target if len(route) == 1 else None, options)
        findings += more

    return Plan(
        verdict=verdict_of(findings),
        target=name,
        steps=steps,
        migrations=migrations(old, new, facts),
        findings=in_order(
            finding for finding in findings if finding.code not in ("minor-compat", "packages-dropped")
        ),
        not_checked=("packages",) if steps and (old.spec.python.packages or new.spec.python.packages) else (),
        applied=applied,
    )
