"""One package against the rest of the stack. Each rule is a function of one release."""

import re
from collections.abc import Iterator

from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, verdict_of, warning
from envlock.model.packages import PackageFacts, admits, release_of
from envlock.model.stack import Stack
from envlock.model.tables.stack import TorchAbi, TorchOnPypi
from envlock.model.torch_builds import TorchBuild
from envlock.rules.driver_reach import runs_major
from envlock.rules.packages.bundled import bundled_library, check_bundled
from envlock.rules.packages.gpus import check_gpus
from envlock.rules.packages.known import (
    COMPANIONS,
    is_exact,
    is_known,
    limits_of,
    releases_of,
    thresholds,
    with_limits,
)
from envlock.rules.packages.libraries import check_brought, check_cudnn_wish, check_needed
from envlock.rules.packages.wheels import check_wheels, from_torchs_index, has_download

OLD_NUMPY = "numpy<2"
# Faults of two packages together. They are mended by what the finding proposes.
BETWEEN_PACKAGES = ("numpy-too-new", "package-versions-differ")


def check_package(package: PackageFacts, stack: Stack, facts: Facts) -> list[Finding]:
    """Judge one package against the stack.

    A range of releases passes if one of them does.
    """
    if bundled_library(package.name):
        return [*check_bundled(package, stack), *check_gpus(package, stack, facts)]
    releases = releases_of(package, facts)
    newest = _check_release(releases[0], stack, facts)
    if verdict_of(newest) != "fails":
        # What the stack compiles itself is built for its own torch.
        tied = stack.torch is not None and not stack.builds_extension
        known = is_known(package, tied, facts) or has_download(package, stack, facts)
        return [*newest, *(_open_ended(package, stack, facts) if known else [_unknown(package)])]
    if not is_exact(package) and (fitting := _newest_fitting(package, stack, facts)):
        return [_too_wide(package, str(releases[0].version), _pin(fitting))]
    if stack.is_trial:
        return newest

    other = _newest_fitting(PackageFacts(package.name), stack, facts)
    if other is None or other.version in (None, (package.version or "").partition("+")[0]):
        return newest
    pin = _pin(other)
    return [
        each._replace(fix=f"use {pin}", proposes=pin) if each.severity == "error" else each for each in newest
    ]


def _open_ended(package: PackageFacts, stack: Stack, facts: Facts) -> Iterator[Finding]:
    for since in () if is_exact(package) else thresholds(package.name, facts):
        later = with_limits(PackageFacts(package.name, since), facts)
        if (
            admits(package.version or "", since)
            and verdict_of(_check_release(later, stack, facts)) == "fails"
        ):
            yield _too_wide(package, since, f"{package.name}<{since}")


def _too_wide(package: PackageFacts, misfit: str, pin: str) -> Finding:
    message = f"{package.label} also admits {misfit}, which does not fit this stack"
    return warning("package-range-too-wide", "python", message, f"pin {pin}")


def sorted_releases(
    package: PackageFacts, stack: Stack, facts: Facts
) -> tuple[list[PackageFacts], list[PackageFacts]]:
    """Divide the catalog's releases of a package into those that fit and those that do not, newest first."""
    fitting: list[PackageFacts] = []
    failing: list[PackageFacts] = []
    for release in releases_of(package, facts):
        group = fitting if _fits(release, package, stack, facts) else failing
        group.append(release)
    return fitting, failing


def _newest_fitting(package: PackageFacts, stack: Stack, facts: Facts) -> PackageFacts | None:
    releases = releases_of(package, facts)
    return next((release for release in releases if _fits(release, package, stack, facts)), None)


def _fits(release: PackageFacts, package: PackageFacts, stack: Stack, facts: Facts) -> bool:
    # Most releases are for another torch, and that is quick to see.
    if release.version != package.version and stack.torch and any(_torch_release(release, stack.torch)):
        return False
    if release.cuda and release.name not in COMPANIONS:
        drivers = (host.driver for host in stack.hosts if host.driver)
        if any(runs_major(driver, release.cuda, facts) is False for driver in drivers):
            return False
    return verdict_of(_check_release(release, stack, facts)) != "fails"


