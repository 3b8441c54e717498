"""`check`: judge a stack given in words."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Unpack

from envlock.catalog.tables import Catalog
from envlock.model.findings import Finding, verdict_of
from envlock.model.stack import Stack
from envlock.rules.judge import findings_of
from envlock.rules.names.stack import Parts, other_packages, stack_from
from envlock.rules.packages.check import installed
from envlock.rules.packages.gpus import check_unread_kernels
from envlock.solver.nearest_stacks import nearest_stacks
from envlock.system.settings import Settings, load_settings
from envlock.workflows.check_lock import Checked, checked


def check(*, online: bool = False, settings: Settings | None = None, **parts: Unpack[Parts]) -> Checked:
    """Judge a stack, whole or partial. `online` reads the packages' wheels."""
    facts = Catalog.load(Path(".envlock"))
    stack = stack_from(facts, **parts)
    if not online:
        return _judge(stack, facts)

    from envlock.locking.online_check import read_packages

    requirements = other_packages(parts.get("packages", ()))
    seen = read_packages(requirements, stack, facts, settings or load_settings())
    return _judge(seen.stack, seen.facts, seen.findings, seen.kernels_read)


def _judge(
    stack: Stack, facts: Catalog, from_index: Sequence[Finding] = (), kernels_read: Collection[str] = ()
) -> Checked:
    """Judge the stack by the rules, beside what the index showed. For a failure, offer the nearest mends."""
    findings = [_for_good(finding) for finding in findings_of(stack, facts)]
    if verdict_of(from_index) == "fails":
        # A mend is judged by the rules alone, so none can be offered for what only the index shows.
        errors = [finding for finding in findings if finding.severity == "error"]
        return checked(stack, [*from_index, *errors], facts)

    findings += from_index
    if verdict_of(findings) != "fails":
        findings += check_unread_kernels(installed(stack, facts), kernels_read, facts)
        return checked(stack, findings, facts)

    if mends := nearest_stacks(stack, facts):
        fix = ", or ".join(mend.description for mend in mends)
        findings = [f._replace(fix=fix) if f.severity == "error" else f for f in findings]
    return checked(stack, findings, facts)._replace(repairs=mends)


def _for_good(finding: Finding) -> Finding:
    """Make an unread base undecided. `solve` may leave it to `build`, but here nothing will ever read it."""
    if finding.code == "image-unread":
        return finding._replace(undecided=True)
    return finding
