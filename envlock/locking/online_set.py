"""`check --online`: the packages resolved together, with all that they bring."""

from collections.abc import Sequence
from typing import NamedTuple

from envlock.locking.online_kernels import judge_kernels
from envlock.locking.package_job import PackageJob, Wanted
from envlock.model.errors import Refusal
from envlock.model.facts import Facts
from envlock.model.findings import Finding, gap
from envlock.model.packages import PackageFacts
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.family import FAMILY
from envlock.packages.fit.contents import contents_of
from envlock.packages.fit.run import judge_wheels
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.files import Chosen, choose_files, run
from envlock.packages.resolvers.resolution import Request, Unresolvable
from envlock.packages.single_release import without_lent_libraries
from envlock.packages.targets import ANY_GLIBC, target_of
from envlock.rules.packages.bundled import bundled_library

_USUAL_PYTHONS = tuple(map(Dotted, ("3.12", "3.10")))
_BINDINGS = "cuda-bindings"


class ResolvedSet(NamedTuple):
    """`brought` are the GPU packages that were not named. `kernels_read` are those that were scanned."""

    brought: tuple[PackageFacts, ...] = ()
    findings: tuple[Finding, ...] = ()
    kernels_read: tuple[str, ...] = ()


def resolve_set(requirements: Sequence[str], stack: Stack, facts: Facts, indexes: Indexes) -> ResolvedSet:
    """Resolve the requirements together for a stack.

    A conflict is an error. A set that cannot be resolved for any other reason is undecided.
    """
    if not (stack.glibc_in_use or stack.base):
        stack = stack._replace(glibc=ANY_GLIBC)
    problems: list[Finding] = []
    for python in [stack.python] if stack.python else _USUAL_PYTHONS:
        try:
            return _judge_set(requirements, stack._replace(python=python), facts, indexes)
        except Refusal as refusal:
            problems += refusal.findings

    if stack.python and problems[0].code == "packages-conflict":
        return ResolvedSet(findings=(problems[0],))
    message = f"the packages were not judged together: {problems[0].message}"
    fix = "state --python, or run `envlock solve`"
    return ResolvedSet(findings=(gap("packages-unjudged", "python", message, fix),))


def _judge_set(requirements: Sequence[str], stack: Stack, facts: Facts, indexes: Indexes) -> ResolvedSet:
    """Resolve the requirements, judge the wheels as `solve` does, and then read their kernels."""
    wanted = Wanted(tuple(requirements), constraints=_held_by_torch(stack, facts, indexes))
    job = PackageJob(spec=Spec(pools=()), wanted=wanted, facts=facts, indexes=indexes)
    request = job.request_for(stack)
    wheels = choose_files(job.resolve_without_torch(stack), request, indexes, {})
    judged = judge_wheels(wheels, job.requested, stack._replace(packages=()), request.target, indexes, facts)

    others = [each for each in judged.packages if each.name not in job.requested]
    brought = tuple(without_lent_libraries(each, stack) for each in others if each.cuda or each.links_torch)

    # The rules find the other faults again, from the packages' facts.
    faults = [fault for own in judged.faults.values() for fault in own if fault.code == "library-conflict"]
    findings = [*faults, *(each for each in judged.findings if each.code != "package-code-unread")]
    if not stack.hosts:
        return ResolvedSet(brought, tuple(findings))

    # Of the dependencies, only those with a sign of CUDA are worth fetching.
    of_interest = {*job.requested, *(each.name for each in others)}
    readable = {}
    for name, file in wheels.items():
        if _is_scanned(name, file) and (name in of_interest or _links_cuda(file, indexes)):
            readable[name] = file

    findings += judge_kernels(readable, job.requested, stack, facts, indexes)
    return ResolvedSet(brought, tuple(findings), tuple(readable))


def _is_scanned(name: str, file: Chosen) -> bool:
    """Say whether a file's kernels are read. The catalog knows torch's family and NVIDIA's libraries."""
    return file.locked.is_wheel and name not in FAMILY and name != "triton" and not bundled_library(name)


def _links_cuda(file: Chosen, indexes: Indexes) -> bool:
    if file.locked.file.endswith("-any.whl"):
        return False
    contents = contents_of(file.file, indexes)
    return bool(contents.linked or contents.cuda_builds)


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
