"""Pin the requirements that name a path, a URL or a repository, so that the resolver sees only names."""

from collections.abc import Iterable, Mapping

from packaging.markers import Marker

from envlock.model.direct import Direct, is_direct, parse_direct, source_kind
from envlock.model.errors import InputError
from envlock.model.packages import LockedPackage
from envlock.model.secrets import without_credentials
from envlock.packages.sources.direct import Pinned, pin
from envlock.packages.sources.store import Sources
from envlock.packages.targets import InstallTarget


class DirectRequirements:
    """Collects in `pinned`, by name, each direct requirement whose marker holds for `target`."""

    def __init__(self, sources: Sources, kept: Mapping[str, LockedPackage], target: InstallTarget) -> None:
        self.pinned: dict[str, Pinned] = {}
        self._sources = sources
        self._kept = kept
        self._target = target

    def by_name(self, requirement: str, extras: Iterable[str] = ()) -> str | None:
        """Return a requirement with the package's name in place of its location.

        Return None if its marker rules it out. `extras` are those of the package that requires it.
        """
        if not is_direct(requirement):
            return requirement

        direct = parse_direct(requirement)
        if direct.marker and not self._holds(Marker(direct.marker), extras):
            return None
        return _requirement_for(self._pin(direct), direct)

    def _holds(self, marker: Marker, extras: Iterable[str]) -> bool:
        return any(marker.evaluate({**self._target.markers, "extra": extra}) for extra in ("", *extras))

    def _pin(self, direct: Direct) -> str:
        """Pin a location, and those that its package requires. Return the package's name."""
        location = without_credentials(direct.location)
        for name, known in self.pinned.items():
            if known.locked.url == location:
                return name

        pinned = pin(direct, self._sources, self._kept)
        name = pinned.stub.name
        if name in self.pinned:
            message = f"{name} is asked for both from {self.pinned[name].locked.url} and from {location}"
            raise InputError(message, "remove one")

        # It is recorded before its requirements are read, in case one of them leads back to it.
        self.pinned[name] = pinned

        extras = direct.extras.strip("[]").split(",")
        requires = [self._dependency_by_name(text, extras) for text in pinned.stub.requires]
        stub = pinned.stub._replace(requires=tuple(filter(None, requires)))
        self.pinned[name] = pinned._replace(stub=stub)
        return name

    def _dependency_by_name(self, requirement: str, extras: list[str]) -> str | None:
        """Do as `by_name` does, for what a pinned package requires."""
        if not is_direct(requirement):
            return requirement

        direct = parse_direct(requirement)
        is_path = source_kind(direct.location) == "path"
        if direct.name and (is_path or direct.name in self.pinned):
            # The file's own location comes first, and a package may not reach into this machine's disk.
            return _requirement_for(direct.name, direct)
        if is_path:
            return None
        return self.by_name(requirement, extras)


def _requirement_for(name: str, direct: Direct) -> str:
    if direct.marker:
        return f"{name}{direct.extras} ; {direct.marker}"
    return f"{name}{direct.extras}"
