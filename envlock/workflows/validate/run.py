"""Proving an image: on this host's GPU, or on each pool's through a scheduler."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from envlock.containers.engine import Engine
from envlock.history.records import save_record
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.codec import Key
from envlock.model.errors import EXIT_CODES, InputError, SurroundingsError, suggest
from envlock.model.findings import Finding, Verdict, in_order, verdict_of
from envlock.model.spec.promote import MOST_REPEATS
from envlock.model.validation import ValidationRecord, Workload
from envlock.probe.plan import ProbePlan
from envlock.project import File, LockedProject, Project
from envlock.project.judging import open_locked
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.validation.checks import user as user_checks
from envlock.validation.checks.gpu_code import Scanner
from envlock.validation.checks.host import check_driver, seen_in
from envlock.validation.checks.packages import with_package_checks
from envlock.validation.code import by_module, import_lines
from envlock.validation.local import run_probe
from envlock.validation.record import bare_record
from envlock.validation.report import outcome
from envlock.workflows.own_files import check_files, files_in
from envlock.workflows.validate.cluster import Cluster
from envlock.workflows.validate.subjects import digests_of, judged, local_image, pool_in, subject_for

CLUSTER_SECONDS = 1800.0


class Validated(NamedTuple):
    """With `partial`, no GPU was used: the verdict is at best unknown, and `not_checked` lists the rest."""

    verdict: Verdict
    partial: bool
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    records: Annotated[tuple[ValidationRecord, ...], Key("One for each host that answered.")]
    unanswered: Annotated[tuple[str, ...], Key("The hosts, or pools, that gave no result.")] = ()
    stored: Annotated[tuple[str, ...], Key("The records and snapshots that were written.")] = ()

    @property
    def exit_code(self) -> int:
        """The exit code of the command.

        A partial run succeeds if all that it was asked to check passed.
        """
        return EXIT_CODES[verdict_of(self.findings)]


class JobSpecs(NamedTuple):
    """What `--dry-run` prints: a shell script for Slurm, YAML for Kubernetes."""

    scheduler: str
    jobs: int
    text: str


def validate(
    file: File = DEFAULT_FILE,
    *,
    image: str | None = None,
    no_gpu: bool = False,
    pool: str | None = None,
    capabilities: Sequence[str] = (),
    workload: bool = False,
    deep: bool = False,
    network: str = "none",
    on: Literal["slurm", "kubernetes"] | None = None,
    all_hosts: bool = False,
    timeout: float | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Validated:
    """Run the probe and store a record for each host. With no GPU to be had, `SurroundingsError`.

    `capabilities` are tried beside the required ones. `timeout` bounds the whole run, queueing included.
    """
    project = open_locked(file)
    settings = settings or load_settings()
    if all_hosts and not on:
        raise InputError("--all needs a scheduler", "add --on slurm or --on kubernetes")

    plan, names = _plan(project, no_gpu, pool, capabilities, workload, deep)
    if on:
        cluster = Cluster(project, on, image, plan, timeout or CLUSTER_SECONDS, settings)
        files = cluster.files_in_image()
        doubts = check_files(project, cluster.image, files, is_named=bool(image))
        records, findings, unanswered, snapshots = cluster.validate(pool, all_hosts, names, progress)
        records = [record._replace(files=files) for record in records]
        return _store_results(project, plan, records, [*findings, *doubts], unanswered, snapshots)

    engine = Engine.find(settings)
    name, info = local_image(project, engine, image, settings, progress)
    files = files_in(project, info)
    doubts = check_files(project, name, files, is_named=bool(image))
    subject = subject_for(project, plan, name, info.id, names)._replace(pool=pool)
    progress(f"starting {name}")
    probed = run_probe(engine, info, plan, settings, project.folder, network, timeout)
    if probed.report:
        record = judged(subject, probed.report, probed.access, Scanner(engine, info.id))
        record = record._replace(findings=in_order([*record.findings, *probed.findings]))
    else:
        record = bare_record(
            subject, probed.host, probed.access, [outcome("start", "image", "", probed.findings)]
        )

    record = record._replace(image_digests=digests_of(project, info), files=files)

    workload_findings = record.workload.findings if record.workload else ()
    return _store_results(project, plan, [record], [*record.findings, *workload_findings, *doubts])


def job_specs(
    file: File = DEFAULT_FILE,
    *,
    on: Literal["slurm", "kubernetes"],
    image: str | None = None,
    no_gpu: bool = False,
    pool: str | None = None,
    capabilities: Sequence[str] = (),
    workload: bool = False,
    deep: bool = False,
    all_hosts: bool = False,
    timeout: float | None = None,
    settings: Settings | None = None,
) -> JobSpecs:
    """Return the jobs that `validate` would submit. Only `all_hosts` asks the cluster anything."""
    project = open_locked(file)
    plan, _ = _plan(project, no_gpu, pool, capabilities, workload, deep)
    cluster = Cluster(project, on, image, plan, timeout or CLUSTER_SECONDS, settings or load_settings())
    jobs = [job for job in cluster.jobs(pool, all_hosts, dry_run=True) if not job.unavailable]
    return JobSpecs(on, len(jobs), cluster.scheduler.specs(jobs))


def run_workload(
    project: LockedProject,
    image: str,
    command: str | None,
    repeats: int,
    *,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Workload:
    """Run `command`, or the built-in training step, `repeats` times on this host's GPU. Nothing is stored."""
    settings = settings or load_settings()
    engine = Engine.find(settings)
    name, info = local_image(project, engine, image, settings, progress)
    plan = _with_workload(project, user_checks.plan_for(project.spec, project.lock, ()), command, repeats)
    plan = plan._replace(checks=False, commands=())
    progress(f"running the workload {repeats} times in {name}")
    probed = run_probe(engine, info, plan, settings, project.folder)
    if not probed.report:
        raise SurroundingsError(probed.findings[0].message, probed.findings[0].fix)

    seen = seen_in(probed.report)
    if problems := check_driver(probed.report, seen).findings:
        raise SurroundingsError(problems[0].message, problems[0].fix)
    pool = pool_in(seen, project.lock, project.facts, None)
    return user_checks.workload_in(probed.report, plan, seen, pool.pool if pool else None)


