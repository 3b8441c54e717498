"""Finding one limit that takes the command past the failure that it has now."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.repair.attempts import Attempt, Attempts, progress_of
from envlock.repair.lab import Limit, NoSet
from envlock.repair.releases import (
    Age,
    Boundary,
    bisect,
    first_providing,
    moved_to,
    older_than,
    public,
    release_at,
    releases_at,
    version_of,
    way_to,
)
from envlock.repair.suspects import (
    ages_to_try,
    former_holder,
    is_likely_own,
    named_package,
    packages_in_failing_line,
    packages_in_traceback,
    suspects,
)
from envlock.rules.packages.known import COMPANIONS

TORCH_FAMILY = ("torch", *COMPANIONS)


class Step(NamedTuple):
    """A limit that ends a failure. Unless `is_sure`, the new failure may only hide the old one."""

    limit: Limit
    is_sure: bool = True


class StepFinder:
    """Looks for a step from one failed attempt. With `unpinned`, it may go beyond the team's own limits.

    `obstacles` collects the limits that the evidence asks for and that cannot be had, each with the reason.
    """

    def __init__(self, attempts: Attempts, failed: Attempt, *, unpinned: bool = False) -> None:
        self.obstacles: list[tuple[Limit, str]] = []
        self._attempts = attempts
        self._lab = attempts.lab
        self._failed = failed
        self._versions = failed.packages.versions
        self._breakage = failed.outcome.breakage
        self._unpinned = unpinned
        self._may_move_torch = False

    def find(self) -> Step | None:
        """Return the first step that is sure, or else the first of the others."""
        doubtful = None
        for step in self._steps():
            if step and step.is_sure:
                return step
            doubtful = doubtful or step
            if doubtful and self._may_move_torch:
                break
        return doubtful

    def find_since(self, good: Mapping[str, str]) -> Step | None:
        """Return a step towards a set on which the command is said to have passed."""
        self._may_move_torch = True
        torch = []
        if "torch" in good and "torch" in self._versions:
            torch = [Limit(f"torch=={public(good['torch'])}", "torch")]
        earlier = self._try(torch, prefer=good)
        if not self._is_past(earlier):
            return None
        assert isinstance(earlier, Attempt)
        return self._from_set(earlier)

    def _steps(self) -> Iterator[Step | None]:
        """Yield what each way of searching finds, the cheapest way first."""
        yield self._from_catalog()

        named = named_package(self._failed) or former_holder(self._failed, self._lab)
        innermost = next(iter(packages_in_traceback(self._failed)), None)
        if named:
            self._may_move_torch = named in TORCH_FAMILY
            yield from self._from_package(named)
            self._may_move_torch = False
        for name in dict.fromkeys(filter(None, (named, innermost))):
            yield self._from_newest(name)

        ages = ages_to_try(self._failed, self._lab)
        for name in packages_in_failing_line(self._failed, self._lab):
            if name not in (named, *TORCH_FAMILY):
                yield self._from_probes(name, ages)

        # Each torch is gigabytes to download, so few are tried: its frames are in many a bug of the team's.
        few_ages = [ages[0], ages[-2]]
        if innermost and innermost in TORCH_FAMILY and not named:
            self._may_move_torch = True
            yield self._from_probes(innermost, few_ages)
            self._may_move_torch = False

        if is_likely_own(self._failed):
            yield self._from_the_past(few_ages)
            return
        yield self._from_the_past(ages)

        if "torch" in self._versions and not named and innermost not in TORCH_FAMILY:
            self._may_move_torch = True
            yield None  # a doubtful step is better than another torch
            yield self._from_the_past(few_ages)

    # Trying limits

    def _try(self, more: Sequence[Limit], prefer: Mapping[str, str] = EMPTY) -> Attempt | NoSet:
        keep_torch = None if self._may_move_torch else self._versions.get("torch")
        limits = [*self._failed.limits, *more]
        return self._attempts.attempt(limits, prefer=prefer, unpinned=self._unpinned, keep_torch=keep_torch)

    def _move(self, name: str, version: str) -> Limit:
        return moved_to(name, self._versions[name], version)

    def _is_past(self, tried: Attempt | NoSet) -> bool:
        """Say whether an attempt may have got past the failure."""
        return isinstance(tried, Attempt) and progress_of(tried, self._failed) not in ("same", "earlier")

    def _is_surely_past(self, tried: Attempt | NoSet) -> bool:
        return isinstance(tried, Attempt) and progress_of(tried, self._failed) in ("passed", "further")

    def _is_same(self, tried: Attempt | NoSet) -> bool:
        return isinstance(tried, Attempt) and progress_of(tried, self._failed) == "same"

    # One package is named

    def _from_catalog(self) -> Step | None:
        """Add what the catalog names for a missing module, library or program."""
        limit = self._lab.known_addition(self._breakage)
        if limit is None or named_package(self._failed):
            return None
        return self._adding(limit)

    def _adding(self, limit: Limit) -> Step | None:
        present = self._failed.packages.apt if limit.key == "image.apt" else self._versions
        if limit.package in present:
            return None
        packages = self._lab.resolve([*self._failed.limits, limit], unpinned=self._unpinned)
        if isinstance(packages, NoSet):
            self.obstacles.append((limit, packages.reason))
            return None
        return Step(limit)

    def _from_package(self, name: str) -> Iterator[Step | None]:
        """Look among the releases of one package: first in their files, and then by trials."""
        known_obstacles = len(self.obstacles)
        yield self._from_files(name)
        if len(self.obstacles) == known_obstacles:
            yield self._from_probes(name, ages_to_try(self._failed, self._lab))

    def _from_probes(self, name: str, ages: Sequence[Age]) -> Step | None:
        """Try a package's releases of some earlier times, and bisect from the first that helps."""
        current = self._versions[name]
        releases = self._lab.releases(name)
        versions = releases_at(ages, current, releases)
        if self._breakage.kind == "numpy":
            # NumPy breaks its callers with a major release.
            major = version_of(current).major
            versions = [each for each in older_than(current, releases) if version_of(each).major < major][:1]

        for version in dict.fromkeys(versions):
            # A release that is too old to resolve or to start says nothing of those after it.
            if not self._is_same(self._try([self._move(name, version)])):
                return self._between(name, version)
        return None

    def _from_newest(self, name: str) -> Step | None:
        """Try a package's newest release, where the lock has an older one."""
        newest = self._newer_release(name)
        if newest and self._is_past(self._try([self._move(name, newest)])):
            return self._between(name, newest)
        return None

    def _newer_release(self, name: str) -> str | None:
        releases = self._lab.releases(name)
        if releases and version_of(releases[-1].version) > version_of(self._versions[name]):
            return releases[-1].version
        return None

    def _from_files(self, name: str) -> Step | None:
        """Find the release that dropped a module or a name by reading wheels, which takes no trial."""
        boundary = self._boundary_in_files(name)
        if boundary is None:
            return None
        limit = boundary.limit(self._failed.outcome.summary)
        tried = self._try([limit])
        if isinstance(tried, NoSet):
            self.obstacles.append((limit, tried.reason))
            return None
        if self._is_same(tried):
            return None

        # A name that left a file may still arrive there in another way. Another torch costs too much to ask.
        is_certain = self._breakage.kind == "missing-module" or name in TORCH_FAMILY
        if is_certain or self._is_same(self._try([self._move(name, boundary.first_bad)])):
            return Step(limit)
        return self._between(name, boundary.first_bad)

    def _boundary_in_files(self, name: str) -> Boundary | None:
        module = self._breakage.module
        if not module or self._breakage.kind not in ("missing-name", "missing-module"):
            return None

        def provides(version: str) -> bool:
            return self._lab.provides(name, version, module, self._breakage.name)

        current = self._versions[name]
        releases = self._lab.releases(name)
        if not releases or provides(public(current)):
            return None
        good = self._newer_release(name)
        if not (good and provides(good)):
            good = first_providing(older_than(current, releases), provides)
        if good is None:
            return None
        return bisect(name, way_to(good, current, releases), lambda version: not provides(version))

    def _between(self, name: str, good: str, helpers: Sequence[Limit] = ()) -> Step | None:
        """Bisect a package's releases by trials. `helpers` are limits that keep other causes away."""

        def with_version(version: str) -> Attempt | NoSet:
            if version == public(self._versions[name]):
                return self._try(helpers)
            return self._try([*helpers, self._move(name, version)])

        # The helpers may have changed the failure, and this package is then the cause of the new one.
        failing = self._try(helpers)
        if isinstance(failing, NoSet) or failing.outcome.passed:
            return None

        def is_bad(version: str) -> bool:
            tried = with_version(version)
            return isinstance(tried, Attempt) and progress_of(tried, failing) == "same"

        boundary = bisect(name, way_to(good, self._versions[name], self._lab.releases(name)), is_bad)
        best = with_version(boundary.last_good)
        if not self._is_past(best):
            return None
        return Step(boundary.limit(failing.outcome.summary), self._is_surely_past(best))

    # Any package may be the cause

    def _from_the_past(self, ages: Sequence[Age]) -> Step | None:
        """Find an earlier set that gets past the failure, and then the package that matters in it."""
        doubtful = None
        for age in ages:
            earlier = self._as_of(age)
            if isinstance(earlier, NoSet):
                continue
            if step := self._from_holder(earlier):
                return step
            if self._is_surely_past(earlier):
                return self._from_set(earlier)
            if doubtful is None and self._is_past(earlier):
                doubtful = earlier
        return doubtful and self._from_set(doubtful)

    def _as_of(self, age: Age) -> Attempt | NoSet:
        older = {}
        for name, current in self._versions.items():
            if version := release_at(age, current, self._lab.releases(name)):
                older[name] = version

        torch = []
        if self._may_move_torch and "torch" in older:
            torch = [self._move("torch", older["torch"])]
        return self._try(torch, prefer={name: older[name] for name in older if name not in TORCH_FAMILY})

    def _from_holder(self, earlier: Attempt) -> Step | None:
        """Bring back a module that no package has now, from the package that held it in an earlier set."""
        module = self._breakage.module
        if self._breakage.kind != "missing-module" or self._failed.outcome.owner_of(module):
            return None
        holder = earlier.outcome.owner_of(module)
        if holder is None:
            return None
        if holder in self._versions:
            return self._from_files(holder)
        if holder in earlier.packages.versions and self._is_past(earlier):
            reason = f"it holds {module}, and came with other packages until they stopped requiring it"
            return self._adding(Limit(holder, holder, "python.packages", reason))
        return None

    def _from_set(self, good: Attempt) -> Step | None:
        """Find the package that matters, among those that differ in a set that gets past the failure."""
        if step := self._from_holder(good):
            return step

        likely = suspects(self._failed)
        moved = [name for name in self._failed.packages.moved_in(good.packages) if self._lab.releases(name)]
        moved.sort(key=lambda name: (name not in likely, name in TORCH_FAMILY))
        moves = [self._move(name, good.packages.versions[name]) for name in moved]

        # If the set passes, only what gets as surely past counts, or any new failure would be blamed.
        is_cured = self._is_surely_past if self._is_surely_past(good) else self._is_past
        found = _culprit(moves, lambda some: is_cured(self._try(some)), likely_first=moved[:1] == likely[:1])
        if found is None:
            return None

        helpers, culprit = found
        if self._is_past(self._try([culprit])):
            helpers = []
        culprit = self._dragged_instead(culprit, helpers, good) or culprit
        return self._between(culprit.package, good.packages.versions[culprit.package], helpers)

    def _dragged_instead(self, culprit: Limit, helpers: Sequence[Limit], good: Attempt) -> Limit | None:
        """Return the real cause, if a limit helps only because it drags another package along."""
        before = self._try(helpers)
        after = self._try([*helpers, culprit])
        if isinstance(before, NoSet) or isinstance(after, NoSet):
            return None

        for name in before.packages.moved_in(after.packages):
            if name == culprit.package or name not in good.packages.versions or not self._lab.releases(name):
                continue
            other = self._move(name, good.packages.versions[name])
            limits = [*self._failed.limits, *helpers, other]
            packages = self._lab.resolve(limits, unpinned=self._unpinned)
            if isinstance(packages, NoSet) or culprit.package in before.packages.moved_in(packages):
                continue
            if self._is_past(self._try([*helpers, other])):
                return self._dragged_instead(other, helpers, good) or other
        return None


def _culprit(
    moves: Sequence[Limit], cures: Callable[[Sequence[Limit]], bool], *, likely_first: bool
) -> tuple[Sequence[Limit], Limit] | None:
    """Find the shortest run of moves that cures, and return all but its last move, and then that one."""
    if not moves:
        return None
    if likely_first and cures(moves[:1]):
        return [], moves[0]

    too_few = 0
    enough = len(moves)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if cures(moves[:middle]):
            enough = middle
        else:
            too_few = middle
    return moves[: enough - 1], moves[enough - 1]
