"""Fatbins: containers that hold one source file's code for several targets. Only headers are read."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from envlock.binaries.compression import unpack_lz4, unpack_zstd
from envlock.binaries.window import Corrupt, Window

MAGIC = b"\x50\xed\x55\xba"
PTX = 1
CUBIN = 2
LTO = 8
_SIGNATURE = MAGIC + b"\x01\x00\x10\x00"
_HEADER = struct.Struct("<4sHHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQQQ")
_SPECIFIC = 0x100000
_FAMILY = 0x200000
_LZ4 = 0x2000
_ZSTD = 0x8000
_ANY_PACKING = 0xF000
_MAX_ENTRIES = 4096
_MAX_PADDING = 2**20


class FatbinEntry(NamedTuple):
    kind: int
    header_size: int
    stored_size: int
    packed_size: int
    minor: int
    major: int
    arch: int
    flags: int
    key: int
    unpacked_size: int
    offset: int

    @property
    def letter(self) -> str:
        if self.flags & _SPECIFIC:
            return "a"
        return "f" if self.flags & _FAMILY else ""

    @property
    def unpacks_fast(self) -> bool:
        return not self.flags & _LZ4

    @property
    def module_size(self) -> int:
        return self.unpacked_size if self.flags & _ANY_PACKING else self.stored_size


class Fatbin(NamedTuple):
    window: Window
    entries: list[FatbinEntry]

    def peek(self, entry: FatbinEntry, limit: int) -> bytes | None:
        """Return up to `limit` bytes of an entry's module; None if it is scrambled or packed in an unknown
        way.
        """
        packing = entry.flags & _ANY_PACKING
        if entry.key or packing not in (0, _LZ4, _ZSTD):
            return None
        size = entry.packed_size if packing else entry.stored_size
        if size > entry.stored_size:
            raise Corrupt("a compressed entry of a fatbin runs past its end")
        # Zstandard gives nothing until it has a whole block, of up to 128 KiB.
        data = self.window.read(entry.offset + entry.header_size, min(size, limit + 2**18), "an entry")
        if packing:
            return (unpack_lz4 if packing == _LZ4 else unpack_zstd)(data, limit)
        return data[:limit]


def read_fatbins(window: Window) -> Iterator[Fatbin]:
    """Yield the fatbins that fill a file or a section, with zeros allowed between them."""
    offset = 0
    while (offset := _skip_padding(window, offset)) < window.size:
        fatbin = _read_one(window, offset)
        yield fatbin
        offset += fatbin.window.size


def find_fatbins(window: Window) -> Iterator[Fatbin]:
    """Yield the fatbins that lie among other data. Bytes that merely start like one are passed over."""
    end = misses = 0
    for offset in window.find_all(_SIGNATURE):
        if offset < end:
            continue
        try:
            fatbin = _read_one(window, offset)
        except Corrupt:
            misses += 1
            if misses > 100:
                raise
            continue
        end = offset + fatbin.window.size
        yield fatbin


def _skip_padding(window: Window, offset: int) -> int:
    start = offset
    step = 16
    while offset < window.size and offset - start < _MAX_PADDING:
        data = window.read(offset, min(step, window.size - offset), "a fatbin")
        rest = len(data.lstrip(b"\0"))
        offset += len(data) - rest
        if rest:
            break
        step *= 4
    return offset


def _read_one(window: Window, offset: int) -> Fatbin:
    magic, version, header_size, size = _HEADER.unpack(window.read(offset, _HEADER.size, "a fatbin"))
    if magic != MAGIC or version != 1 or header_size < _HEADER.size:
        raise Corrupt("a fatbin does not start where one should")
    body = window.part(offset, header_size + size, "a fatbin")
    entries: list[FatbinEntry] = []
    at = header_size
    while at < body.size:
        entry = FatbinEntry._make((*_ENTRY.unpack(body.read(at, _ENTRY.size, "an entry of a fatbin")), at))
        at += entry.header_size + entry.stored_size
        if entry.header_size < _ENTRY.size or at > body.size:
            raise Corrupt("an entry of a fatbin has an impossible size")
        if len(entries) == _MAX_ENTRIES:
            raise Corrupt(f"a fatbin has over {_MAX_ENTRIES} entries")
        entries.append(entry)
    return Fatbin(body, entries)
