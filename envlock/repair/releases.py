"""Searching among the releases of one package."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packaging.version import Version

from envlock.repair.lab import Limit, Release


class Age(NamedTuple):
    """A time in the past: a day, and for an index that gives no dates, a number of minor releases back."""

    day: str | None
    series_back: int


class Boundary(NamedTuple):
    """Two neighbouring releases of a package, of which one has a fault."""

    package: str
    last_good: str
    first_bad: str

    def limit(self, fault: str) -> Limit:
        """Return the loosest limit that keeps the fault out."""
        name = self.package
        if version_of(self.last_good) > version_of(self.first_bad):
            requirement = f"{name}>={_short(self.last_good)}"
            reason = f"{name} {self.first_bad} is too old: {fault}"
        elif Version(self.first_bad).is_postrelease:
            # `<` treats a release and its post-releases alike in some installers.
            requirement = f"{name}<={self.last_good}"
            reason = f"{name} {self.first_bad} broke it: {fault}"
        else:
            requirement = f"{name}<{_short(self.first_bad)}"
            reason = f"{name} {self.first_bad} broke it: {fault}"
        return Limit(requirement, name, reason=reason, last_good=self.last_good, first_bad=self.first_bad)


def public(version: str) -> str:
    """Return a version without a label such as +cu126."""
    return version.partition("+")[0]


def version_of(text: str) -> Version:
    return Version(public(text))


def _short(version: str) -> str:
    """Return a version as people write a limit: 2 for 2.0.0, and 0.26 for 0.26.0."""
    while version.endswith(".0"):
        version = version.removesuffix(".0")
    return version


def _series(version: str) -> tuple[int, int]:
    parsed = version_of(version)
    return parsed.major, parsed.minor


def moved_to(name: str, current: str, version: str) -> Limit:
    """Return a limit that moves a package from its current version to another, or further down if need be."""
    if version_of(version) < version_of(current):
        return Limit(f"{name}<={public(version)}", name)
    # With `>=`, the resolver would go on to the newest release.
    return Limit(f"{name}=={public(version)}", name)


def older_than(current: str, releases: Sequence[Release]) -> list[str]:
    """Return the versions before the current one, newest first."""
    return [each.version for each in reversed(releases) if Version(each.version) < version_of(current)]


def way_to(target: str, current: str, releases: Sequence[Release]) -> list[str]:
    """Return the versions from the current one to the target, in that order and with both ends."""
    low, high = sorted((version_of(current), version_of(target)))
    between = [each.version for each in releases if low < Version(each.version) < high]
    if version_of(target) < version_of(current):
        between.reverse()
    return [public(current), *between, public(target)]


def last_of_each_series(versions: Sequence[str]) -> list[str]:
    """Return the newest patch of each minor release, from versions that are listed newest first."""
    newest: dict[tuple[int, int], str] = {}
    for version in versions:
        newest.setdefault(_series(version), version)
    return list(newest.values())


def release_at(age: Age, current: str, releases: Sequence[Release]) -> str | None:
    """Return the release that was the newest at some time, if it is older than the current one."""
    if age.day and any(each.day for each in releases):
        known = [each.version for each in releases if each.day and each.day <= age.day]
        # A package that came later, or got its first wheel later, goes back as far as it can.
        version = known[-1] if known else releases[0].version
        if Version(version) < version_of(current):
            return version
        return None

    earlier = last_of_each_series([public(current), *older_than(current, releases)])[1:]
    if not earlier:
        earlier = older_than(current, releases)
    if not earlier:
        return None
    return earlier[min(age.series_back, len(earlier)) - 1]


def releases_at(ages: Sequence[Age], current: str, releases: Sequence[Release]) -> list[str]:
    """Return the older releases of some times. A package with none so recent goes back by releases."""
    found = [release_at(age, current, releases) for age in ages]
    if not any(found):
        found = [release_at(age._replace(day=None), current, releases) for age in ages]
    return list(filter(None, found))


def bisect(name: str, way: Sequence[str], is_bad: Callable[[str], bool]) -> Boundary:
    """Return where a fault ends, in versions of which the first has it and the last does not."""
    bad = 0
    good = len(way) - 1
    while good - bad > 1:
        middle = _next_to_try(way, bad, good)
        if is_bad(way[middle]):
            bad = middle
        else:
            good = middle
    return Boundary(name, last_good=way[good], first_bad=way[bad])


def _next_to_try(way: Sequence[str], bad: int, good: int) -> int:
    """Return a place between the two. Most faults come with a major release, and most others with a minor."""
    for digits in (1, 2):
        steps = [
            place
            for place in range(bad + 1, good + 1)
            if _series(way[place])[:digits] != _series(way[place - 1])[:digits]
        ]
        if steps == [good]:
            return good - 1
        if steps:
            return steps[(len(steps) - 1) // 2]
    return (bad + good) // 2


def first_providing(versions: Sequence[str], provides: Callable[[str], bool]) -> str | None:
    """Return one of the versions that provides something, looking ever further from the first."""
    series = last_of_each_series(versions)
    place = 0
    while place < len(series) - 1:
        if provides(series[place]):
            return series[place]
        place += 1 + place // 3
    if series and provides(series[-1]):
        return series[-1]
    return None
