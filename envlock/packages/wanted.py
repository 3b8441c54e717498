"""What is asked of the resolver, once every place is pinned and so has a name."""

# Some imports are deferred, so that a solve starts its resolver sooner.
# ruff: noqa: PLC0415

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.direct import Direct, is_direct, parse_direct, source_kind, without_credentials
from envlock.model.errors import InputError
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.packages.prebuilt import Listed
from envlock.packages.sources.direct import UNKNOWN_VERSION, Pinned, pin
from envlock.packages.sources.store import Sources
from envlock.packages.targets import InstallTarget


class Wanted(NamedTuple):
    """Every requirement is by name. Those in `direct` are met by one pinned place."""

    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    from_source: tuple[str, ...] = ()
    wheels_only: tuple[str, ...] = ()
    exclude_newer: str | None = None
    direct: Mapping[str, Pinned] = EMPTY
    listed: Listed = EMPTY
    own_project: Mapping[str, str | None] = EMPTY

    def in_image(self, packages: Mapping[str, LockedPackage]) -> dict[str, str | None]:
        """Return the versions of these packages and of the team's own project, which may state none."""
        versions = {name: package.version for name, package in packages.items()}
        return {**versions, **self.own_project}

    @property
    def overridden(self) -> tuple[str, ...]:
        return tuple(sorted(set(map(requirement_name, self.overrides))))

    @property
    def unversioned(self) -> tuple[str, ...]:
        """The sources that do not state their version, and so are taken to meet whatever is required."""
        return tuple(name for name, each in self.direct.items() if each.locked.version == UNKNOWN_VERSION)


class Places:
    """Pins each path and URL that it is given. `target` decides which of them apply."""

    def __init__(self, sources: Sources, kept: Mapping[str, LockedPackage], target: InstallTarget) -> None:
        self.pinned: dict[str, Pinned] = {}
        self._sources = sources
        self._kept = kept
        self._markers = target.markers

    def by_name(self, text: str, extras: Iterable[str] = ()) -> str | None:
        """Return a requirement with a name for its place; None if its marker rules the place out."""
        if not is_direct(text):
            return text
        from packaging.markers import Marker

        direct = parse_direct(text)
        environments = ({**self._markers, "extra": extra} for extra in ("", *extras))
        if direct.marker and not any(map(Marker(direct.marker).evaluate, environments)):
            return None
        requirement = self._pin(direct) + direct.extras
        return f"{requirement} ; {direct.marker}" if direct.marker else requirement

    def _pin(self, direct: Direct) -> str:
        location = without_credentials(direct.location)
        for name, known in self.pinned.items():
            if known.locked.url == location:
                return name

        pinned = pin(direct, self._sources, self._kept)
        name = pinned.stub.name
        if name in self.pinned:
            message = f"{name} is asked for both from {self.pinned[name].locked.url} and from {location}"
            raise InputError(message, "remove one")

        self.pinned[name] = pinned

        extras = direct.extras.strip("[]").split(",")
        inner = (self._inner(text, extras) for text in pinned.stub.requires)
        self.pinned[name] = pinned._replace(stub=pinned.stub._replace(requires=tuple(filter(None, inner))))
        return name

    def _inner(self, text: str, extras: list[str]) -> str | None:
        """Return a requirement that one package has of another.

        A package's own requirement of a place gives way to the file's, and may not name a path.
        """
        if not is_direct(text):
            return text
        direct = parse_direct(text)
        if direct.name and (direct.name in self.pinned or source_kind(direct.location) == "path"):
            return f"{direct.name}{direct.extras} ; {direct.marker}".removesuffix(" ; ")
        return self.by_name(text, extras) if source_kind(direct.location) != "path" else None