def _plan(
    project: LockedProject, no_gpu: bool, pool: str | None, also: Sequence[str], workload: bool, deep: bool
) -> tuple[ProbePlan, tuple[str, ...]]:
    """Return the probe's plan, and the names of the capabilities in it."""
    spec = project.spec
    pools = [each.name for each in project.spec.pools]
    if pool is not None and pool not in pools:
        raise InputError(f"there is no pool {pool!r}", suggest(pool, pools))
    if workload and no_gpu:
        raise InputError("a workload is measured on a GPU", "drop --workload or --no-gpu")

    wanted = user_checks.wanted_capabilities(spec, project.facts, also)
    plan = user_checks.plan_for(spec, project.full_lock, wanted)
    plan = with_package_checks(plan, spec, project.lock)
    plan = plan._replace(device="none" if no_gpu else "cuda", deep=deep)
    plan = plan._replace(code=by_module(import_lines(project)))
    if workload:
        plan = _with_workload(project, plan, spec.promote.workload, spec.promote.repeats)
    return plan, tuple(capability.name for capability in wanted)


def _with_workload(project: Project, plan: ProbePlan, command: str | None, repeats: int) -> ProbePlan:
    if not (command or plan.torch):
        message = "the built-in workload needs torch, and this environment has none"
        raise project.document.invalid(("promote", "workload"), message, "name a command of your own")
    if not 1 <= repeats <= MOST_REPEATS:
        raise project.document.invalid(("promote", "repeats"), f"cannot repeat {repeats} times", "use 5")
    return plan._replace(workload=command or None, repeats=repeats)


def _store_results(
    project: Project,
    plan: ProbePlan,
    records: Sequence[ValidationRecord],
    findings: Sequence[Finding],
    unanswered: Sequence[str] = (),
    snapshots: Sequence[str] = (),
) -> Validated:
    stored = [str(save_record(project.state_dir, record)) for record in records]
    skipped = (check.name for record in records for check in record.checks if check.status == "skipped")
    verdict = verdict_of(findings)
    partial = plan.device != "cuda"
    return Validated(
        verdict="unknown" if partial and verdict == "works" else verdict,
        partial=partial,
        findings=in_order(findings),
        not_checked=tuple(dict.fromkeys(skipped)),
        records=tuple(records),
        unanswered=tuple(unanswered),
        stored=(*stored, *snapshots),
    )
