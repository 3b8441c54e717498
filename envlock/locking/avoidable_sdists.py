"""Find the sdists that were resolved although their makers publish wheels. Those seldom compile."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.locking.package_job import PackageJob
from envlock.model.errors import Refusal
from envlock.model.hardware import MACHINES
from envlock.model.packages import LockedPackage
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.releases import by_release
from envlock.packages.resolvers.resolution import Resolution
from envlock.packages.targets import InstallTarget, target_of
from envlock.system.parallel import in_parallel

# The Pythons to fall back on, the nearest to the default first.
_OTHER_PYTHONS = [Dotted(f"3.{minor}") for minor in (11, 13, 10, 14, 12, 9, 8)]


class AvoidableSdist(NamedTuple):
    """A release with no wheel for the image, of a package that does publish compiled wheels.

    - `has_other_wheels`: this release has some, for another Python or glibc. Otherwise a later one has.
    - `oldest_with_wheel` is the oldest release that has a wheel for the image, if any has.
    - `was_locked`: the previous lock had the package as an sdist too.
    """

    name: str
    version: str
    has_other_wheels: bool
    oldest_with_wheel: str | None
    was_locked: bool


def avoidable_sdists(
    packages: Mapping[str, LockedPackage], stack: Stack, job: PackageJob
) -> list[AvoidableSdist]:
    """Return the avoidable sdists among the packages, less those that the file asks to have compiled."""
    target = target_of(stack, job.facts)

    def look_up(name: str) -> AvoidableSdist | None:
        version = packages[name].version
        wheels = _compiled_wheels(name, packages[name].index, target, job)
        has_other_wheels = bool(by_release(wheels, version))
        if not (has_other_wheels or by_release(wheels, f">{version}")):
            return None

        with_wheel = by_release(filter(target.takes, wheels))
        return AvoidableSdist(
            name=name,
            version=version,
            has_other_wheels=has_other_wheels,
            oldest_with_wheel=next(reversed(with_wheel), None),
            was_locked=name in job.kept and not job.kept[name].is_wheel,
        )

    sdists = [
        name
        for name, package in packages.items()
        if not (package.is_wheel or package.url or name in job.wanted.from_source)
    ]
    return list(filter(None, in_parallel(look_up, sdists).values()))


def pythons_with_wheels(stack: Stack, job: PackageJob) -> Iterator[Dotted]:
    """Yield the other Pythons for which the packages resolve, and each that has wheels gets one."""
    for python in _OTHER_PYTHONS:
        if python == stack.python:
            continue

        other = stack._replace(python=python)
        job.progress(f"resolving packages for Python {python}")
        try:
            resolution = job.resolve_without_torch(other)
        except Refusal:
            continue
        if not _misses_a_wheel(resolution, target_of(other, job.facts), job):
            yield python


def _misses_a_wheel(resolution: Resolution, target: InstallTarget, job: PackageJob) -> bool:
    """Say whether some resolved release has compiled wheels, and none for the target."""
    for name, release in resolution.packages.items():
        is_sdist = release.files and not target.best(release.files)
        if not is_sdist or name in job.wanted.from_source:
            continue
        if by_release(_compiled_wheels(name, release.index, target, job), release.version):
            return True
    return False


def _compiled_wheels(name: str, index: str, target: InstallTarget, job: PackageJob) -> list[IndexFile]:
    """Return a package's manylinux wheels for the target's CPU, whatever their Python and glibc."""
    platform_tag = re.compile(rf"-[\w.]*manylinux[\w.]*{MACHINES[target.platform]}[\w.]*\.whl$")
    return [file for file in job.indexes.files(name, index) if platform_tag.search(file.name)]
