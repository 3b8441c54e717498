"""What the catalog tells of a package, given its name and its version or range."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

from envlock.model.archs import GpuCode
from envlock.model.facts import Facts
from envlock.model.packages import PackageFacts, admits, canonical_name, release_of
from envlock.model.requirement import parse_requirement, requirement_name
from envlock.model.tables.packages import PackageLimit, PackageRelease, PackageWheel
from envlock.model.versions import Dotted
from envlock.rules.packages.labels import from_labels
from envlock.rules.packages.ranges import lies_within

Release = TypeVar("Release", PackageRelease, PackageWheel)
COMPANIONS = ("torchvision", "torchaudio")

_WHEEL_FILE = re.compile(r"(?:.*/)?(?P<name>[\w.]+)-(?P<version>[0-9][^-]*)-.+\.whl")
_EXTRA = re.compile(r"[\w.-]+")
_SINGLE_PIN = re.compile(r"===?[^,]+")
_EXACT_VERSION = re.compile(r"[0-9][^*,]*")
_PATCH_RELEASE = re.compile(r"(?P<series>[0-9]+\.[0-9]+)\.[0-9]+")
# The start of a range in the catalog, as in ">=2.4,<2.5" or "==2.15.*".
_RANGE_START = re.compile(r"[>=]=(?P<version>[0-9.]*[0-9])")
_OPEN_RANGE = re.compile(r">=(?P<version>[0-9.]+)")


@lru_cache(maxsize=1024)
def describe_package(requirement: str, facts: Facts) -> PackageFacts:
    """Return what a requirement, or a wheel's file name, and the catalog tell of a package."""
    name, extras, version = _split_requirement(requirement)
    package = from_labels(PackageFacts(name, version))

    # The catalog lists an extra as a package of its own, such as jax[cuda12].
    for extra in extras:
        with_extra = package._replace(name=f"{name}[{canonical_name(extra)}]")
        for row in limits_of(with_extra, facts):
            package = _filled(package, row)

    if package.cuda or name in COMPANIONS:
        return package
    return package._replace(cuda=_least_cuda(package, facts))


def _split_requirement(requirement: str) -> tuple[str, list[str], str | None]:
    """Return a requirement's name, its extras, and its version or specifier."""
    requirement = requirement.strip()
    if wheel := _WHEEL_FILE.fullmatch(requirement):
        requirement = f"{wheel['name']}=={wheel['version'].replace('%2B', '+')}"

    without_marker = parse_requirement(requirement).partition(";")[0]
    name = requirement_name(without_marker)
    extras, _, specifier = without_marker.removeprefix(name).rpartition("]")
    if _SINGLE_PIN.fullmatch(specifier):
        specifier = specifier.lstrip("=")
    return name, _EXTRA.findall(extras), specifier or None


def _least_cuda(package: PackageFacts, facts: Facts) -> Dotted | None:
    """Return the CUDA of a range's least demanding release, since the driver is judged by one value."""
    releases = releases_of(package, facts)
    cudas = [release.cuda for release in releases if release.cuda]
    if len(cudas) < len(releases):
        return None
    return min(cudas)


def is_exact(package: PackageFacts) -> bool:
    """Say whether a package's version names one release, and not a range."""
    return _EXACT_VERSION.fullmatch(package.version or "") is not None


@lru_cache(maxsize=1024)
def releases_of(package: PackageFacts, facts: Facts) -> Sequence[PackageFacts]:
    """Return the releases that a package may be, newest first, each with all that the catalog adds."""
    rows: Sequence[PackageRelease] = []
    if not package.measured:
        rows = release_rows(package, facts) or _neighbouring_patch(package, facts)

    if not rows:
        releases = [package]
    elif is_exact(package):
        releases = [_filled(package, row) for row in rows]
    else:
        releases = [_filled(PackageFacts(package.name, row.version), row) for row in rows]
    return [with_limits(release, facts) for release in releases]


@lru_cache(maxsize=1024)
def release_rows(package: PackageFacts, facts: Facts) -> Sequence[PackageRelease]:
    """Return the catalog's rows for the releases that a package's version admits, newest first."""
    return admitted_rows(package, facts.about(package.name, PackageRelease))


def admitted_rows(package: PackageFacts, rows: Sequence[Release]) -> list[Release]:
    """Return the rows of the releases that the package's version admits, newest first."""
    # The search for a fix asks this of thousands of exact releases, and comparing versions is slow.
    exact = [row for row in rows if row.version == package.version]
    admitted = exact or [row for row in rows if admits(package.version or "", row.version)]
    return sorted(admitted, key=lambda row: (release_of(row.version), row.version), reverse=True)


