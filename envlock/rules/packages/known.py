"""What a package's name, its version and the catalog tell of it."""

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

Release = TypeVar("Release", PackageRelease, PackageWheel)
COMPANIONS = ("torchvision", "torchaudio")


@lru_cache(maxsize=1024)
def describe(requirement: str, facts: Facts) -> PackageFacts:
    text = parse_requirement(_from_file_name(requirement.strip())).partition(";")[0]
    name = requirement_name(text)
    extras, _, specifier = text.removeprefix(name).rpartition("]")
    version = specifier.lstrip("=") if re.fullmatch(r"===?[^,]+", specifier) else specifier
    package = from_labels(PackageFacts(name, version or None))
    for extra in re.findall(r"[\w.-]+", extras):
        for row in limits_of(package._replace(name=f"{name}[{canonical_name(extra)}]"), facts):
            package = _filled(package, row)

    if package.cuda or name in COMPANIONS:
        return package
    # The driver is judged by this one value, so a range of releases counts as its least demanding one.
    cudas = [release.cuda for release in releases_of(package, facts)]
    return package._replace(cuda=min(filter(None, cudas)) if cudas and all(cudas) else None)


def _from_file_name(text: str) -> str:
    wheel = re.fullmatch(r"(?:.*/)?([\w.]+)-([0-9][^-]*)-.+\.whl", text)
    return f"{wheel[1]}=={wheel[2].replace('%2B', '+')}" if wheel else text


def from_labels(package: PackageFacts) -> PackageFacts:
    """Add what names such as cupy-cuda12x and versions such as 2.8.3+cu.12.8.torch.2.11 state."""
    local = (package.version or "").partition("+")[2].lower()
    if found := re.search(r"cu(?:da)?\.?(1[0-9])\.?([0-9])?", local) or re.search(
        r"-cu(?:da)?(1[0-9])([0-9])?x?(?:-|$)", package.name
    ):
        labelled = Dotted(".".join(filter(None, found.groups())))
        # What the binaries link outweighs a name: transformer-engine-cu12 2.6.0 links CUDA 13.
        is_belied = package.cuda and package.needs and package.cuda.major != labelled.major
        if not (is_belied or (package.cuda and package.cuda.starts_with(labelled))):
            package = package._replace(cuda=labelled)
    if found := re.search(r"(?:torch|pt)\.?([12])\.?([0-9]{1,2})", local):
        package = package._replace(torch=f"=={found[1]}.{found[2]}.*", links_torch=True)
    if found := re.search(r"cxx11\.?abi\.?(true|false)", local):
        package = package._replace(cxx11_abi=found[1] == "true")
    return package


def is_exact(package: PackageFacts) -> bool:
    return bool(re.fullmatch(r"[0-9][^*,]*", package.version or ""))


@lru_cache(maxsize=1024)
def releases_of(package: PackageFacts, facts: Facts) -> Sequence[PackageFacts]:
    """Return the releases that it may be, newest first, each with all that the catalog adds."""
    rows = [] if package.measured else release_rows(package, facts) or _sibling(package, facts)
    releases = [
        _filled(package if is_exact(package) else PackageFacts(package.name, row.version), row)
        for row in rows
    ]
    return [with_limits(release, facts) for release in releases or [package]]


@lru_cache(maxsize=1024)
def release_rows(package: PackageFacts, facts: Facts) -> Sequence[PackageRelease]:
    return admitted_rows(package, facts.about(package.name, PackageRelease))


def admitted_rows(package: PackageFacts, rows: Sequence[Release]) -> list[Release]:
    """Return the rows of the releases that the package's version admits, newest first."""
    # Repairs ask this of thousands of exact releases, and comparing versions is slow.
    exact = [row for row in rows if row.version == package.version]
    admitted = exact or [row for row in rows if admits(package.version or "", row.version)]
    return sorted(admitted, key=lambda row: (release_of(row.version), row.version), reverse=True)


def _sibling(package: PackageFacts, facts: Facts) -> Sequence[PackageRelease]:
    """Return the row of a neighbouring patch release, for one that the catalog lacks.

    A patch release that the index has dropped is built like the others, unless it is tied to a torch.
    """
    series = re.fullmatch(r"([0-9]+\.[0-9]+)\.[0-9]+", package.version or "")
    rows = release_rows(PackageFacts(package.name, f"=={series[1]}.*"), facts) if series else []
    return rows[:1] if all(row.needs and not row.torch for row in rows) else []