def _check_release(package: PackageFacts, stack: Stack, facts: Facts) -> list[Finding]:
    if package.name in COMPANIONS and not _cuda_is_certain(package, stack.torch, facts):
        package = package._replace(cuda=None)
    findings = [
        finding
        for each in (check_wheels, check_gpus, _numpy, _partner, _builds)
        for finding in each(package, stack, facts)
    ]
    if torch := stack.torch:
        findings += [
            *_torch_release(package, torch),
            *_unpinned(package, torch),
            *check_brought(package, torch),
        ]
        for rule in (_torch_cuda, _abi, _triton, check_cudnn_wish):
            findings += rule(package, torch, facts)

    findings += check_needed(package, stack)
    if any(row.optional for row in limits_of(package, facts)):
        return [finding._replace(severity="warning", undecided=False) for finding in findings]
    return findings


def _cuda_is_certain(package: PackageFacts, torch: TorchBuild | None, facts: Facts) -> bool:
    """Say whether a companion's CUDA is known.

    A companion with no suffix is taken to come from the index that torch came from, if that has it.
    """
    labelled = package.measured or "+" in (package.version or "")
    return labelled or bool(torch and not from_torchs_index(package, torch, facts))


def _pin(package: PackageFacts) -> str:
    return f"{package.name}=={package.version}"


def _unknown(package: PackageFacts) -> Finding:
    message = f"the catalog does not say what {package.label} needs of torch, CUDA or the GPU"
    fix = "give an exact version and --online; if the index has no wheel of it, the wheel's file name"
    return gap("package-unknown", "python", message, fix)


def _torch_release(package: PackageFacts, torch: TorchBuild) -> Iterator[Finding]:
    if not (package.torch and torch.version) or admits(package.torch, str(torch.version)):
        return
    if package.name == "numpy":
        message = f"torch {torch.version} was built against numpy 1, and cannot use {package.label}"
        yield error("numpy-too-new", "python", message, f"use numpy<2, or torch{package.torch}")._replace(
            proposes=OLD_NUMPY
        )
        return
    code = "companion-mismatch" if package.name in COMPANIONS else "package-torch-mismatch"
    message = f"{package.label} needs torch{package.torch}, not {torch.version}"
    yield error(code, "framework", message, f"use torch{package.torch}")


def _torch_cuda(package: PackageFacts, torch: TorchBuild, facts: Facts) -> Iterator[Finding]:
    """Judge a package's CUDA against torch's.

    Code that links torch shares its streams and its allocator, so it must be of torch's CUDA.
    """
    if package.name == "torchvision" and (package.version or "").endswith("+cpu") and torch.cuda:
        message = f"{package.label} has no CUDA operators, and torch is {torch.label}"
        yield error("companion-mismatch", "framework", message, f"use its +{torch.suffix} build")
        return
    if not (package.cuda and torch.suffix and (package.links_torch or package.name in COMPANIONS)):
        return

    to_minor = any(row.cuda_match == "minor" for row in limits_of(package, facts))
    depth = min(len(package.cuda), 2 if to_minor else 1)
    if torch.cuda and torch.cuda[:depth] == package.cuda[:depth]:
        return

    message = f"{package.label} is built for CUDA {package.cuda}, and torch is {torch.label}"
    if package.name in COMPANIONS:
        fix = f"install {package.name} from the same index as torch ({torch.suffix})"
        yield error("companion-mismatch", "framework", message, fix)
    else:
        fix = f"use a torch built for CUDA {package.cuda.major}, or compile it under build.extensions"
        yield error("package-cuda-mismatch", "libraries", message, fix)


