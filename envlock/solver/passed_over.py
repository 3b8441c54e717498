"""Why no newer torch was chosen."""

from collections.abc import Sequence
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.wording import count_of
from envlock.rules.judge import findings_of
from envlock.rules.names.torch import published_builds
from envlock.rules.policy import policy_findings
from envlock.solver.search import HeldElements, distinct_hosts, solutions
from envlock.solver.wishes import torch_objection


class PassedOver(NamedTuple):
    """Builds that lost for one kind of reason, newest first. `reason` is a whole clause."""

    builds: tuple[str, ...]
    reason: str


class _Obstacle(NamedTuple):
    """What stands against a build. `code` is a finding's, or the key of the file that rules the build out."""

    code: str
    pool: str | None
    message: str


def passed_over(spec: Spec, chosen: Stack, facts: Facts, otherwise: str) -> tuple[PassedOver, ...]:
    """Return the newer builds of torch, grouped by why they were not chosen.

    `otherwise` is the reason for builds that neither the file nor the rules stand against.
    """
    if not (chosen.torch and chosen.torch.version):
        return ()
    newer = published_builds(chosen.platform, facts, after=chosen.torch.version)
    chosen = chosen._replace(hosts=distinct_hosts(chosen.hosts), packages=())
    groups: dict[tuple[str, str | None], tuple[_Obstacle, list[TorchBuild]]] = {}
    for build in newer:
        obstacle = _obstacle(spec, build, chosen, facts) or _Obstacle("", None, otherwise)
        _, builds = groups.setdefault((obstacle.code, obstacle.pool), (obstacle, []))
        builds.append(build)

    return tuple(
        PassedOver(
            builds=tuple(build.label for build in builds),
            reason=_reason(obstacle, builds, chosen.hosts, is_all=len(groups) == 1),
        )
        for obstacle, builds in groups.values()
    )


def _reason(obstacle: _Obstacle, builds: Sequence[TorchBuild], hosts: Sequence[Host], *, is_all: bool) -> str:
    """Word the obstacle of the newest build for its whole group. With `is_all`, there is no other group."""
    if not obstacle.code:
        return obstacle.message
    if obstacle.code.startswith("torch."):
        return f"{obstacle.message}, which rules out {count_of(len(builds), 'newer build')}"

    in_pool = [host for host in hosts if host.pool == obstacle.pool]
    gpus = [(host.gpu.capability, host.gpu.name) for host in in_pool if host.gpu and host.gpu.capability]
    if obstacle.code == "gpu-dropped" and gpus:
        verb = "do" if len(builds) > 1 else "does"
        _, oldest = min(gpus)
        return f'{_name_of(builds, is_all)} {verb} not support the {oldest} in the pool "{obstacle.pool}"'

    reason = obstacle.message
    if obstacle.pool:
        reason = f'in the pool "{obstacle.pool}", {reason}'
    if len(builds) > 1:
        reason += f"; that rules out {_name_of(builds, is_all)}"
    return reason


def _name_of(builds: Sequence[TorchBuild], is_all: bool) -> str:
    """Return `torch 2.11.0 and later`, or `torch 2.11.0 to 2.16.0 (cu130, cu132)`."""
    newest, oldest = builds[0], builds[-1]
    if len(builds) == 1:
        return f"torch {newest.label}"
    if is_all:
        return f"torch {oldest.version} and later"

    versions = " to ".join(dict.fromkeys([str(oldest.version), str(newest.version)]))
    suffixes = sorted({build.suffix for build in builds if build.suffix})
    return f"torch {versions} ({', '.join(suffixes)})"


def _obstacle(spec: Spec, build: TorchBuild, chosen: Stack, facts: Facts) -> _Obstacle | None:
    assert spec.torch
    if key := torch_objection(spec.torch, build):
        value = getattr(spec.torch, key.removeprefix("torch."))
        return _Obstacle(key, None, f'{key} is "{value}"')
    base = chosen.base if chosen.compat == "forward" or spec.image.base else None
    alone = Stack(
        hosts=chosen.hosts,
        platform=chosen.platform,
        base=base,
        torch=build,
        python=spec.python.version,
        compat=chosen.compat,
    )
    moved = chosen._replace(torch=build)
    for finding in (*findings_of(alone, facts), *policy_findings(spec, moved, facts)):
        if finding.severity == "error" or finding.undecided or finding.code == "ptx-only":
            return _Obstacle(finding.code, finding.pool, finding.message)

    best = next(solutions(spec, chosen.hosts, facts, HeldElements(torch=build, base=base)), None)
    cuda = best.base.cuda if best and best.base else None
    if cuda and build.cuda and cuda.major != build.cuda.major:
        return _Obstacle("image", None, f"[image] asks for a base of CUDA {cuda.major}")
    return None
