"""The one set of rules. A new rule is a marked function in its layer's file."""

from collections.abc import Iterator
from typing import NamedTuple

from envlock.model.archs import Arch, RunMode
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict, in_order, verdict_of
from envlock.model.stack import Stack
from envlock.rules import driver, framework, hardware, image, toolkit
from envlock.rules.code import how_it_runs
from envlock.rules.forward import working_driver
from envlock.rules.marks import MARKED_FOR_HOSTS, MARKED_FOR_STACKS, by_module
from envlock.rules.packages import check as packages

# Findings come in this order, so the first error is the one nearest to the cause.
HOST_RULES = by_module(MARKED_FOR_HOSTS, hardware, framework, driver, image, toolkit, packages)
STACK_RULES = by_module(MARKED_FOR_STACKS, hardware, driver, image, framework, toolkit, packages)


class GpuRun(NamedTuple):
    """How torch's kernels, or those of the extensions, run on one GPU."""

    gpu: str
    capability: Arch
    pool: str | None
    code: str
    mode: RunMode
    target: Arch | None


class Judgement(NamedTuple):
    verdict: Verdict
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    runs: tuple[GpuRun, ...]


def findings_of(stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Yield every rule's findings, lazily, so that a search can stop at the first error."""
    asked = stack
    stack = packages.installed(stack, facts)
    for host in stack.hosts:
        for host_rule in HOST_RULES:
            for finding in host_rule(stack, host, facts):
                yield finding._replace(pool=host.pool)
    for rule in STACK_RULES:
        yield from rule(stack, facts)
    yield from packages.check_choices(asked, stack)


def judge(stack: Stack, facts: Facts) -> Judgement:
    """Judge what the stack holds, and list what it leaves out."""
    findings = in_order(findings_of(stack, facts))
    return Judgement(
        verdict=verdict_of(findings),
        findings=findings,
        not_checked=left_out(stack, facts),
        runs=runs_of(stack, facts),
    )


def left_out(stack: Stack, facts: Facts) -> tuple[str, ...]:
    base = stack.base
    torch = stack.torch
    given = {
        "gpu": stack.hosts and all(host.gpu for host in stack.hosts),
        "driver": stack.hosts and all(host.driver for host in stack.hosts),
        "image": base and base.gates is not None,
        "torch": torch and torch.version,
        "python": stack.python_in_use,
        "glibc": stack.glibc_in_use,
        "packages": stack.packages,
        "toolkit": not stack.builds_extension or toolkit.nvcc_of(stack),
        "gcc": not stack.builds_extension or toolkit.gcc_of(stack, facts),
        "arch_list": not stack.builds_extension or stack.arch_list,
    }
    return tuple(name for name, value in given.items() if not value)


def runs_of(stack: Stack, facts: Facts) -> tuple[GpuRun, ...]:
    return tuple(_runs(stack, facts))


def _runs(stack: Stack, facts: Facts) -> Iterator[GpuRun]:
    compiled = toolkit.extension_code(stack, facts) if stack.builds_extension else None
    for host in stack.hosts:
        if host.gpu and (arch := host.gpu.capability):
            if run := framework.torch_run(stack, host, facts):
                yield GpuRun(host.gpu.name, arch, host.pool, "torch", *run)
            if compiled:
                driver = working_driver(stack, host, facts) if compiled.cuda else None
                run = how_it_runs(compiled, arch, driver, facts)
                yield GpuRun(host.gpu.name, arch, host.pool, "extensions", *run)
