"""Finding releases and their Linux wheels on an index."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envlock.model.errors import InputError
from envlock.model.hardware import Platform
from envlock.model.requirement import parse_requirement
from envlock.model.versions import Dotted
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.settings import PYTORCH
from envlock.packages.targets import InstallTarget

_ANY_GLIBC = Dotted("2.60")


def releases_of(files: Iterable[IndexFile]) -> dict[Version, list[IndexFile]]:
    """Return the wheels of each release, newest first."""
    releases: dict[Version, list[IndexFile]] = {}
    for file in files:
        try:
            if file.is_wheel:
                releases.setdefault(Version(file.version), []).append(file)
        except InvalidVersion:
            continue
    return dict(sorted(releases.items(), reverse=True))


def wheel_for(files: list[IndexFile], platform: Platform, python: Dotted | None = None) -> IndexFile | None:
    """Return the wheel of one release for `python`, or else for the newest Python that has one."""
    minors = {int(minor) for file in files for minor in re.findall(r"-cp3([0-9]{1,2})-", file.name)}
    pythons = [python] if python else [Dotted(f"3.{minor}") for minor in sorted(minors, reverse=True) or [12]]
    targets = (InstallTarget(version, platform, _ANY_GLIBC) for version in pythons)
    return next(filter(None, (target.best(files) for target in targets)), None)


def newest_wheel(text: str, indexes: Indexes, python: Dotted | None, platform: Platform) -> IndexFile:
    """Return the wheel that a requirement leads to.

    One with a suffix such as +cu126 is on PyTorch's index.
    """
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

    is_pinned = any(clause.operator in ("==", "===") and "*" not in clause.version for clause in wanted)
    releases = releases_of(file for file in files if is_pinned or not file.yanked)
    for version in wanted.filter(releases):
        if wheel := wheel_for(releases[version], platform, python):
            return wheel

    where = f"{platform} with Python {python}" if python else platform
    newest = (
        f"its newest release with wheels is {next(iter(releases))}" if releases else "it has only sources"
    )
    raise InputError(f"{requirement} has no wheel for {where}", f"{newest}; or build one and inspect that")
