"""What a wheel takes from the system, and which files it lays claim to."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.binaries.archives import Wheel
from envlock.binaries.elf import HEADER_SIZE, MAGIC, Elf, parse_header
from envlock.binaries.host_code import library_names
from envlock.binaries.window import Corrupt, Window
from envlock.model.codec import EMPTY

_BINARY = re.compile(r"\.so(?:\.[0-9.]+)?$")
_MODULE = re.compile(r"\.(?:cpython-[\w-]+|abi3)\.so$")
_PLUGINS = re.compile(r"(?:^|/)(?:plugins?|qml|tests?)/")
_TABLE_OF_NAMES = re.compile(rb"[ -~\0]*")
_SONAME = re.compile(rb"(?<=\0)(?:lib|ld-)[\w+.-]{1,80}\.so[.0-9]*(?=\0)")
# Many wheels ship these by mistake, and nothing imports them.
_LITTER = re.compile(r"(?:tests?|docs?|examples?|scripts|benchmarks?|tools|src|utils|setup|conftest)[/.]")
_TRIVIAL = 300  # bytes; the __init__.py of a shared namespace is no longer
_WORTH_A_SHORTCUT = 2**19


class Footprint(NamedTuple):
    """`links` are the libraries that it loads and lacks. `claims` are its main files, with their CRCs."""

    links: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    claims: Mapping[str, int] = EMPTY


def read_footprint(wheel: Wheel, *, follow: bool) -> Footprint:
    """Read what a wheel links and which files it installs.

    Without `follow`, no binary is opened.
    """
    binaries = {path.rpartition("/")[2]: path for path in wheel.namelist() if _BINARY.search(path)}
    claims = {
        info.filename: info.CRC
        for info in wheel.infolist()
        if _is_main_file(info.filename) and info.file_size > _TRIVIAL and not _LITTER.match(info.filename)
    }
    links = sorted(set(_outside_links(wheel, binaries))) if follow else []
    return Footprint(tuple(links), tuple(sorted(binaries)), claims)


def _is_main_file(path: str) -> bool:
    return bool(re.fullmatch(r"\w+(?:/__init__)?\.py", path) or _MODULE.search(path))


def _outside_links(wheel: Wheel, binaries: Mapping[str, str]) -> Iterator[str]:
    """Follow the links from what Python loads, so that a plugin that nothing loads asks for nothing."""
    own = [path for path in wheel.namelist() if _BINARY.search(path) and not _PLUGINS.search(path)]
    # A module may have a bare name such as _C.so. With no module at all, its libraries are opened by ctypes.
    modules = [path for path in own if _MODULE.search(path) or not path.rpartition("/")[2].startswith("lib")]
    pending = modules or own
    seen = set(pending)
    while pending:
        for name in _needed_by(wheel, pending.pop(0)):
            if name not in binaries:
                yield name
            elif binaries[name] not in seen:
                seen.add(binaries[name])
                pending.append(binaries[name])


def _needed_by(wheel: Wheel, path: str) -> tuple[str, ...]:
    """Return the libraries that one binary links.

    A linker puts the names near the start, which spares the rest. patchelf moves them to the end.
    """
    may_stop = wheel.getinfo(path).file_size > _WORTH_A_SHORTCUT
    with tempfile.TemporaryFile() as copy:
        recent = b""
        for chunk in wheel.chunks(path):
            copy.write(chunk)
            if may_stop and copy.tell() < 2**25:
                recent = recent[-(2**18) :] + chunk
                if names := _names_around_libc(recent):
                    return tuple(name for name in names if not path.endswith(f"/{name}"))
        copy.flush()
        window = Window(copy.fileno(), 0, copy.tell())
        try:
            start = window.head(HEADER_SIZE)
            header = parse_header(start) if start.startswith(MAGIC) else None
            return library_names(Elf(window, header))[1] if header else ()
        except Corrupt:
            return ()


def _names_around_libc(data: bytes) -> tuple[str, ...]:
    """Return the libraries in the table of names that holds libc's, once that table's end is in sight."""
    at = data.find(b"\0libc.so.6\0")
    after = _TABLE_OF_NAMES.match(data, at) if at >= 0 else None
    if after is None or after.end() == len(data):
        return ()
    before = _TABLE_OF_NAMES.match(data[:at][::-1])
    table = data[at - (before.end() if before else 0) : after.end()]
    # Where patchelf has renamed a library, the old table stays in place and is out of date.
    return () if b"XXXXXXXX" in table else tuple(name.decode() for name in _SONAME.findall(table))
