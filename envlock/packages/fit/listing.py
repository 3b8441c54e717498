"""From a package's page on the index to rows of the catalog's package_wheels."""

import re
from collections.abc import Mapping, Sequence

from envlock.model.hardware import MACHINES, Platform
from envlock.model.tables.packages import PackageWheel
from envlock.model.versions import Dotted
from envlock.packages.index.pages import IndexFile
from envlock.packages.targets import ANY_GLIBC, OLD_NAMES, InstallTarget
from envlock.rules.packages.wheels import Wheels

# The last is none that exists: a wheel that installs there is tied to no one Python.
_PYTHONS = [Dotted(f"3.{minor}") for minor in range(6, 21)]


def wheel_rows(name: str, releases: Mapping[str, Sequence[IndexFile]]) -> list[PackageWheel]:
    """Return a row of wheel tags for each release.

    A release with no Linux wheel at all gets no row: it is meant to be built from its source.
    """
    rows = []
    for version, files in releases.items():
        cells = {machine: str(_wheels(files, platform) or "") for platform, machine in MACHINES.items()}
        if any(cells.values()):
            rows.append(PackageWheel(package=name, version=version, **cells))
    return rows


def _wheels(files: Sequence[IndexFile], platform: Platform) -> Wheels | None:
    files = [file for file in files if re.search(rf"(?:linux.*{MACHINES[platform]}|-any)\.whl$", file.name)]
    served = {
        python: fitting
        for python in _PYTHONS
        if (fitting := [file for file in files if InstallTarget(python, platform, ANY_GLIBC).takes(file)])
    }
    if not served:
        return None

    glibc = min(_glibc(file.name) for fitting in served.values() for file in fitting)
    pythons = list(served)
    and_later = _PYTHONS[-1] in served
    while and_later and len(pythons) > 1 and pythons[-2][1] == pythons[-1][1] - 1:
        pythons.pop()
    return Wheels(glibc, tuple(pythons), and_later)


def _glibc(name: str) -> Dotted:
    minors = [int(minor) for minor in re.findall(r"manylinux_2_([0-9]+)", name)]
    minors += [minor for minor, old in OLD_NAMES.items() if f"{old}_" in name]
    return Dotted(f"2.{min(minors, default=min(OLD_NAMES))}")
