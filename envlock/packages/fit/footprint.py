"""What a wheel takes from the system, and which files it lays claim to."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.binaries.archives import Wheel
from envlock.model.codec import EMPTY
from envlock.packages.fit.links import links_of

# A library's version may hold letters, as in libcrypto.so.1.1.1k.
_BINARY = re.compile(r"\.so(?:\.[0-9][\w.-]*)?$")
_MODULE = re.compile(r"\.(?:cpython-[\w-]+|abi3)\.so$")
_PLUGINS = re.compile(r"(?:^|/)(?:plugins?|qml|tests?)/")
# Many wheels ship these by mistake, and nothing imports them.
_LITTER = re.compile(r"(?:tests?|docs?|examples?|scripts|benchmarks?|tools|src|utils|setup|conftest)[/.]")
_TRIVIAL = 300  # bytes; the __init__.py of a shared namespace is no longer


class Footprint(NamedTuple):
    """`links` are the libraries that it loads and lacks. `claims` are its main files, with their CRCs."""

    links: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    claims: Mapping[str, int] = EMPTY


def read_footprint(wheel: Wheel, *, sha256: str | None, follow: bool) -> Footprint:
    """Read what a wheel links and which files it installs.

    Without `follow`, no binary is opened.
    """
    binaries = {path.rpartition("/")[2]: path for path in wheel.namelist() if _BINARY.search(path)}
    claims = {
        info.filename: info.CRC
        for info in wheel.infolist()
        if _is_main_file(info.filename) and info.file_size > _TRIVIAL and not _LITTER.match(info.filename)
    }
    links = sorted(set(_outside_links(wheel, sha256, binaries))) if follow else []
    return Footprint(tuple(links), tuple(sorted(binaries)), claims)


def _is_main_file(path: str) -> bool:
    return bool(re.fullmatch(r"\w+(?:/__init__)?\.py", path) or _MODULE.search(path))


def _outside_links(wheel: Wheel, sha256: str | None, binaries: Mapping[str, str]) -> Iterator[str]:
    """Follow the links from what Python loads, so that a plugin that nothing loads asks for nothing."""
    own = [path for path in wheel.namelist() if _BINARY.search(path) and not _PLUGINS.search(path)]
    # A module may have a bare name such as _C.so. With no module at all, its libraries are opened by ctypes.
    modules = [path for path in own if _MODULE.search(path) or not path.rpartition("/")[2].startswith("lib")]
    pending = modules or own
    seen = set(pending)
    while pending:
        for name in links_of(wheel, sha256, pending.pop(0)).needed:
            if name not in binaries:
                yield name
            elif binaries[name] not in seen:
                seen.add(binaries[name])
                pending.append(binaries[name])
