"""`check`: judge a stack given in words."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from pathlib import Path
from typing import Unpack

from envlock.catalog.tables import Catalog
from envlock.model.findings import verdict_of
from envlock.rules.judge import findings_of
from envlock.rules.names.stack import Parts, other_packages, stack_from
from envlock.system.settings import Settings, load_settings
from envlock.workflows.check_lock import Checked, checked


def check(*, online: bool = False, settings: Settings | None = None, **parts: Unpack[Parts]) -> Checked:
    """Judge a stack, whole or partial. `online` reads the packages' wheels."""
    facts = Catalog.load(Path(".envlock"))
    stack = stack_from(facts, **parts)
    if online:
        from envlock.locking.online_check import read_packages

        others = other_packages(parts.get("packages", ()))
        stack, facts, absent = read_packages(others, stack, facts, settings or load_settings())
        if absent:
            faults = (f for f in findings_of(stack, facts) if f.severity == "error")
            return checked(stack, [*absent, *faults], facts)

    # `solve` may leave an unread base to `build`; here nothing will ever read it.
    findings = [
        f._replace(undecided=True) if f.code == "image-unread" else f for f in findings_of(stack, facts)
    ]
    if verdict_of(findings) != "fails":
        return checked(stack, findings, facts)

    from envlock.solver.nearest_stacks import nearest_stacks

    if mends := nearest_stacks(stack, facts):
        fix = ", or ".join(mend.description for mend in mends)
        findings = [f._replace(fix=fix) if f.severity == "error" else f for f in findings]
    return checked(stack, findings, facts)._replace(repairs=mends)
