"""What a resolver is asked, and what it answers."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.errors import Refusal
from envlock.model.findings import error
from envlock.model.packages import canonical_name
from envlock.packages.index.pages import IndexFile
from envlock.packages.targets import InstallTarget


class Stub(NamedTuple):
    """All that a resolver needs to know of one release."""

    name: str
    version: str
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requires_python: str | None = None


class Request(NamedTuple):
    """`preferences` are versions to keep where they fit; `excluded` names are left out with all they need.

    A package in `pages` comes from those files and from nowhere else; they are on PyTorch's index unless
    they name their `home`. A package in `stubs` is that release, and has no file.
    """

    requirements: tuple[str, ...]
    target: InstallTarget
    constraints: tuple[str, ...] = ()
    preferences: Mapping[str, str] = EMPTY
    pages: Mapping[str, Sequence[IndexFile]] = EMPTY
    excluded: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    stubs: tuple[Stub, ...] = ()
    exclude_newer: str | None = None
    from_source: tuple[str, ...] = ()
    wheels_only: tuple[str, ...] = ()
    uv_options: tuple[str, ...] = ()
    hashes: Mapping[str, Collection[str]] = EMPTY


class Resolved(NamedTuple):
    """One release. `files` are those of its files that the resolver saw."""

    version: str
    index: str  # type: ignore[assignment]
    files: tuple[IndexFile, ...]
    via: tuple[str, ...] = ()


class Resolution(NamedTuple):
    """`missing_extras` are the (package, extra) pairs that were asked for and that the release lacks.

    `unreadable` says why each of some source releases was passed over. `undated` are the packages that
    `exclude_newer` could not limit.
    """

    packages: Mapping[str, Resolved]
    missing_extras: tuple[tuple[str, str], ...] = ()
    unreadable: tuple[str, ...] = ()
    undated: tuple[str, ...] = ()


class Unresolvable(Refusal):
    """No set meets the request. `source_only` had to have a wheel, and offer only an sdist."""

    def __init__(self, cause: str, source_only: Sequence[str] = (), missing: str | None = None) -> None:
        if source_only:
            fix = f"put a wheel of {' and '.join(source_only)} on an index of your own"
            super().__init__(error("package-source-only", "python", cause, fix))
        elif missing:
            fix = f"check the spelling of {missing}, and the index or wheelhouse in the settings"
            super().__init__(error("package-not-found", "python", cause, fix))
        else:
            super().__init__(error("packages-conflict", "python", cause, "loosen one of these requirements"))


class Pin(NamedTuple):
    version: str
    via: tuple[str, ...] = ()
    origin: str | None = None


def parse_pins(text: str) -> dict[str, Pin]:
    """Read a compiled requirements.txt, with its `# via` and `# from` comments."""
    pins = {}
    for name, version, comments in re.findall(
        r"(?m)^([\w.-]+)(?:\[.*\])?===?(\S+).*((?:\n[ \t]+#.*)*)", text
    ):
        via = re.findall(r"(?m)^[ \t]+#(?: via|  ) (\w[\w.-]*)$", comments)
        origin = re.search(r"# from (\S+)", comments)
        parents = sorted({canonical_name(parent) for parent in via} - {canonical_name(name)})
        pins[canonical_name(name)] = Pin(version, tuple(parents), origin[1] if origin else None)
    return pins
