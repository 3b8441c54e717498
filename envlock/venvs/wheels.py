"""Fetch the wheels that uv is to install, as a build does: with envlock's logins, cache and hashes."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.packages import LockedPackage
from envlock.packages.sources.store import Sources
from envlock.system.parallel import in_parallel


class Fetched(NamedTuple):
    """Wheels and their paths on this disk, both by package."""

    wheels: Mapping[str, LockedPackage]
    paths: Mapping[str, str]


def fetch_wheels(wheels: Mapping[str, LockedPackage], sources: Sources) -> Fetched:
    def fetch(name: str) -> str:
        return str(sources.wheel(name, wheels[name]).absolute())

    return Fetched(wheels, in_parallel(fetch, sorted(wheels)))
