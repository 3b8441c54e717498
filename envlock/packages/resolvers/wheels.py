"""From requirements to one hashed wheel a package, for any target."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.errors import InputError, suggest
from envlock.model.packages import LockedPackage
from envlock.packages.index.client import Indexes, changed_hash
from envlock.packages.index.pages import IndexFile
from envlock.packages.resolvers.pip_tools import resolve_with_pip_tools
from envlock.packages.resolvers.resolution import Request, Resolution, Resolved, Unresolvable
from envlock.packages.resolvers.uv import resolve_with_uv
from envlock.packages.targets import Target

RESOLVERS = ("uv", "pip-tools")


class Chosen(NamedTuple):
    """A wheel as the lock names it, and where it was found."""

    locked: LockedPackage
    file: IndexFile


def resolve(
    requirements: tuple[str, ...],
    target: Target,
    indexes: Indexes,
    *,
    constraints: tuple[str, ...] = (),
    previous: Mapping[str, LockedPackage] = EMPTY,
    excluded: tuple[str, ...] = (),
) -> dict[str, LockedPackage]:
    """The wheels for some requirements, or `Refusal`. What is in `previous` stays where it still fits."""
    preferences = {name: package.version for name, package in previous.items()}
    request = Request(requirements, target, constraints, preferences, excluded=excluded)
    chosen = choose_wheels(run(request, indexes), target, indexes, previous)
    return {name: wheel.locked for name, wheel in chosen.items()}


def run(request: Request, indexes: Indexes, resolver: str = "uv") -> Resolution:
    if resolver not in RESOLVERS:
        raise InputError(f"{resolver!r} is not a resolver", suggest(resolver, RESOLVERS))
    if not request.requirements:
        return Resolution({})
    if resolver == "pip-tools":
        return resolve_with_pip_tools(request, indexes)
    return resolve_with_uv(request, indexes)


def choose_wheels(
    resolution: Resolution, target: Target, indexes: Indexes, previous: Mapping[str, LockedPackage]
) -> dict[str, Chosen]:
    return {
        name: _choose(name, release, target, indexes, previous.get(name))
        for name, release in sorted(resolution.packages.items())
    }


def _choose(
    name: str, release: Resolved, target: Target, indexes: Indexes, old: LockedPackage | None
) -> Chosen:
    kept = [file for file in release.files if old and file.name == old.file]
    file = target.best(kept) or target.best(release.files)
    if file is None:
        raise Unresolvable(f"{name} {release.version} has no wheel for {target}")
    sha256 = indexes.sha256_of(file)
    locked = LockedPackage(release.version, release.index, file.name, sha256, file.size, via=release.via)
    if old and old.file == file.name:
        if old.sha256 != sha256:
            raise changed_hash(name, old, sha256)
        # A mirror may not give sizes, and a wheelhouse does not know where its wheels came from.
        locked = locked._replace(
            size=old.size, index=old.index if indexes.wheelhouse is not None else locked.index
        )
    return Chosen(locked, file._replace(sha256=sha256))
