"""Judging a lock as it stands, for `check` and `solve --check`."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from envlock.catalog.tables import Catalog
from envlock.model.findings import Finding, Verdict, gap, in_order, verdict_of
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.model.wording import listed
from envlock.rules.driver import driver_floor
from envlock.rules.judge import GpuRun, left_out, runs_of
from envlock.rules.packages.check import installed
from envlock.solver.nearest_stacks import Repair

if TYPE_CHECKING:
    from envlock.project import File


class Checked(NamedTuple):
    """`runs` says how the code would run on each GPU. Each of `repairs` has been judged to leave no error."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    runs: tuple[GpuRun, ...]
    torch: str | None
    driver_floor: Dotted | None
    repairs: tuple[Repair, ...] = ()


def check_lock(file: "File" = "env.lock.toml") -> Checked:
    """Judge the lock on the pools that the file now states. A stale lock fails. Needs no network."""
    from envlock.project import Project
    from envlock.project.judging import check_fresh, judge_lock, why_stale

    project = Project(file)
    hosts = project.hosts
    stale = why_stale(project)
    lock = project.document.lock
    if lock is None:
        return Checked(
            verdict="fails",
            findings=tuple(filter(None, [stale])),
            not_checked=(),
            runs=(),
            torch=None,
            driver_floor=None,
        )

    stack = lock.stack(project.spec)._replace(hosts=hosts)
    findings = [*filter(None, [stale]), *judge_lock(project, stack)]
    if lock.runtime.lacking:
        message = f"the packages need {listed(lock.runtime.lacking)}, which `solve` did not add to the image"
        findings.append(gap("system-missing", "image", message, "run `envlock solve` to see how to add it"))
    if not stale and lock.has_local_files:
        from envlock.locking.extensions import changed_sources

        findings += changed_sources(check_fresh(project))
    return checked(stack, findings, project.facts)._replace(driver_floor=lock.driver_floor)


def checked(stack: Stack, findings: Sequence[Finding], facts: Catalog) -> Checked:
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
