"""`check`: judge a stack given in words, or the lock."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

from envlock.catalog.tables import Catalog
from envlock.model.findings import Finding, Verdict, in_order, verdict_of
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.driver import driver_floor
from envlock.rules.judge import GpuRun, findings_of, left_out, runs_of
from envlock.rules.names.stack import Parts, other_packages, stack_from
from envlock.rules.packages.check import installed
from envlock.system.settings import Settings, load_settings

if TYPE_CHECKING:
    from envlock.project import File
    from envlock.solver.repairs import Repair


class Checked(NamedTuple):
    """`runs` says how the code would run on each GPU. Each of `repairs` has been judged to leave no error."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    runs: tuple[GpuRun, ...]
    torch: str | None
    driver_floor: Dotted | None
    repairs: tuple["Repair", ...] = ()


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
            return _checked(stack, [*absent, *faults], facts)

    # `solve` may leave an unread base to `build`; here nothing will ever read it.
    findings = [
        f._replace(undecided=True) if f.code == "image-unread" else f for f in findings_of(stack, facts)
    ]
    if verdict_of(findings) != "fails":
        return _checked(stack, findings, facts)

    from envlock.solver.repairs import repairs

    if mends := repairs(stack, facts):
        fix = ", or ".join(mend.description for mend in mends)
        findings = [f._replace(fix=fix) if f.severity == "error" else f for f in findings]
    return _checked(stack, findings, facts)._replace(repairs=mends)


def check_lock(file: "File" = "env.lock.toml") -> Checked:
    """Judge the lock on the pools that the file now states. A stale lock fails. Needs no network."""
    from envlock.project import Project

    project = Project(file)
    hosts = project.hosts
    lock = project.document.lock
    if lock is None:
        return Checked(
            verdict="fails",
            findings=tuple(filter(None, [project.staleness])),
            not_checked=(),
            runs=(),
            torch=None,
            driver_floor=None,
        )

    stack = lock.stack(project.spec)._replace(hosts=hosts)
    findings = [*filter(None, [project.staleness]), *project.judge(stack)]
    if not project.staleness and lock.has_local_files:
        from envlock.locking.extensions import changed_sources

        findings += changed_sources(project)
    return _checked(stack, findings, project.facts)._replace(driver_floor=lock.driver_floor)


def _checked(stack: Stack, findings: Sequence[Finding], facts: Catalog) -> Checked:
    stack = installed(stack, facts)
    torch = stack.torch.label if stack.torch else None
    floor = driver_floor(stack, facts)
    runs = runs_of(stack, facts)
    return Checked(
        verdict=verdict_of(findings),
        findings=in_order(findings),
        not_checked=left_out(stack, facts),
        runs=runs,
        torch=torch,
        driver_floor=floor,
    )
