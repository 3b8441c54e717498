"""The search for the fewest limits under which a command passes. It only asks a `Lab`, and is pure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from envlock.model.packages import admits
from envlock.repair.attempts import Attempt, Attempts, progress_of
from envlock.repair.lab import Lab, Limit, NoSet, Outcome
from envlock.repair.steps import Step, StepFinder
from envlock.repair.suspects import is_likely_own, is_surely_own, may_be_chance

MOST_LIMITS = 12
_MOST_DOUBTFUL_STEPS = 3
_CONFIRMATIONS = 2


class Cure(NamedTuple):
    """The command passes under these limits. There are none if it passed to begin with."""

    limits: tuple[Limit, ...]


class Pinned(NamedTuple):
    """A limit that ends a failure, and the team's requirements that rule it out."""

    limit: Limit
    pins: tuple[str, ...]


class NoCure(NamedTuple):
    """`outcome` is the failure that is left under `limits`, each of which ended an earlier one.

    `obstacles` are limits that might have helped, each with the reason why it cannot be had.
    """

    outcome: Outcome
    limits: tuple[Limit, ...] = ()
    is_own: bool = False
    pinned: Pinned | None = None
    obstacles: Sequence[tuple[Limit, str]] = ()


class Flaky(NamedTuple):
    """The command passed and failed on the same packages. `outcome` is the failure."""

    outcome: Outcome


def search(lab: Lab, since: Mapping[str, str] | None = None) -> Cure | NoCure | Flaky:
    """Add one limit for each failure until the command passes, and then drop those that are not needed.

    `since` holds the versions of a set on which the command used to pass. Only their changes are searched.
    """
    attempts = Attempts(lab)
    start = attempts.attempt(())
    assert isinstance(start, Attempt), "the lock itself is a set"
    if start.outcome.passed:
        return Cure(())

    if may_be_chance(start) and attempts.repeat(start).outcome.passed:
        return Flaky(start.outcome)

    cured = _add_limits(attempts, start, since)
    if isinstance(cured, NoCure):
        return cured
    cured = _drop_needless(attempts, cured)

    # A command that fails at random seems to be cured by whatever was tried when it passed.
    if may_be_chance(start):
        for _ in range(_CONFIRMATIONS):
            if attempts.repeat(start).outcome.passed or not attempts.repeat(cured).outcome.passed:
                return Flaky(start.outcome)
    return Cure(cured.limits)


def _add_limits(attempts: Attempts, start: Attempt, since: Mapping[str, str] | None) -> Attempt | NoCure:
    """Return an attempt that passes, or why there is none."""
    current = start
    # A doubtful step may only hide a failure. If it leads nowhere, the failure before it is reported.
    furthest = start
    obstacles: list[tuple[Limit, str]] = []
    doubtful_steps = 0

    while not current.outcome.passed:
        if is_surely_own(current) or len(current.limits) >= MOST_LIMITS:
            break
        finder = StepFinder(attempts, current)
        step = _find(finder, since)
        if current is furthest:
            obstacles = finder.obstacles
        if step is None:
            break

        doubtful_steps += not step.is_sure
        following = _take(attempts, current, step)
        if following is None or doubtful_steps > _MOST_DOUBTFUL_STEPS:
            break
        if (step.is_sure and current is furthest) or progress_of(following, furthest) == "further":
            furthest = following
            obstacles = []
        current = following
    else:
        return current

    # A command that reaches for its data or the network has got past the failures before that.
    if is_surely_own(current) and progress_of(current, furthest) != "earlier":
        return NoCure(current.outcome, current.limits, is_own=True)
    return _explained(
        NoCure(furthest.outcome, furthest.limits, obstacles=obstacles), furthest, attempts, since
    )


def _take(attempts: Attempts, current: Attempt, step: Step) -> Attempt | None:
    """Return the attempt with one more limit, or None if that gives no other set."""
    following = attempts.attempt([*current.limits, step.limit])
    if isinstance(following, NoSet) or following.packages == current.packages:
        return None
    if following.outcome.passed or following.outcome.is_exact:
        return following
    return attempts.repeat(following, exactly=True)


def _find(finder: StepFinder, since: Mapping[str, str] | None) -> Step | None:
    if since is None:
        return finder.find()
    return finder.find_since(since)


def _explained(stuck: NoCure, failed: Attempt, attempts: Attempts, since: Mapping[str, str] | None) -> NoCure:
    """Return a failure with the pins that keep its cure out, if lifting them in a trial shows one."""
    lab = attempts.lab
    if since is None and is_likely_own(failed) and not stuck.obstacles:
        return stuck._replace(is_own=True)
    if not lab.pins:
        return stuck

    step = _find(StepFinder(attempts, failed, unpinned=True), since)
    if step is None:
        return stuck
    packages = lab.resolve([*stuck.limits, step.limit], unpinned=True)
    if isinstance(packages, NoSet):
        return stuck
    broken = tuple(pin for pin in lab.pins if not _holds(pin, packages.versions))
    if not (broken and step.is_sure):
        return stuck
    return stuck._replace(pinned=Pinned(step.limit, broken))


def _holds(pin: str, versions: Mapping[str, str]) -> bool:
    requirement = Requirement(pin)
    return requirement.name not in versions or admits(str(requirement.specifier), versions[requirement.name])


def _drop_needless(attempts: Attempts, cured: Attempt) -> Attempt:
    """Drop each limit that a later one has made needless."""
    # The last limit is known to be needed. An apt package is in the image by now, and no trial can lack it.
    for limit in cured.limits[:-1]:
        if limit.key == "image.apt":
            continue
        without = attempts.attempt([each for each in cured.limits if each != limit])
        if isinstance(without, Attempt) and without.outcome.passed:
            cured = without
    return cured
