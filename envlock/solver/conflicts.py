"""With no solution: the fewest constraints that clash, and where each stands in the file."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from envlock.lockfile.document import Document
from envlock.lockfile.writer import toml_value
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, in_order
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.rules.driver_reach import max_cuda
from envlock.rules.framework import torch_run
from envlock.rules.judge import findings_of
from envlock.rules.names.torch import published_builds
from envlock.rules.policy import policy_findings
from envlock.solver.arch_choice import choose_arch_list
from envlock.solver.edits import Edit, Problem
from envlock.solver.fixes import Fix, driver_ranges, find_fixes
from envlock.solver.search import distinct_hosts
from envlock.solver.wishes import platform_of, wanted_builds


class Clash(NamedTuple):
    """One constraint of a conflict. `subject` is a pool's name or a key."""

    subject: str
    where: str
    reason: str


class Conflict(NamedTuple):
    summary: str
    clashes: tuple[Clash, ...]
    fixes: tuple[Fix, ...]


class NoSolution(Refusal):
    """No stack satisfies the file. `conflict` holds the constraints that clash, and the ways out."""

    def __init__(self, conflict: Conflict, causes: Sequence[Finding], advice: str | None) -> None:
        fix = conflict.fixes[0].description if conflict.fixes else advice
        super().__init__(
            error("no-solution", causes[0].layer if causes else "framework", conflict.summary, fix)
        )
        self.findings += tuple(causes)
        self.conflict = conflict


class _Constraint(NamedTuple):
    kind: Literal["gpus", "driver", "wish"]
    host: Host = Host()
    key: str = ""


def no_solution(document: Document, problem: Problem) -> NoSolution:
    hosts = distinct_hosts(problem.hosts)
    everything = [_Constraint("gpus", host) for host in hosts]
    everything += [_Constraint("driver", host) for host in hosts if host.driver]
    everything += [_Constraint("wish", key=key) for key in problem.wishes()]
    core = _needed(problem, everything, others=[])
    core.sort(key=lambda each: hosts.index(each.host) if each.kind != "wish" else len(hosts))
    reduced = _only(problem, core)
    causes = _causes(reduced)
    clashes = tuple(_clash(document, each, core, reduced, causes) for each in core)
    return NoSolution(
        Conflict(
            _summary(core, reduced), clashes, tuple(_with_files(fix, document) for fix in find_fixes(problem))
        ),
        causes,
        _advice(problem),
    )


