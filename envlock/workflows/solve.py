"""`solve`: lock the file."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from envlock.history.merging import settle_merge
from envlock.history.saving import write_solved
from envlock.image.size import bytes_to_fetch
from envlock.lockfile.disk import DEFAULT_FILE, parents_of, read_text
from envlock.lockfile.document import Document, MergeConflict, parse_document
from envlock.locking.options import SolveOptions
from envlock.locking.relock import relock
from envlock.model.findings import Finding, Verdict, note, strict_verdict, verdict_of
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.project import File, LockedProject, Project
from envlock.rules.judge import GpuRun, runs_of
from envlock.solver.passed_over import PassedOver
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.upgrade.diff import Diff, diff_documents

# The notes that every solve repeats, and the part of the lock that each is about.
_STANDING_NOTES = {
    "minor-compat": "wheel",
    "base-unpinned": "base_image",
    "base-local": "base",
    "image-superseded": "base_image",
    "inputs-unpinned": "system",
    "system-added": "system",
    "package-code-unread": "audit",
    "package-from-source": "extensions",
    "package-replaced": "replaced",
    "requirement-ignored": "stated",
}
_ALWAYS_TOLD = ("upgrade-blocked",)


class Solved(NamedTuple):
    """`changed`: the lock differs from the file's. `written`: the file now holds it.

    `news` are the findings that a reader of the last solve has not seen; null on a first solve.
    """

    verdict: Verdict
    findings: tuple[Finding, ...]
    file: str
    changed: bool
    written: bool
    lock: Lock
    runs: tuple[GpuRun, ...]
    passed_over: tuple[PassedOver, ...]
    diff: Diff | None
    news: tuple[Finding, ...] | None = None


def solve(
    file: File = DEFAULT_FILE,
    *,
    upgrade: Collection[str] = (),
    stack_only: bool = False,
    no_registry: bool = False,
    dry_run: bool = False,
    strict: bool = False,
    resolver: str = "uv",
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Solved:
    """Lock the file, or raise `Refusal` (for a conflict, `NoSolution`) and leave it as it is."""
    options = SolveOptions(
        settings=settings or load_settings(),
        upgrade=frozenset(upgrade),
        stack_only=stack_only,
        no_registry=no_registry,
        resolver=resolver,
        progress=progress,
    )
    path = Path(file)
    on_disk = read_text(path)
    try:
        document = parse_document(on_disk, str(path), parents_of(path))
    except MergeConflict:
        document = settle_merge(on_disk, path)

    return solve_and_write(
        Project(path, document), document, on_disk, options, dry_run=dry_run, strict=strict
    )


def solve_and_write(
    project: Project, old: Document, on_disk: str, options: SolveOptions, *, dry_run: bool, strict: bool
) -> Solved:
    """Lock a project, and write the file unless that fails or `dry_run` is set.

    `project` may hold an edit of `old` that is not written yet. `on_disk` is the file's text.
    """
    new, findings, passed_over = relock(project, options)
    assert new.lock
    if freed := set(map(canonical_name, options.upgrade)) - {"all", "torch"}:
        # Imported here, so that --stack-only loads no network code.
        from envlock.workflows.outdated import held_back  # noqa: PLC0415

        solved = LockedProject(project.path, new)
        findings += tuple(held_back(solved, freed, options.settings, offline=options.stack_only))
    if options.frees("torch") and passed_over and old.lock and old.lock.torch == new.lock.torch:
        message = f"torch stays at {new.lock.torch}, because {passed_over[0].reason}"
        findings += (note("upgrade-blocked", "framework", message),)

    verdict = strict_verdict(findings) if strict else verdict_of(findings)

    changed = new.text != on_disk
    diff = None
    if changed and old.lock:
        diff = diff_documents(old, new, project.facts, bytes_to_fetch)

    written = not dry_run and verdict != "fails"
    if written:
        write_solved(project.path, on_disk, old, new)

    return Solved(
        verdict=verdict,
        findings=findings,
        file=old.name,
        changed=changed,
        written=written,
        lock=new.lock,
        runs=runs_of(new.lock.stack(new.spec), project.facts),
        passed_over=passed_over,
        diff=diff,
        news=_news(findings, old.lock, new.lock),
    )


def _news(findings: tuple[Finding, ...], old: Lock | None, new: Lock) -> tuple[Finding, ...] | None:
    """Leave out each note about a part of the lock that has not changed."""
    if old is None or (old.stack_only and not new.stack_only):
        return None

    def is_new(finding: Finding) -> bool:
        part = _STANDING_NOTES.get(finding.code)
        if finding.severity != "note" or finding.code in _ALWAYS_TOLD:
            return True
        return getattr(old, part) != getattr(new, part) if part else old != new

    return tuple(filter(is_new, findings))