def _neighbouring_patch(package: PackageFacts, facts: Facts) -> Sequence[PackageRelease]:
    """Return the row of a neighbouring patch release, for one that the catalog lacks.

    A patch release that the index has dropped is built like the others, unless it is tied to a torch.
    """
    patch = _PATCH_RELEASE.fullmatch(package.version or "")
    if patch is None:
        return []

    rows = release_rows(PackageFacts(package.name, f"=={patch['series']}.*"), facts)
    if all(row.needs and not row.torch for row in rows):
        return rows[:1]
    return []


@lru_cache(maxsize=1024)
def limits_of(package: PackageFacts, facts: Facts) -> Sequence[PackageLimit]:
    """Return the catalog's limits that hold for every release that a package's version admits."""
    rows = facts.about(package.name, PackageLimit)
    return [row for row in rows if lies_within(package.version or "", row.versions)]


def library_ranges(name: str, facts: Facts) -> list[PackageFacts]:
    """Return the first release of each range for which the catalog lists the libraries that it needs."""
    releases = []
    for row in facts.about(name, PackageLimit):
        start = _RANGE_START.match(row.versions)
        if row.needs and start:
            releases.append(with_limits(PackageFacts(name, start["version"]), facts))
    return releases


def thresholds(name: str, facts: Facts) -> dict[str, PackageLimit]:
    """Return the releases from which a limit holds, such as numpy's 2."""
    limits = {}
    for row in facts.about(name, PackageLimit):
        if start := _OPEN_RANGE.fullmatch(row.versions):
            limits[start["version"]] = row
    return limits


def with_limits(package: PackageFacts, facts: Facts) -> PackageFacts:
    """Return the package with what the catalog's limits add."""
    for row in limits_of(package, facts):
        package = _filled(package, row)
    return package


def _filled(package: PackageFacts, row: PackageRelease | PackageLimit) -> PackageFacts:
    """Return the package with what a row of the catalog adds.

    The row fills gaps and narrows the torch range. What was read from the wheel or its name stays.
    """
    rows_cuda = row.cuda
    if (package.version or "").endswith("+cpu"):
        rows_cuda = None

    filled = package._replace(
        cuda=package.cuda or rows_cuda,
        torch=_both_specifiers(package.torch or "", row.torch),
        links_torch=package.links_torch or row.links_torch,
    )
    if isinstance(row, PackageRelease):
        filled = filled._replace(cuda_builds=package.cuda_builds or row.cuda_builds)

    # A build for another CUDA major, such as one from PyTorch's index, has other kernels and libraries.
    is_other_build = package.cuda and rows_cuda and package.cuda.major != rows_cuda.major
    if not is_other_build:
        filled = filled._replace(code=package.code or _listed_code(row, package.cuda))

    # The rest is what a wheel tells itself, once it has been read.
    if package.measured:
        return filled

    if row.cxx11_abi is not None:
        filled = filled._replace(cxx11_abi=row.cxx11_abi)
    if isinstance(row, PackageLimit):
        filled = filled._replace(brings=package.brings or row.brings)

    # An extra that installs cuDNN installs the other CUDA libraries too.
    if not (is_other_build or package.brings):
        filled = filled._replace(needs=tuple(dict.fromkeys((*package.needs, *row.needs))))
    return filled


def _both_specifiers(first: str, second: str) -> str | None:
    """Return a specifier with the clauses of both, each once."""
    clauses = [clause for clause in (*first.split(","), *second.split(",")) if clause]
    return ",".join(dict.fromkeys(clauses)) or None


def _listed_code(row: PackageRelease | PackageLimit, stated: Dotted | None) -> GpuCode | None:
    """Return the GPU code that a row lists.

    A build whose name states another CUDA minor has that toolkit's PTX.
    """
    if not (row.sass or row.ptx):
        return None
    with_minor = (cuda for cuda in (stated, row.cuda) if cuda and len(cuda) > 1)
    return GpuCode(row.sass, row.ptx, next(with_minor, None))


def is_known(package: PackageFacts, with_torch: bool, facts: Facts) -> bool:
    """Say whether enough is known of a package to call it fine when no rule objects."""
    if package.measured or package.links_torch or release_rows(package, facts):
        return True

    enough = {row.enough for row in limits_of(package, facts)}
    return "yes" in enough or ("without torch" in enough and not with_torch)