def _needed(problem: Problem, doubted: list[_Constraint], others: list[_Constraint]) -> list[_Constraint]:
    """Return those of `doubted` without which `others` have a solution. Later ones are dropped first.

    Halving drops many at one try, so a large fleet costs little more than a small one.
    """
    if not doubted or _only(problem, others).best(doubtful=True) is None:
        return []
    if len(doubted) == 1:
        return doubted
    early = doubted[: len(doubted) // 2]
    late = doubted[len(doubted) // 2 :]
    late = _needed(problem, late, [*others, *early])
    return [*_needed(problem, early, [*others, *late]), *late]


def _with_files(fix: Fix, document: Document) -> Fix:
    """Add the text of a file for each further image of a fix.

    Each further image is a file beside this one, which takes over some of its pools.
    """
    drivers = {pool.name: pool.driver and str(pool.driver) for pool in document.spec.pools}
    drivers |= {edit.pool: edit.value for edit in fix.edits if edit.pool}
    files = []
    for part in fix.images[1:]:
        lines = [f"extends = {toml_value(document.name.rpartition('/')[2])}"]
        for pool, gpus in part.gpus.items():
            lines += ["", "[[pools]]", f"name = {toml_value(pool)}", f"gpus = {toml_value(gpus)}"]
            lines += [f"driver = {toml_value(drivers[pool])}"] if drivers[pool] else []
        files.append("\n".join([*lines, ""]))
    return fix._replace(files=tuple(files))


def _advice(problem: Problem) -> str | None:
    """Return advice for what no edit mends: a pool whose GPUs have no driver in common."""
    for pool, (first, last) in driver_ranges(problem).items():
        if last and first > last:
            return (
                f"split pool {pool}: one of its GPUs needs driver {first}, and another has none after {last}"
            )
    return None


def _only(problem: Problem, constraints: Sequence[_Constraint]) -> Problem:
    """Return the problem without its other constraints, on the same platform."""
    keys = {each.key for each in constraints}
    given = set(constraints)
    hosts = tuple(
        Host(
            host.gpu if _Constraint("gpus", host) in given else None,
            host.driver if _Constraint("driver", host) in given else None,
            host.pool,
        )
        for host in dict.fromkeys(each.host for each in constraints if each.kind != "wish")
    )
    platform = platform_of(problem.spec, problem.hosts)
    edits = [Edit(key) for key in problem.wishes() if key not in keys]
    if not problem.spec.image.platform:
        edits.append(Edit("image.platform", platform))
    return problem.edited(edits)._replace(hosts=hosts)


def _summary(core: Sequence[_Constraint], reduced: Problem) -> str:
    pools = list(dict.fromkeys(each.host.pool for each in core if each.kind != "wish"))
    keys = [each.key for each in core if each.kind == "wish"]
    about_torch = reduced.spec.torch and all(key.startswith(("torch.", "python.")) for key in keys)
    subject = "no torch build" if about_torch else "no image"
    if not pools:
        return f"{subject} satisfies {' and '.join(keys)}"
    where = {1: f"pool {pools[0]}", 2: "both pools"}.get(len(pools), "all these pools")
    return f"{subject} runs on {where}" + (f" and satisfies {' and '.join(keys)}" if keys else "")


def _causes(reduced: Problem) -> tuple[Finding, ...]:
    """Return what the rules say of the nearest misses: each stack that lacks just one of the constraints."""
    spec = reduced.spec
    facts = reduced.facts
    start = Stack(reduced.hosts, platform_of(spec, reduced.hosts), compat=spec.policy.compat)
    if hopeless := [finding for finding in findings_of(start, facts) if finding.severity == "error"]:
        return in_order(hopeless)

    nearly = [reduced._replace(hosts=tuple(h for h in reduced.hosts if h != host)) for host in reduced.hosts]
    nearly += [reduced.edited([Edit(key)]) for key in reduced.wishes() if not key.startswith("torch.")]
    findings: list[Finding] = []
    for stack in filter(None, (each.best(doubtful=True) for each in nearly)):
        stack = stack._replace(hosts=reduced.hosts, python=spec.python.version or stack.python)
        stack = stack._replace(arch_list=choose_arch_list(spec.build, stack, facts))
        if not spec.image.base and not spec.image.cuda:
            stack = stack._replace(base=stack.base._replace(gates=(), compat=False) if stack.base else None)
        findings += [f for f in policy_findings(spec, stack, facts) if f.severity == "error"][:1]
    return in_order(finding._replace(fix=None) for finding in findings)


def _clash(
    document: Document,
    constraint: _Constraint,
    core: Sequence[_Constraint],
    reduced: Problem,
    causes: Sequence[Finding],
) -> Clash:
    host = constraint.host
    facts = reduced.facts
    if constraint.kind == "wish":
        key = constraint.key
        return Clash(
            key, document.where(*key.split(".")), f"asks for {reduced.shown(key)}{_offer(key, reduced)}"
        )

    number = next(n for n, pool in enumerate(document.spec.pools) if pool.name == host.pool)
    if constraint.kind == "driver" and host.driver:
        cuda = max_cuda(host.driver, facts)
        reach = cuda and (cuda if reduced.spec.policy.compat == "strict" else f"{cuda.major}.x")
        reason = f"driver {host.driver} runs " + (f"CUDA up to {reach}" if reach else "no CUDA from 11.0 on")
    else:
        by_version = any(each.key == "torch.version" for each in core)
        reason = _gpu_reason(host, reduced, by_version, len(core) == 1)

    own = [cause for cause in causes if cause.pool == host.pool and cause.code != "gpu-dropped"]
    if own and _tells_more(own[0], constraint):
        reason = own[0].message
    return Clash(host.pool or "", document.where("pools", number, constraint.kind), reason)


def _tells_more(cause: Finding, constraint: _Constraint) -> bool:
    """Say whether the rule's own words say more of this constraint than what it is."""
    if constraint.kind == "driver":
        return cause.layer in ("driver", "image") and cause.subject != "torch"
    return cause.layer in ("hardware", "code") or cause.code.startswith("capability")


def _offer(key: str, problem: Problem) -> str:
    """Return what a wish leaves to choose from."""
    spec = problem.spec
    platform = platform_of(problem.spec, problem.hosts)
    builds = published_builds(platform, problem.facts)
    if key == "python.version" and (python := spec.python.version):
        builds = [build for build in builds if python.series in (build.pythons or ())]
    elif key.startswith("torch.") and spec.torch:
        name = key.removeprefix("torch.")
        wish = type(spec.torch)()._replace(**{name: getattr(spec.torch, name)})
        builds = wanted_builds(wish, platform, problem.facts)
    else:
        return ""
    if not builds:
        return f", which no published torch build for {platform} matches"
    if key == "torch.version":
        return f", which comes as {', '.join(sorted({build.suffix or '' for build in builds}))}"
    return f", which torch has from {builds[-1].version} to {builds[0].version}"


def _gpu_reason(host: Host, problem: Problem, by_version: bool, alone: bool) -> str:
    assert host.gpu
    if host.gpu.capability is None:
        return f"{host.gpu.name} is not an NVIDIA GPU"
    fact = f"{host.gpu.name} is {host.gpu.capability.sm}"
    builds = published_builds(platform_of(problem.spec, problem.hosts), problem.facts)
    able = [build for build in builds if _has_code(build, host, problem)]
    if not able:
        return f"{fact}, and no published torch build is known to have code for it"

    suffixes = sorted(able, key=lambda build: build.cuda or ())
    if able[0] != builds[0]:
        if by_version or any(b.suffix == suffixes[-1].suffix and b not in able for b in builds):
            return f"{fact}, and the last build with code for it is {_last(able)}"
        return f"{fact}, and no build after {suffixes[-1].suffix} has code for it"
    if able[-1] == builds[-1] or alone:
        return fact

    return f"{fact}, which needs {suffixes[0].suffix} or later" + (
        f" (torch {able[-1].version})" if by_version else ""
    )


def _last(able: Sequence[TorchBuild]) -> str:
    """Return the newest build, and where a later CUDA stopped earlier, that too."""
    top = max(able, key=lambda build: (build.cuda or (), build.version or ()))
    later = next((b for b in able if (b.cuda or ()) > (able[0].cuda or ())), top)
    return able[0].label + (f" ({later.label} for a later CUDA)" if later.suffix != able[0].suffix else "")


def _has_code(build: TorchBuild, host: Host, problem: Problem) -> bool:
    run = torch_run(Stack(torch=build), Host(host.gpu), problem.facts)
    return bool(run and run.runs)
