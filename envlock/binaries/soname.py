"""The name by which the loader knows a shared library, and a stub that has only that name."""

import struct
from typing import IO, NamedTuple

from envlock.binaries.elf import HEADER_SIZE, MAGIC, parse_header
from envlock.binaries.window import Corrupt

_SHARED_OBJECT = 3
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_STRSZ, _DT_SONAME = 5, 10, 14
_SEGMENT = struct.Struct("<II6Q")
_TAG = struct.Struct("<qQ")
_MOST_READ = 2**16


class Library(NamedTuple):
    """`soname` is empty if the library states none."""

    soname: str
    machine: int


class _Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int
    size_in_memory: int
    alignment: int


def read_soname(file: IO[bytes]) -> Library | None:
    """Return what `ldconfig` reads of a 64-bit shared library; None for any other file."""
    try:
        return _read(file)
    except (Corrupt, struct.error, OSError, ValueError, OverflowError):
        return None


def stub_library(soname: str, machine: int) -> bytes:
    """Return an ELF file that `ldconfig` lists as it would list the real library."""
    strings = b"\0" + soname.encode() + b"\0"
    strings += bytes(-len(strings) % 8)
    strings_at = HEADER_SIZE + 2 * _SEGMENT.size
    tags = [(_DT_STRTAB, strings_at), (_DT_STRSZ, len(strings))]
    if soname:
        tags.append((_DT_SONAME, 1))
    table = b"".join(_TAG.pack(*tag) for tag in [*tags, (0, 0)])
    table_at = strings_at + len(strings)
    size = table_at + len(table)

    identity = MAGIC + b"\x02\x01\x01" + bytes(9)
    places = struct.pack("<HHIQQQI", _SHARED_OBJECT, machine, 1, 0, HEADER_SIZE, 0, 0)
    counts = struct.pack("<6H", HEADER_SIZE, _SEGMENT.size, 2, 64, 0, 0)
    load = _SEGMENT.pack(_PT_LOAD, 4, 0, 0, 0, size, size, 4096)
    dynamic = _SEGMENT.pack(_PT_DYNAMIC, 6, table_at, table_at, table_at, len(table), len(table), 8)
    return identity + places + counts + load + dynamic + strings + table


def _read(file: IO[bytes]) -> Library | None:
    def read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(min(size, _MOST_READ))

    start = read(0, HEADER_SIZE)
    header = parse_header(start) if start.startswith(MAGIC) else None
    if header is None or header.type != _SHARED_OBJECT:
        return None

    table = read(header.segments_at, header.segments * _SEGMENT.size)
    segments = [_Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]
    dynamic = next((each for each in segments if each.type == _PT_DYNAMIC), None)
    if dynamic is None:
        return None

    tags = {}
    for tag, value in _TAG.iter_unpack(read(dynamic.offset, dynamic.size - dynamic.size % _TAG.size)):
        if tag == 0:
            break
        tags[tag] = value
    if _DT_STRTAB not in tags:
        return None
    if _DT_SONAME not in tags:
        return Library("", header.machine)

    # The table gives an address in memory, and a loaded segment maps that back to the file.
    address = tags[_DT_STRTAB] + tags[_DT_SONAME]
    for each in segments:
        if each.type == _PT_LOAD and each.address <= address < each.address + each.size:
            name = read(address - each.address + each.offset, 4096).partition(b"\0")[0]
            return Library(name.decode(), header.machine)
    return None