def _abi(package: PackageFacts, torch: TorchBuild, facts: Facts) -> Iterator[Finding]:
    if package.cxx11_abi is None or not (torch.version and torch.suffix):
        return
    for row in facts.table(TorchAbi):
        suffixes = row.suffixes or (torch.suffix,)
        if admits(row.torch, str(torch.version)) and torch.suffix in suffixes:
            if torch.platform == row.platform and package.cxx11_abi != row.cxx11_abi:
                own, other = ("C++11", "pre-C++11") if package.cxx11_abi else ("pre-C++11", "C++11")
                message = f"{package.label} uses the {own} ABI, and torch {torch.label} the {other} one"
                fix = f"use a build of {package.name} with the {other} ABI, or compile it"
                yield error("package-torch-mismatch", "framework", message, fix)
            return


def _builds(package: PackageFacts, stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge a wheel that holds builds for several CUDA versions.

    A wheel with a library for each CUDA loads torch's. With no torch given, that is the system's.
    """
    torch = stack.torch
    system = stack.toolkit or (stack.base.cuda if stack.base else None)
    if not (package.cuda_builds and (cuda := torch.cuda if torch else system)):
        return
    depth = 1 if any(row.cuda_match == "major" for row in limits_of(package, facts)) else min(len(cuda), 2)
    if all(build[:depth] != cuda[:depth] for build in package.cuda_builds):
        held = ", ".join(map(str, package.cuda_builds))
        user = f"torch {torch.label}" if torch else cuda
        message = f"{package.label} has libraries for CUDA {held}, and none for {user}"
        yield error("package-cuda-mismatch", "libraries", message, "use a torch built for one of those")


def _unpinned(package: PackageFacts, torch: TorchBuild) -> Iterator[Finding]:
    """Doubt a package that links torch and does not say which release.

    torch's C++ interface changes with each release. A lower bound is the one it was built with.
    """
    pinned = package.name in COMPANIONS or re.search("==|<|~=", package.torch or "")
    least = re.search(r">=([0-9]+\.[0-9]+)", package.torch or "")
    if least and torch.version and str(torch.version.series) == least[1]:
        return
    if package.cxx11_abi is not None and (package.cuda or package.links_torch) and not pinned:
        message = f"{package.label} is compiled against one release of torch, and does not say which"
        fix = "compile it under build.extensions, or prove it with `envlock validate`"
        yield gap("package-torch-unknown", "framework", message, fix)


def _triton(package: PackageFacts, torch: TorchBuild, facts: Facts) -> Iterator[Finding]:
    """Judge a triton against the one that torch pins.

    torch.compile generates code for the triton that torch pins.
    """
    if package.name != "triton" or package.measured or not is_exact(package):
        return
    pins = (row.triton for row in facts.table(TorchOnPypi) if row.torch == torch.version)
    if (pin := next(filter(None, pins), None)) and not admits(pin, package.version or ""):
        message = f"torch {torch.version} requires triton {pin}, not {package.version}"
        yield error("package-torch-mismatch", "framework", message, "remove triton: torch installs its own")


def _numpy(package: PackageFacts, stack: Stack, facts: Facts) -> Iterator[Finding]:
    numpy = next((other for other in stack.packages if other.name == "numpy" and is_exact(other)), None)
    if not numpy or release_of(numpy.version or "") < (2,):
        return
    if any(row.numpy == (1,) for row in limits_of(package, facts)):
        message = f"{package.label} was built against numpy 1, and cannot use {numpy.label}"
        yield error("numpy-too-new", "python", message, "use numpy<2")._replace(proposes=OLD_NUMPY)


def _partner(package: PackageFacts, stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge a package against the one that it must match.

    Some packages come in pairs that must be of one release, though neither requires the other.
    """
    for row in limits_of(package, facts):
        for other in stack.packages:
            if other.name != row.same_version_as or not (is_exact(package) and is_exact(other)):
                continue
            older, newer = sorted((package, other), key=_order_of)
            version = (older.version or "").partition("+")[0]
            if not admits(version, newer.version or ""):
                message = f"{package.label} does not go with {other.label}: {row.reason}"
                finding = error("package-versions-differ", "python", message, f"use {newer.name}=={version}")
                yield finding._replace(proposes=f"{newer.name}<={version}")


def _order_of(package: PackageFacts) -> tuple[tuple[int, ...], str]:
    return release_of(package.version or ""), (package.version or "").partition("+")[0]
