"""The last step of every solve: seal the lock, and judge it as any later command will."""

from collections.abc import Iterable
from typing import NamedTuple

from envlock.catalog.age import check_age
from envlock.lockfile.document import Document
from envlock.locking.stacks import StackSearch
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, in_order, verdict_of
from envlock.model.identity import with_seal
from envlock.model.lock import Lock
from envlock.model.wording import listed
from envlock.project import Project
from envlock.project.judging import check_fresh, judge_lock
from envlock.solver.passed_over import PassedOver, passed_over


class Relocked(NamedTuple):
    """The file with its new lock. `passed_over` says why no newer torch was taken."""

    document: Document
    findings: tuple[Finding, ...]
    passed_over: tuple[PassedOver, ...]


def seal_and_judge(
    lock: Lock, findings: Iterable[Finding], search: StackSearch, torch_limits: tuple[str, ...] = ()
) -> Relocked:
    """Return the project's document with this lock, or raise `Refusal` if the rules fail it.

    `findings` are those of the earlier steps. `torch_limits` say why the packages allow no newer torch.
    """
    project = search.project
    document = project.document.with_lock(with_seal(lock, project.spec), reseal=False)
    # A lock that `solve --check` would refuse, as for a hash that the team did not state, is never written.
    solved = check_fresh(Project(project.path, document, search.facts))

    old_catalog = [finding._replace(severity="note") for finding in check_age(project.facts)]
    judged = in_order([*judge_lock(solved, solved.stack), *findings, *old_catalog])
    if verdict_of(judged) == "fails":
        raise Refusal(*judged)

    reason = _why_no_newer_torch(lock, search, torch_limits)
    newer_builds = passed_over(project.spec, lock.stack(search.spec), search.facts, reason)
    return Relocked(document, judged, newer_builds)


def _why_no_newer_torch(lock: Lock, search: StackSearch, torch_limits: tuple[str, ...]) -> str:
    """Return the reason to give for newer builds that the pools could run."""
    previous = search.previous
    is_free = bool(search.upgrade & {"torch", "all"})

    if search.narrowed_by:
        torch_limits += (f"with {listed(search.narrowed_by)}, the newest torch is {lock.torch}",)
    elif previous and previous.torch == lock.torch and not is_free:
        return f"{lock.torch} is locked; `envlock solve --upgrade torch` looks for a newer one"

    return "; ".join(torch_limits[:2]) or "the packages allow no newer torch"
