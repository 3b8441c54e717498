"""Two files compared: what follows from the difference first, then the difference by element."""

from typing import NamedTuple

from envlock.lockfile.document import Document
from envlock.model.facts import Facts
from envlock.model.findings import Finding, in_order, warning
from envlock.model.identity import is_for
from envlock.rules.names.gpus import hosts_of
from envlock.rules.policy import policy_findings
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.consequences import Consequence, SizeEstimate, consequences
from envlock.upgrade.elements import Move, moves


class Diff(NamedTuple):
    """`findings` are those that the new side has and the old one had not."""

    old: str
    new: str
    elements: tuple[str, ...]
    consequences: tuple[Consequence, ...]
    changes: tuple[Move, ...]
    findings: tuple[Finding, ...]


def diff_sides(
    old: LockedSpec,
    new: LockedSpec,
    facts: Facts,
    estimate: SizeEstimate,
    names: tuple[str, str] = ("before", "after"),
) -> Diff:
    moved = moves(old, new)
    known = {
        (finding.code, finding.pool, finding.severity)
        for finding in policy_findings(old.spec, old.stack, facts, old.lock)
    }
    fresh = (
        finding
        for finding in policy_findings(new.spec, new.stack, facts, new.lock)
        if finding.severity == "error" or (finding.code, finding.pool, finding.severity) not in known
    )
    elements = tuple(move.element for move in moved)
    return Diff(*names, elements, consequences(old, new, facts, estimate), moved, in_order(fresh))


def is_stale(document: Document) -> bool:
    return document.lock is not None and not is_for(document.lock, document.spec)


def diff_documents(old: Document, new: Document, facts: Facts, estimate: SizeEstimate) -> Diff:
    """Compare two locks. A file with no lock differs in nothing, and says so.

    The old side's pools are those that it was solved for, so that an edit of the pools shows even though it
    came before the solve. The new side's are those that it states.
    """
    if old.lock is None or new.lock is None:
        message = f"{(new if old.lock else old).name} has no [lock], so there is nothing to compare"
        problem = warning("lock-missing", "image", message, "run `envlock solve`")
        return Diff(old=old.name, new=new.name, elements=(), consequences=(), changes=(), findings=(problem,))

    lock = new.lock
    stale = is_stale(new)
    if stale and old.text != new.text:
        lock = lock._replace(hosts=hosts_of(new, facts))

    sides = LockedSpec(old.spec, old.lock), LockedSpec(new.spec, lock)
    diff = diff_sides(*sides, facts, estimate, (old.name, new.name))
    if not stale:
        return diff
    message = f"{new.name} has changed since it was solved, so more may move than is shown"
    problem = warning("lock-stale", "image", message, "run `envlock solve`")
    return diff._replace(findings=in_order((problem, *diff.findings)))
