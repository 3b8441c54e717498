"""Why no newer torch was chosen."""

from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.rules.judge import findings_of
from envlock.rules.names.torch import published_builds
from envlock.rules.policy import policy_findings
from envlock.solver.search import HeldElements, distinct_hosts, solutions
from envlock.solver.wishes import torch_objection


class PassedOver(NamedTuple):
    """Builds that lost for one kind of reason, newest first. `reason` speaks of the first."""

    builds: tuple[str, ...]
    reason: str


def passed_over(spec: Spec, chosen: Stack, facts: Facts, otherwise: str) -> tuple[PassedOver, ...]:
    """Return the newer builds of torch, grouped by why they were not chosen.

    `otherwise` is the reason for builds that neither the file nor the rules stand against.
    """
    if not (chosen.torch and chosen.torch.version):
        return ()
    newer = published_builds(chosen.platform, facts, after=chosen.torch.version)
    chosen = chosen._replace(hosts=distinct_hosts(chosen.hosts), packages=())
    groups: dict[object, PassedOver] = {}
    for build in newer:
        kind, reason = _obstacle(spec, build, chosen, facts) or (None, otherwise)
        group = groups.get(kind, PassedOver((), reason))
        groups[kind] = group._replace(builds=(*group.builds, build.label))
    return tuple(groups.values())


def _obstacle(spec: Spec, build: TorchBuild, chosen: Stack, facts: Facts) -> tuple[object, str] | None:
    assert spec.torch
    if key := torch_objection(spec.torch, build):
        return key, f'{key} is "{getattr(spec.torch, key.removeprefix("torch."))}"'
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
            where = f"in the pool {finding.pool}, " if finding.pool else ""
            return (finding.code, finding.pool), where + finding.message

    best = next(solutions(spec, chosen.hosts, facts, HeldElements(torch=build, base=base)), None)
    cuda = best.base.cuda if best and best.base else None
    if cuda and build.cuda and cuda.major != build.cuda.major:
        return "image", f"[image] asks for a base of CUDA {cuda.major}"
    return None
