"""What the search works with: limits, sets of packages, outcomes, and the lab that gives them."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, Protocol

from envlock.explain.breakage import Breakage
from envlock.model.codec import EMPTY, Key

_LONGEST_SUMMARY = 120


class Limit(NamedTuple):
    """One item for a list in the file, with the reason that is written beside it."""

    requirement: str
    package: str
    key: Literal["python.constraints", "python.packages", "image.apt"] = "python.constraints"
    reason: str = ""
    last_good: Annotated[str | None, Key("The release nearest to the lock's that lacks the fault.")] = None
    first_bad: Annotated[str | None, Key("The release next to it, which has the fault.")] = None


class Release(NamedTuple):
    """`day` is when it was uploaded, where the index says."""

    version: str
    day: str | None = None


class PackageSet(NamedTuple):
    """The version of each Python package, and the apt packages that the repair has added."""

    versions: Mapping[str, str]
    apt: tuple[str, ...] = ()

    @property
    def identity(self) -> frozenset[object]:
        return frozenset((*self.versions.items(), *self.apt))

    def moved_in(self, other: "PackageSet") -> list[str]:
        """Return the packages that both sets have, at different versions."""
        return [
            name for name, version in self.versions.items() if other.versions.get(name, version) != version
        ]


class NoSet(NamedTuple):
    """No set meets the limits, the file and the pools."""

    reason: str


class CannotInstall(Exception):
    """A set resolves, but one of its wheels is faulty, or one of its sdists cannot be built."""


class Outcome(NamedTuple):
    """How the command ended.

    `modules` names the package of each module that was installed. `stage` counts the checks that were begun,
    where the command is a series of them. `is_exact` is false if a real image of the set would hold something
    that the trial lacked, such as a package that has to be compiled.
    """

    code: int
    breakage: Breakage = Breakage("other")
    last_line: str = ""
    modules: Mapping[str, str] = EMPTY
    stage: int = 0
    is_exact: bool = True

    @property
    def passed(self) -> bool:
        return self.code == 0

    @property
    def error(self) -> str:
        """What went wrong, in one line."""
        if self.breakage.traceback:
            return str(self.breakage.traceback)
        return f"exit status {self.code}: {self.last_line}".removesuffix(": ")

    @property
    def summary(self) -> str:
        """The error, short and plain enough for a line of progress or a comment in the file."""
        text = re.sub(r" \((?:/.*|unknown location)\).*|\. Did you mean.*", "", self.error)
        text = "".join(char if char.isprintable() else " " for char in text)
        if len(text) > _LONGEST_SUMMARY:
            return f"{text[: _LONGEST_SUMMARY - 3]}..."
        return text

    def owner_of(self, module: str | None) -> str | None:
        """Return the package that holds a module, or the nearest module above it."""
        while module:
            if module in self.modules:
                return self.modules[module]
            module = module.rpartition(".")[0]
        return None


class Lab(Protocol):
    """All that the search can ask of the world. Only `run` is costly."""

    @property
    def pins(self) -> Sequence[str]:
        """The team's requirements that limit a version."""

    @property
    def code_day(self) -> str | None:
        """The day on which the team's code was last committed."""

    def resolve(
        self, limits: Sequence[Limit], *, prefer: Mapping[str, str] = EMPTY, unpinned: bool = False
    ) -> PackageSet | NoSet:
        """Return the set nearest to the lock that meets the limits.

        The versions in `prefer` are taken where they fit. With `unpinned`, the team's `pins` do not hold.
        """

    def run(self, packages: PackageSet, *, exactly: bool = False) -> Outcome:
        """Run the command on a set, or raise `CannotInstall`. With `exactly`, its image is built first."""

    def releases(self, name: str) -> Sequence[Release]:
        """Return the releases of a package that can be tried, oldest first."""

    def provides(self, name: str, version: str, module: str, attribute: str | None) -> bool:
        """Say whether a release's files hold a module, and define a name in it. Nothing is run."""

    def modules_used(self, name: str, version: str, module: str, line: int) -> Sequence[str]:
        """Return the modules whose imported names a line of a release uses. Nothing is run."""

    def known_addition(self, breakage: Breakage) -> Limit | None:
        """Return the package that the catalog names for a missing module, library or program."""
