"""The way of a repair: search, solve, prove, and only then write."""

import shlex
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from envlock.history.saving import write_solved
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.lockfile.editor import with_commented_items
from envlock.locking.options import SolveOptions
from envlock.locking.solve import lock_project
from envlock.model.codec import Key
from envlock.model.errors import InputError
from envlock.model.findings import Finding, Verdict, in_order, verdict_of
from envlock.model.secrets import redact
from envlock.project import File, LockedProject, Project
from envlock.project.judging import check_fresh, judge_lock, open_locked
from envlock.repair import verdicts
from envlock.repair.container_lab import ContainerLab, RepairTrial
from envlock.repair.lab import Limit
from envlock.repair.search import Cure, Flaky, NoCure, search
from envlock.repair.trial import OutOfTime
from envlock.system.cache import cache_in_use
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.validation.code import ImportLine
from envlock.workflows.diff import find_document
from envlock.workflows.repair.bench import pinned_in_memory, prepare

DEFAULT_SECONDS = 2 * 3600.0
_SHOWN_LINES = 25


class Repaired(NamedTuple):
    """The verdict is `works` if the command passes: as the lock was, or under `limits`.

    With any other verdict the file is untouched, and `limits` are those that took the command further.
    """

    verdict: Verdict
    findings: tuple[Finding, ...]
    file: str
    command: Annotated[str | None, Key("None for validate's imports and smoke commands.")]
    on_gpu: bool
    trials: tuple[RepairTrial, ...]
    limits: tuple[Limit, ...] = ()
    written: bool = False
    output: Annotated[str | None, Key("The end of what the command printed, where it still fails.")] = None


class _Ending(NamedTuple):
    findings: Sequence[Finding] = ()
    limits: tuple[Limit, ...] = ()
    output: str | None = None


@cache_in_use()
def repair(
    file: File = DEFAULT_FILE,
    *,
    command: Sequence[str] = (),
    no_gpu: bool = False,
    since: str | None = None,
    dry_run: bool = False,
    timeout: float | None = None,
    network: str | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Repaired:
    """Make a command pass; with none, validate's imports and smoke commands.

    `since` names a point, a file or a git revision at which it passed. `timeout` bounds the whole repair.
    `network` is for building images; a trial never has one. The file is written last, and only for a cure.
    """
    deadline = time.monotonic() + (timeout or DEFAULT_SECONDS)
    settings = settings or load_settings()
    on_disk = open_locked(file)
    good = None if since is None else _versions_at(on_disk, since)

    prepared = prepare(on_disk, command, no_gpu, network, settings, progress)
    lab = ContainerLab(prepared.project, prepared.bench, settings, deadline, progress)

    try:
        result = search(lab, good)
        if isinstance(result, Cure) and result.limits:
            solved = _solved_with(result.limits, prepared.project, settings, progress)
            ending = _prove(lab, solved, result.limits, in_its_image=not dry_run)
        else:
            solved = None
            ending = _ending_of(result, lab, prepared.lines, since)
    except OutOfTime:
        solved = None
        ending = _Ending([verdicts.out_of_time(len(lab.trials))])

    written = False
    if solved and verdict_of(ending.findings) == "works":
        ending = ending._replace(findings=_new_warnings(on_disk, solved))
        if not dry_run:
            write_solved(on_disk.path, on_disk.document.text, on_disk.document, solved.document)
            written = True

    findings = in_order([*ending.findings, *prepared.findings])
    return Repaired(
        verdict=verdict_of(findings),
        findings=findings,
        file=on_disk.document.name,
        command=shlex.join(command) or None,
        on_gpu=prepared.on_gpu,
        trials=tuple(lab.trials),
        limits=ending.limits,
        written=written,
        output=ending.output and "\n".join(ending.output.splitlines()[-_SHOWN_LINES:]),
    )


def _versions_at(project: LockedProject, point: str) -> Mapping[str, str]:
    lock = find_document(project.path, point).lock
    if lock is None or lock.stack_only:
        raise InputError(f"{point} locks no packages", "name a point at which the command passed")
    return {name: package.version for name, package in lock.packages.items()}


def _ending_of(
    result: Cure | NoCure | Flaky, lab: ContainerLab, lines: Sequence[ImportLine], since: str | None
) -> _Ending:
    """Return the ending of a search that leaves nothing to write."""
    if isinstance(result, Cure):
        return _Ending()
    failed = lab.details_of(result.outcome)
    if isinstance(result, Flaky):
        return _Ending([verdicts.flaky(result.outcome)], output=failed.output)
    return _Ending(
        verdicts.no_cure(result, _subject(failed.check, lines), since), result.limits, failed.output
    )


def _subject(check: str | None, lines: Sequence[ImportLine]) -> str:
    """Return what a message calls the thing that fails: the command, or one of validate's checks."""
    if check is None:
        return "the command"
    line = next((line for line in lines if line.statement == check), None)
    if line:
        return f"`{check}` ({line.place})"
    return f"`{check}`"


def _solved_with(
    limits: Sequence[Limit], project: LockedProject, settings: Settings, progress: Progress
) -> LockedProject:
    """Return the project with the limits written in its text, and solved. The file is not touched."""
    items = [(limit.key, limit.requirement, redact(limit.reason)) for limit in limits]
    edited = Project(project.path, with_commented_items(project.document, items))
    solved = lock_project(edited, SolveOptions(settings=settings, no_registry=True))
    return pinned_in_memory(check_fresh(Project(project.path, solved.document)), settings, progress)


def _prove(
    lab: ContainerLab, solved: LockedProject, limits: tuple[Limit, ...], *, in_its_image: bool
) -> _Ending:
    """Run the command once more, on what the file would lock."""
    outcome = lab.run(lab.add(solved), exactly=in_its_image)
    if outcome.passed:
        return _Ending(limits=limits)
    return _Ending([verdicts.not_proved(limits, outcome)], limits, output=lab.details_of(outcome).output)


def _new_warnings(before: LockedProject, after: LockedProject) -> list[Finding]:
    """Return what the rules say against the new lock, and did not say against the old one.

    The verdict of a repair is about the command alone, so none of them leaves it undecided.
    """
    known = judge_lock(before, before.stack)
    return [
        finding._replace(undecided=False)
        for finding in judge_lock(after, after.stack)
        if finding.severity == "warning" and finding not in known
    ]
