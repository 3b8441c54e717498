"""Pinning the packages that come from a path, a URL or git, and whatever of that kind they require."""

import re
from collections.abc import Mapping
from email.parser import Parser
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from envlock.binaries.archives import Wheel, open_wheel
from envlock.model.direct import Direct, file_name_in, git_source, source_kind
from envlock.model.errors import InputError, Refusal
from envlock.model.extensions import Extension
from envlock.model.packages import DIRECT, LockedPackage, canonical_name
from envlock.model.requirement import without_stray_wildcards
from envlock.model.secrets import without_credentials
from envlock.packages.index.pages import IndexFile
from envlock.packages.resolvers.resolution import Stub
from envlock.packages.sources.git import commit_of
from envlock.packages.sources.store import SourceFacts, Sources, changed
from envlock.system.downloads import hash_file

# The version of a source that takes its own from git's history, or works it out while it is built.
UNKNOWN_VERSION = "0+unknown"


class Pinned(NamedTuple):
    """`stub` is what the resolver is shown of it. It has either a `wheel` on this disk or a `source`."""

    locked: LockedPackage
    stub: Stub
    wheel: Path | None = None
    source: SourceFacts | None = None


def pin(direct: Direct, sources: Sources, kept: Mapping[str, LockedPackage]) -> Pinned:
    """Pin a place as it is now. A URL or a repository stays at its entry in `kept`, if it has one."""
    location = without_credentials(direct.location)
    stays = source_kind(location) != "path"
    earlier = next((each for each in kept.values() if stays and _place_of(each) == location), None)
    if file_name_in(location).endswith(".whl"):
        pinned = _pin_wheel(location, sources, earlier)
    else:
        pinned = _pin_source(location, direct.name, sources, earlier)

    if direct.name not in (None, pinned.stub.name):
        message = f"{location} holds {pinned.stub.name}, and not {direct.name}"
        raise InputError(message, f'write "{pinned.stub.name} @ {location}"')
    return pinned


def _place_of(package: LockedPackage) -> str:
    """Return a locked package's URL. Older locks have it with its whole query."""
    return without_credentials(package.url or "")


def _pin_wheel(location: str, sources: Sources, earlier: LockedPackage | None) -> Pinned:
    file = IndexFile(file_name_in(location), location)
    if not file.version:
        raise InputError(f"{file.name} is not the name of a wheel", "keep the name that it was built with")
    name = canonical_name(file.name.partition("-")[0])
    if earlier and earlier.sha256:
        path = sources.wheel(name, earlier._replace(url=location))
    elif source_kind(location) == "url":
        path = sources.download(name, location, None)
    else:
        path = sources.folder / location

    with open_wheel(path) as wheel:
        stub = stub_of_wheel(name, file.version, wheel)
    locked = LockedPackage(
        version=file.version,
        index=DIRECT,
        file=file.name,
        sha256=hash_file(path),
        size=path.stat().st_size,
        url=location,
    )
    return Pinned(locked, stub, wheel=path)


def _pin_source(location: str, name: str | None, sources: Sources, earlier: LockedPackage | None) -> Pinned:
    commit = earlier.commit if earlier else None
    if source_kind(location) == "git" and not commit:
        commit = commit_of(git_source(sources.with_credentials(location)))
    expected = earlier.sha256 if earlier else ""
    facts = sources.read(Extension(name=name or "", source=location, sha256=expected, commit=commit))

    name = facts.metadata.name or name or canonical_name(_last_word(location, sources))
    if not re.fullmatch(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?", name):
        raise InputError(f"{name!r}, from {location}, is not a package's name", "name it in pyproject.toml")
    if expected not in ("", facts.sha256):
        raise Refusal(changed(name, location))

    version = facts.metadata.version or _version_in(location) or UNKNOWN_VERSION
    locked = LockedPackage(
        version=version, index=DIRECT, file=name, sha256=facts.sha256, url=location, commit=commit
    )
    return Pinned(locked, stub_of(name, version, facts), source=facts)


def stub_of_wheel(name: str, version: str, wheel: Wheel) -> Stub:
    headers = Parser().parsestr(wheel.metadata(), headersonly=True)
    python = headers["Requires-Python"]
    return Stub(
        name=name,
        version=version,
        requires=tuple(map(without_stray_wildcards, headers.get_all("Requires-Dist", ()))),
        extras=tuple(headers.get_all("Provides-Extra", ())),
        requires_python=python and without_stray_wildcards(python),
    )


def stub_of(name: str, version: str, facts: SourceFacts) -> Stub:
    metadata = facts.metadata
    return Stub(
        name=name,
        version=version,
        requires=metadata.requires,
        extras=metadata.extras,
        requires_python=metadata.requires_python,
    )


def _version_in(location: str) -> str | None:
    """Return the version that a git revision's name stands for.

    A tag such as v1.2.0 is the version that setuptools-scm and its like would find.
    """
    ref = git_source(location).ref if source_kind(location) == "git" else None
    try:
        return str(Version(ref)) if ref and "." in ref else None
    except InvalidVersion:
        return None


def _last_word(location: str, sources: Sources) -> str:
    if source_kind(location) == "git":
        url, _, folder = git_source(location)
        return Path(folder or url).name.removesuffix(".git")
    return (sources.folder / location).resolve().name
