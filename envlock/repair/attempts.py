"""Running the command on sets of packages, and comparing how it failed."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from envlock.model.codec import EMPTY
from envlock.repair.lab import CannotInstall, Lab, Limit, NoSet, Outcome, PackageSet

# `changed` is another failure, of which it is not known whether it comes before or after the first.
Progress = Literal["passed", "further", "changed", "earlier", "same"]

# Paths, addresses and numbers differ between two runs that fail in the same way.
_VOLATILE = re.compile(r"\(?/[^\s'\")]+\)?|\(unknown location\)|0x[0-9a-f]+|\d+|\.? Did you mean.*")


class Attempt(NamedTuple):
    """Some limits, the set that they give, and how the command ended on it."""

    limits: tuple[Limit, ...]
    packages: PackageSet
    outcome: Outcome


class Attempts:
    """Makes attempts in a lab, and runs each distinct set only once."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._outcomes: dict[frozenset[object], Outcome] = {}

    def attempt(
        self,
        limits: Sequence[Limit],
        *,
        prefer: Mapping[str, str] = EMPTY,
        unpinned: bool = False,
        keep_torch: str | None = None,
    ) -> Attempt | NoSet:
        """Resolve and run. A set is refused if its torch is not the version in `keep_torch`."""
        packages = self.lab.resolve(limits, prefer=prefer, unpinned=unpinned)
        if isinstance(packages, NoSet):
            return packages
        if keep_torch and packages.versions.get("torch") != keep_torch:
            return NoSet("it would move torch")

        if packages.identity not in self._outcomes:
            try:
                self._outcomes[packages.identity] = self.lab.run(packages)
            except CannotInstall as problem:
                return NoSet(str(problem))
        return Attempt(tuple(limits), packages, self._outcomes[packages.identity])

    def repeat(self, attempt: Attempt, *, exactly: bool = False) -> Attempt:
        """Run an attempt's set again."""
        outcome = self.lab.run(attempt.packages, exactly=exactly)
        if exactly:
            # Trials start from the new image now, so what they gave before no longer holds.
            self._outcomes = {attempt.packages.identity: outcome}
        return attempt._replace(outcome=outcome)


def progress_of(after: Attempt, before: Attempt) -> Progress:
    """Say how far the command got in one attempt, compared with an attempt in which it failed."""
    new = after.outcome
    old = before.outcome
    if new.passed:
        return "passed"
    if _signature(new) == _signature(old):
        return "same"
    if new.stage != old.stage:
        return _by_position(new.stage, old.stage)
    if not (new.breakage.traceback and old.breakage.traceback):
        return "changed"

    # Where the two stacks part, the lines tell which came first, unless that file has changed.
    moved = before.packages.moved_in(after.packages)
    for ours, theirs in zip(new.breakage.traceback.frames, old.breakage.traceback.frames, strict=False):
        if ours == theirs:
            continue
        is_same_code = (ours.file, ours.function) == (theirs.file, theirs.function)
        if is_same_code and old.owner_of(theirs.module) not in moved:
            return _by_position(ours.line, theirs.line)
        break
    return "changed"


def _by_position(new: int, old: int) -> Progress:
    if new > old:
        return "further"
    return "earlier"


def _signature(outcome: Outcome) -> tuple[object, ...]:
    """Return what two runs share if they fail for the same reason."""
    breakage = outcome.breakage
    if breakage.module or breakage.name:
        if breakage.kind in ("numpy", "protobuf"):
            return (breakage.kind,)
        return breakage.kind, breakage.module, breakage.name
    if breakage.traceback:
        return (_VOLATILE.sub("", str(breakage.traceback)).strip(),)
    return outcome.code, breakage.kind
