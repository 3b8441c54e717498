"""Mending a stack that fails. Each mend is judged before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from envlock.model.archs import GpuCode
from envlock.model.bases import NVIDIA_CUDA
from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.packages import PackageFacts, release_of
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.spec.build import BuildSpec
from envlock.model.spec.image import ImageSpec
from envlock.model.stack import Stack
from envlock.model.tables.packages import PackageRelease
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, suffix_of_cuda
from envlock.rules.arch_list import expand, rejected, torch_arch_list
from envlock.rules.judge import findings_of
from envlock.rules.names.images import image_of_cuda
from envlock.rules.names.torch import published_builds
from envlock.rules.packages.check import installed
from envlock.rules.packages.known import describe_package
from envlock.rules.toolkit import gcc_of, nvcc_of
from envlock.solver.arch_choice import choose_arch_list
from envlock.solver.bases import bases_for, wanted_cuda
from envlock.solver.trials import working_changes

MAX_REPAIRS = 3
MAX_CHANGES = 8
_OPTIONS_OF_A_KIND = 4
# How a sentence introduces a flag's value, where the flag's own name will not do.
_NOUNS = {
    "--cuda": "a base of CUDA",
    "--toolkit": "nvcc",
    "--gcc": "GCC",
    "--python": "Python",
    "--arch-list": "the arch list",
    "--suffix": "torch built for",
}


class FlagChange(NamedTuple):
    """A new value for one of `check`'s flags. The package `replaces` is left out, if one is named."""

    flag: str
    value: str | None
    replaces: str | None = None


class Repair(NamedTuple):
    description: str
    changes: tuple[FlagChange, ...]


# A change, and the stack that it makes.
_Mend = tuple[FlagChange, Stack]
_Mends = Iterator[_Mend]


def nearest_stacks(stack: Stack, facts: Facts) -> tuple[Repair, ...]:
    """Return single changes after which the stack has no error; if there is none, a series of changes."""
    errors, doubts = _faults(stack, facts)

    def attempt(mend: _Mend) -> FlagChange | None:
        change, mended = mend
        if _clean(mended, facts, doubts):
            return change
        return None

    kinds = (family(stack, facts, errors) for family in _families(errors))
    working = working_changes(kinds, attempt, lambda _, change: _describe(change))
    if not working:
        return _series(stack, facts, doubts)
    return tuple(Repair(tried.description, (tried.outcome,)) for tried in working[:MAX_REPAIRS])


def _faults(stack: Stack, facts: Facts) -> tuple[list[Finding], set[str]]:
    findings = list(findings_of(stack, facts))
    return [f for f in findings if f.severity == "error"], {f.code for f in findings if f.undecided}


def _clean(stack: Stack, facts: Facts, doubts: set[str]) -> bool:
    """Say whether a stack has no error, and no doubt that it did not have before."""
    findings = findings_of(stack._replace(is_trial=True), facts)
    return not any(f.severity == "error" or (f.undecided and f.code not in doubts) for f in findings)


def _series(stack: Stack, facts: Facts, doubts: set[str]) -> tuple[Repair, ...]:
    """Take, again and again, the change that mends something and leaves the fewest errors."""
    changes: list[FlagChange] = []
    while errors := _faults(stack, facts)[0]:
        options: list[tuple[int, FlagChange, Stack]] = []
        for family in _families(errors):
            fresh = (each for each in family(stack, facts, errors) if each[0] not in changes)
            options += islice(_improving(fresh, errors, doubts, facts), _OPTIONS_OF_A_KIND)
        if not options or len(changes) == MAX_CHANGES:
            return ()
        _, change, stack = min(options, key=lambda option: option[0])
        changes.append(change)
    if not changes:
        return ()

    # A flag that was changed twice is offered with its last value.
    last = {(change.flag, change.replaces): change for change in changes}
    description = " and ".join(_describe(change) for change in last.values())
    return (Repair(description, tuple(last.values())),)


