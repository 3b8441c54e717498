"""Sdists that were taken although their makers publish wheels. Those seldom compile, so they are avoided."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.model.errors import Refusal
from envlock.model.hardware import MACHINES
from envlock.model.packages import LockedPackage
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.index.pages import IndexFile
from envlock.packages.job import PackageJob
from envlock.packages.releases import by_release
from envlock.packages.resolvers.resolution import Resolution
from envlock.packages.targets import InstallTarget, target_of
from envlock.system.parallel import in_parallel

# The Pythons to fall back on, by their distance from the default.
_MINORS = (11, 13, 10, 14, 12, 9, 8)


class Unbuilt(NamedTuple):
    """`for_others`: this very release has wheels, for another Python or glibc. Otherwise later ones have."""

    name: str
    version: str
    for_others: bool
    oldest_with_wheel: str | None


def unbuilt_among(packages: Mapping[str, LockedPackage], stack: Stack, job: PackageJob) -> list[Unbuilt]:
    target = target_of(stack, job.facts)
    sdists = [name for name, each in packages.items() if not (each.is_wheel or each.url)]

    def look(name: str) -> Unbuilt | None:
        version = packages[name].version
        files = [file for file in job.indexes.files(name, packages[name].index) if _is_compiled(file, target)]
        for_others = bool(by_release(files, version))
        if not (for_others or by_release(files, f">{version}")):
            return None

        with_wheel = list(by_release(file for file in files if target.takes(file)))
        return Unbuilt(
            name=name,
            version=version,
            for_others=for_others,
            oldest_with_wheel=with_wheel[-1] if with_wheel else None,
        )

    found = in_parallel(look, [name for name in sdists if name not in job.wanted.from_source])
    return list(filter(None, found.values()))


def pythons_with_wheels(stack: Stack, job: PackageJob) -> Iterator[Dotted]:
    """Yield the other Pythons on which the packages resolve, and every one that has wheels gets one."""
    for python in (Dotted(f"3.{minor}") for minor in _MINORS):
        if python == stack.python:
            continue
        other = stack._replace(python=python)
        job.progress(f"resolving packages for Python {python}")
        try:
            resolution = job.resolve_without_torch(other)
        except Refusal:
            continue
        if not _lacks_wheels(resolution, target_of(other, job.facts), job):
            yield python


def _lacks_wheels(resolution: Resolution, target: InstallTarget, job: PackageJob) -> bool:
    for name, release in resolution.packages.items():
        if release.files and not target.best(release.files) and name not in job.wanted.from_source:
            files = by_release(job.indexes.files(name, release.index), release.version).values()
            if any(_is_compiled(file, target) for each in files for file in each):
                return True
    return False


def _is_compiled(file: IndexFile, target: InstallTarget) -> bool:
    return bool(re.search(rf"-[\w.]*manylinux[\w.]*{MACHINES[target.platform]}[\w.]*\.whl$", file.name))
