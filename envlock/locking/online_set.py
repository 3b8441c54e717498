"""`check --online`: the packages resolved together, with all that they bring."""

from collections.abc import Sequence
from typing import NamedTuple

from envlock.model.errors import Refusal
from envlock.model.facts import Facts
from envlock.model.findings import Finding, warning
from envlock.model.packages import PackageFacts
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.fit.run import judge_wheels
from envlock.packages.index.client import Indexes
from envlock.packages.job import PackageJob
from envlock.packages.releases import without_lent_libraries
from envlock.packages.resolvers.files import choose_files, run
from envlock.packages.resolvers.resolution import Request, Unresolvable
from envlock.packages.targets import ANY_GLIBC, target_of
from envlock.packages.wanted import Wanted

_USUAL_PYTHONS = tuple(map(Dotted, ("3.12", "3.10")))
_BINDINGS = "cuda-bindings"


class ResolvedSet(NamedTuple):
    """`brought` are the packages with CUDA code that were not named."""

    brought: tuple[PackageFacts, ...] = ()
    findings: tuple[Finding, ...] = ()


def resolve_set(requirements: Sequence[str], stack: Stack, facts: Facts, indexes: Indexes) -> ResolvedSet:
    """Resolve the requirements together for a stack.

    A conflict is an error. A set that cannot be resolved for any other reason is undecided.
    """
    if not (stack.glibc_in_use or stack.base):
        stack = stack._replace(glibc=ANY_GLIBC)
    problems: list[Finding] = []
    for python in [stack.python] if stack.python else _USUAL_PYTHONS:
        try:
            return ResolvedSet(_brought_by(requirements, stack._replace(python=python), facts, indexes))
        except Refusal as refusal:
            problems += refusal.findings

    if stack.python and problems[0].code == "packages-conflict":
        return ResolvedSet(findings=(problems[0],))
    message = f"the packages were not judged together: {problems[0].message}"
    unjudged = warning("packages-unjudged", "python", message, "state --python, or run `envlock solve`")
    return ResolvedSet(findings=(unjudged._replace(undecided=True),))


def _brought_by(
    requirements: Sequence[str], stack: Stack, facts: Facts, indexes: Indexes
) -> tuple[PackageFacts, ...]:
    wanted = Wanted(tuple(requirements), constraints=_held_by_torch(stack, facts, indexes))
    job = PackageJob(spec=Spec(pools=()), wanted=wanted, facts=facts, indexes=indexes)
    request = job.request_for(stack)
    wheels = choose_files(job.resolve_without_torch(stack), request, indexes, {})
    audited = judge_wheels(wheels, job.requested, stack._replace(packages=()), request.target, indexes, facts)
    brought = (each for each in audited.packages if each.cuda and each.name not in job.requested)
    return tuple(without_lent_libraries(each, stack) for each in brought)


def _held_by_torch(stack: Stack, facts: Facts, indexes: Indexes) -> tuple[str, ...]:
    """Return the constraints that torch's own build puts on other packages.

    Where PyPI's build of the release requires NVIDIA's bindings, every build takes those of its CUDA.
    """
    torch = stack.torch
    if not (torch and torch.version and torch.cuda):
        return ()
    try:
        resolution = run(Request((f"torch=={torch.version}",), target_of(stack, facts)), indexes)
    except Unresolvable:
        return ()
    return (f"{_BINDINGS}=={torch.cuda.major}.*",) if _BINDINGS in resolution.packages else ()
