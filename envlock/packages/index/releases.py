"""Group an index's files by release, and find a release's Linux wheel."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envlock.model.errors import InputError
from envlock.model.hardware import Platform
from envlock.model.packages import admits
from envlock.model.requirement import parse_requirement
from envlock.model.versions import Dotted
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.settings import PYTORCH
from envlock.packages.targets import ANY_GLIBC, InstallTarget

Releases = dict[str, list[IndexFile]]

_BARE_VERSION = re.compile(r"[0-9][^*,]*")
_USUAL_PYTHONS = [Dotted(f"3.{minor}") for minor in (12, 11, 13, 10, 14, 9, 15, 8, 7)]


def by_release(files: Iterable[IndexFile], specifier: str = "", *, prereleases: bool = False) -> Releases:
    """Group the files that a specifier admits by their version, newest first.

    A bare version, such as "1.2rc1", means exactly that one, even if it is yanked or a pre-release.
    """
    is_exact = bool(_BARE_VERSION.fullmatch(specifier))
    releases: Releases = {}
    for file in files:
        if is_exact or not file.yanked:
            releases.setdefault(file.version, []).append(file)

    admitted = []
    for version in releases:
        try:
            is_final = not Version(version).is_prerelease
        except InvalidVersion:
            continue
        if (is_final or is_exact or prereleases) and admits(specifier, version):
            admitted.append(version)
    return {version: releases[version] for version in sorted(admitted, key=Version, reverse=True)}


def wheels_by_release(files: Iterable[IndexFile], specifier: str = "") -> Releases:
    """Do as `by_release` does for the wheels alone, with pre-releases."""
    return by_release((file for file in files if file.is_wheel), specifier, prereleases=True)


def any_wheel(files: list[IndexFile], target: InstallTarget) -> IndexFile | None:
    """Return a release's wheel for the target, else one for another Python or glibc: they are built alike."""
    return target.best(files) or _first_wheel(files, target.platform, (target.python, *_USUAL_PYTHONS))


def wheel_for(files: list[IndexFile], platform: Platform, python: Dotted | None = None) -> IndexFile | None:
    """Return a release's wheel for `python`, or with none given, for the newest Python that has one."""
    if python:
        return _first_wheel(files, platform, [python])

    minors = {int(minor) for file in files for minor in re.findall(r"-cp3([0-9]{1,2})-", file.name)}
    pythons = [Dotted(f"3.{minor}") for minor in sorted(minors, reverse=True)]
    return _first_wheel(files, platform, pythons or _USUAL_PYTHONS[:1])


def _first_wheel(files: list[IndexFile], platform: Platform, pythons: Iterable[Dotted]) -> IndexFile | None:
    for python in pythons:
        if wheel := InstallTarget(python, platform, ANY_GLIBC).best(files):
            return wheel
    return None


def newest_wheel(text: str, indexes: Indexes, python: Dotted | None, platform: Platform) -> IndexFile:
    """Return the wheel that a requirement leads to. A suffix such as +cu126 means PyTorch's index."""
    requirement = Requirement(parse_requirement(text.strip()))
    name = requirement.name
    wanted = requirement.specifier
    if suffix := re.search(r"\+(cu[0-9]+|cpu)\b", str(wanted).lower()):
        files = indexes.for_suffix(suffix[1]).files(name, PYTORCH)
    else:
        files = indexes.files(name, indexes.home_of(name))
    if not files:
        fix = "for an image, add its tag or pass --as image"
        raise InputError(f"there is no file or folder {text!r}, and no package {name} on the index", fix)

    pins = [each.version for each in wanted if each.operator in ("==", "===") and "*" not in each.version]
    releases = wheels_by_release(files, next(iter(pins), ""))
    for version in wanted.filter(releases):
        if wheel := wheel_for(releases[version], platform, python):
            return wheel

    where = f"{platform} with Python {python}" if python else platform
    what_it_has = "it has only sources"
    if newest := next(iter(wheels_by_release(files)), None):
        what_it_has = f"its newest release with wheels is {newest}"
    raise InputError(
        f"{requirement} has no wheel for {where}", f"{what_it_has}; or build one and inspect that"
    )