@lru_cache(maxsize=1024)
def limits_of(package: PackageFacts, facts: Facts) -> Sequence[PackageLimit]:
    """Return the rows of what a wheel cannot tell that hold for every release that its version admits."""
    return [row for row in facts.about(package.name, PackageLimit) if _within(package.version, row.versions)]


def library_ranges(name: str, facts: Facts) -> list[PackageFacts]:
    """Return the first release of each range for which the catalog lists the libraries that it needs."""
    rows = (row for row in facts.about(name, PackageLimit) if row.needs)
    firsts = (re.match(r"[>=]=([0-9.]*[0-9])", row.versions) for row in rows)
    return [with_limits(PackageFacts(name, first[1]), facts) for first in firsts if first]


def thresholds(name: str, facts: Facts) -> dict[str, PackageLimit]:
    """Return the releases from which a limit holds, such as numpy's 2."""
    rows = facts.about(name, PackageLimit)
    return {row.versions[2:]: row for row in rows if re.fullmatch(">=[0-9.]+", row.versions)}


@lru_cache(maxsize=4096)
def _within(version: str | None, versions: str) -> bool:
    if not versions:
        return True
    text = version or ""
    lowest = re.search(r"(?:^|>=?|~=|==)([0-9][0-9.]*[0-9]|[0-9])", text)
    if text[:1].isdigit() and lowest:
        return admits(versions, lowest[1]) or versions == f"=={text}"

    highest = re.search(r"<(=?)([0-9][0-9.]*)", text)
    ends = [lowest[1] if lowest else "0", "9999"]
    if highest:
        ends[1] = highest[2] if highest[1] else _just_below(highest[2])
    elif lowest and "~=" in text:
        ends[1] = f"{lowest[1].rpartition('.')[0]}.9999"
    return all(admits(versions, end) for end in ends)


def _just_below(version: str) -> str:
    *head, last = release_of(version) or (1,)
    return ".".join(map(str, (*head, last - 1, 9999)))


def with_limits(package: PackageFacts, facts: Facts) -> PackageFacts:
    for row in limits_of(package, facts):
        package = _filled(package, row)
    return package


def _filled(package: PackageFacts, row: PackageRelease | PackageLimit) -> PackageFacts:
    """Return the package with what a row of the catalog adds.

    The row fills gaps and narrows the torch range. What was read from the wheel or its name stays.
    """
    cuda = None if (package.version or "").endswith("+cpu") else row.cuda
    same_build = not (package.cuda and cuda) or package.cuda.major == cuda.major
    # An extra that installs cuDNN installs the other CUDA libraries too.
    wants_needs = not (package.measured or package.brings)
    needs = row.needs if same_build and wants_needs else ()
    clauses = dict.fromkeys(filter(None, f"{package.torch or ''},{row.torch}".split(",")))
    states_abi = row.cxx11_abi is not None and not package.measured
    cuda_builds = row.cuda_builds if isinstance(row, PackageRelease) else ()
    brings = row.brings if isinstance(row, PackageLimit) and not package.measured else ()
    return package._replace(
        cuda=package.cuda or cuda,
        torch=",".join(clauses) or None,
        links_torch=package.links_torch or row.links_torch,
        cuda_builds=package.cuda_builds or cuda_builds,
        cxx11_abi=row.cxx11_abi if states_abi else package.cxx11_abi,
        code=package.code or (_code(row, package.cuda) if same_build else None),
        needs=tuple(dict.fromkeys((*package.needs, *needs))),
        brings=package.brings or brings,
    )


def _code(row: PackageRelease | PackageLimit, stated: Dotted | None) -> GpuCode | None:
    """Return the GPU code that a row lists.

    A build whose name states another CUDA minor has that toolkit's PTX.
    """
    if not (row.sass or row.ptx):
        return None
    with_minor = [cuda for cuda in (stated, row.cuda) if cuda and len(cuda) > 1]
    return GpuCode(row.sass, row.ptx, with_minor[0] if with_minor else None)


def is_known(package: PackageFacts, with_torch: bool, facts: Facts) -> bool:
    """Say whether enough is known to call it fine when no rule objects."""
    if package.measured or package.links_torch or release_rows(package, facts):
        return True
    enough = ("yes",) if with_torch else ("yes", "without torch")
    return any(row.enough in enough for row in limits_of(package, facts))