def _improving(
    mends: _Mends, errors: Sequence[Finding], doubts: set[str], facts: Facts
) -> Iterator[tuple[int, FlagChange, Stack]]:
    """Yield the changes that mend something, each with the number of errors that it leaves."""
    had = {(f.code, f.layer) for f in errors}
    for change, mended in mends:
        left, new_doubts = _faults(mended._replace(is_trial=True), facts)
        if (len(left) < len(errors) or had - {(f.code, f.layer) for f in left}) and new_doubts <= doubts:
            yield len(left), change, mended


def _describe(change: FlagChange) -> str:
    if not change.value:
        return f"leave out {change.replaces}"
    if change.flag in ("--image", "--package"):
        return f"use {change.value}"
    noun = _NOUNS.get(change.flag, change.flag.removeprefix("--"))
    return f"use {noun} {change.value}"


def _torches(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    """Yield other builds of torch: the same release, then later ones, then earlier ones, nearest first."""
    if not (torch := stack.torch):
        return
    builds = published_builds(stack.platform, facts)
    if torch.version is None:
        for suffix in dict.fromkeys(build.suffix for build in builds):
            yield (
                FlagChange("--suffix", suffix),
                stack._replace(torch=TorchBuild(None, suffix, stack.platform)),
            )
        return

    later = sorted((b for b in builds if (b.version or ()) >= torch.version), key=lambda b: b.version or ())
    for build in later + [build for build in builds if build not in later]:
        yield FlagChange("--torch", build.label), stack._replace(torch=build)


def _drivers(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    if not (drivers := [host.driver for host in stack.hosts if host.driver]):
        return
    branches = [branch.branch for branch in facts.driver_branches]
    now = min(drivers).major
    older = [branch for branch in reversed(branches) if branch < now]
    for branch in (
        older if any(f.code == "driver-too-new" for f in errors) else (b for b in branches if b > now)
    ):
        hosts = tuple(host._replace(driver=Dotted(str(branch))) for host in stack.hosts)
        yield FlagChange("--driver", str(branch)), stack._replace(hosts=hosts)


def _images(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    if not (base := stack.base) or not any(
        f.layer in ("image", "toolkit", "python", "libraries") for f in errors
    ):
        return

    near = (
        stack
        if stack.torch or not base.cuda
        else stack._replace(torch=TorchBuild(suffix=suffix_of_cuda(base.cuda)))
    )
    if not base.image:
        for cuda in _toolkits_near(wanted_cuda(near, facts), facts):
            yield (
                FlagChange("--cuda", str(cuda)),
                stack._replace(base=image_of_cuda(cuda, stack.platform, facts)),
            )
        return

    variant = "devel" if stack.builds_extension and not stack.toolkit else base.variant
    own = base.image.startswith(NVIDIA_CUDA)
    for distro, cudnn in dict.fromkeys([(base.distro if own else None, base.cudnn), (None, None)]):
        wish = ImageSpec(variant=variant if cudnn is not None or variant == "devel" else None, cudnn=cudnn)
        for image in bases_for(Spec((), image=wish._replace(distro=distro)), near, facts, None):
            yield FlagChange("--image", image.image), stack._replace(base=image)


def _toolkits_near(target: Dotted, facts: Facts) -> list[Dotted]:
    return sorted(facts.toolkits, key=lambda cuda: (abs(cuda[0] - target[0]), abs(cuda[1] - target[1])))


def _arch_lists(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    """Yield the list's usable part, with what the GPUs need."""
    if not (stack.arch_list or stack.builds_extension):
        return
    torch = stack.torch.version if stack.torch else None
    nvcc = nvcc_of(stack)
    toolkit = facts.toolkits.get(nvcc.series) if nvcc else None
    needed = choose_arch_list(BuildSpec(arch_policy="fleet"), stack._replace(builds_extension=True), facts)
    code = expand(f"{stack.arch_list or ''};{needed or ''}".replace(",", ";"), torch, facts)
    usable = [
        arch
        for arch in code.sass
        if not rejected(str(arch), torch, facts) and (toolkit is None or arch in toolkit.targets)
    ]
    renamed = ["11.0"] if "10.1" in map(str, code.sass) else []
    for text in filter(None, [torch_arch_list(GpuCode(tuple(usable), code.ptx)), *renamed]):
        yield FlagChange("--arch-list", text), stack._replace(arch_list=text)


def _toolkits(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    if stack.toolkit or stack.builds_extension:
        target = (stack.torch and stack.torch.cuda) or (nvcc_of(stack) or max(facts.toolkits)).series
        for cuda in _toolkits_near(target, facts):
            yield FlagChange("--toolkit", str(cuda)), stack._replace(toolkit=cuda)


def _compilers(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    nvcc = nvcc_of(stack)
    if gcc_of(stack, facts) and nvcc and (toolkit := facts.toolkits.get(nvcc.series)):
        yield FlagChange("--gcc", str(toolkit.max_gcc)), stack._replace(gcc=Dotted(str(toolkit.max_gcc)))


def _interpreters(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    builds: Sequence[TorchBuild] = (
        [stack.torch] if stack.torch and stack.torch.pythons else facts.torch_builds
    )
    if python := stack.python_in_use:
        pythons = sorted({each for build in builds for each in build.pythons or ()})
        for offered in sorted(pythons, key=lambda each: abs(each[1] - python[1])):
            yield FlagChange("--python", str(offered)), stack._replace(python=offered)
    if own := stack.glibc:
        glibcs = {build.glibc for build in builds} | {distro.glibc for distro in facts.distros.values()}
        for glibc in sorted(filter(None, glibcs), key=lambda each: (abs(each[1] - own[-1]), each)):
            yield FlagChange("--glibc", str(glibc)), stack._replace(glibc=glibc)


def _platforms(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    for platform in {host.gpu.platform for host in stack.hosts if host.gpu} - {stack.platform}:
        torch = stack.torch
        if platform and not stack.base:
            if torch:
                same = (b for b in facts.torch_builds if (b.label, b.platform) == (torch.label, platform))
                torch = next(same, TorchBuild(torch.version, torch.suffix, platform))
            yield FlagChange("--platform", platform), stack._replace(platform=platform, torch=torch)


def _releases(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    """Yield the releases that the package rules themselves propose."""
    proposals = [error.proposes for error in errors if error.proposes]
    for package in stack.packages:
        for requirement in proposals:
            if requirement_name(requirement) == package.name:
                yield _with_release(requirement, package, stack, facts)


def _other_releases(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    """Yield other releases of the packages.

    Where a package decides on torch, so may another release of it. Later ones come first.
    """
    if not stack.packages or installed(stack, facts).torch == stack.torch:
        return
    for package in stack.packages:
        known = [row.version for row in facts.about(package.name, PackageRelease)]
        later = [each for each in known if release_of(each) > release_of(package.version or "")]
        for version in later + [each for each in reversed(known) if each not in later]:
            yield _with_release(f"{package.name}=={version}", package, stack, facts)


def _with_release(requirement: str, old: PackageFacts, stack: Stack, facts: Facts) -> _Mend:
    packages = [describe_package(requirement, facts) if each == old else each for each in stack.packages]
    return FlagChange("--package", requirement, old.name), stack._replace(packages=tuple(packages))


def _omissions(stack: Stack, facts: Facts, errors: Sequence[Finding]) -> _Mends:
    for package in stack.packages:
        rest = tuple(other for other in stack.packages if other != package)
        yield FlagChange("--package", None, package.name), stack._replace(packages=rest)


def _families(errors: Sequence[Finding]) -> list[Callable[[Stack, Facts, Sequence[Finding]], _Mends]]:
    """Return the kinds of change to try.

    The cheapest kinds of change come first, and those of the layer at fault before them.
    """
    families = [_releases, _arch_lists, _compilers, _images, _toolkits, _torches, _interpreters, _drivers]
    if all(error.layer == "python" for error in errors):
        families = [_releases, _interpreters, _images, _torches]
    return [*families, _other_releases, _platforms, _omissions]
