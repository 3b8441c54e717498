"""`solve`: lock the file."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from envlock.lockfile.disk import DEFAULT_FILE, replace_text
from envlock.locking.options import SolveOptions
from envlock.locking.pipeline import relock
from envlock.model.findings import Finding, Verdict, strict_verdict, verdict_of
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.project import File, Project
from envlock.rules.judge import GpuRun, runs_of
from envlock.solver.passed_over import PassedOver
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings

if TYPE_CHECKING:
    from envlock.upgrade.diff import Diff


class Solved(NamedTuple):
    """`changed`: the lock differs from the file's. `written`: the file now holds it."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    file: str
    changed: bool
    written: bool
    lock: Lock
    runs: tuple[GpuRun, ...]
    passed_over: tuple[PassedOver, ...]
    diff: "Diff | None"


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
    project = Project(file)
    old = project.document
    options = SolveOptions(
        settings=settings or load_settings(),
        upgrade=frozenset(upgrade),
        stack_only=stack_only,
        no_registry=no_registry,
        resolver=resolver,
        progress=progress,
    )
    new, findings, passed_over = relock(project, options)
    assert new.lock
    if freed := set(map(canonical_name, upgrade)) - {"all", "torch"}:
        from envlock.workflows.outdated import held_back

        solved = Project(project.path, new)
        findings += tuple(held_back(solved, freed, options.settings, offline=stack_only))
    verdict = strict_verdict(findings) if strict else verdict_of(findings)
    changed, diff = new.text != old.text, None
    if changed and old.lock:
        from envlock.upgrade.diff import diff_documents

        diff = diff_documents(old, new, project.facts)
    written = not dry_run and verdict != "fails"
    if written:
        replace_text(project.path, old.text, new.text, lambda: _save(project))
    runs = runs_of(new.lock.stack(new.spec), project.facts)
    return Solved(verdict, findings, old.name, changed, written, new.lock, runs, passed_over, diff)


def _save(project: Project) -> None:
    if project.document.lock:
        from envlock.history.saving import save_replaced

        save_replaced(project)
