"""The libraries that a binary links, read from its dynamic section as the loader reads them."""

import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from tempfile import TemporaryFile
from typing import NamedTuple

from envlock.binaries.archives import Wheel
from envlock.binaries.elf import HEADER_SIZE, MAGIC, parse_header
from envlock.binaries.host_code import printable
from envlock.binaries.window import Corrupt, Window

_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_PT_LOAD = 1
_PT_DYNAMIC = 2

_ENTRY = struct.Struct("<QQ")
_MOST_ENTRIES = 4096
_DT_NEEDED = 1
_DT_STRTAB = 5
_DT_STRSZ = 10
_DT_SONAME = 14
_LONGEST_NAME = 256


class Linking(NamedTuple):
    """`strings` is the dynamic string table, which also names the symbols that the binary uses."""

    soname: str | None = None
    needed: tuple[str, ...] = ()
    strings: Window | None = None


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


def read_linking(file: Window) -> Linking:
    """Return a file's own soname and the libraries that it needs. Raises `Corrupt`.

    Only the segments are used. The table of sections lies at the very end of a file, and may be absent.
    """
    segments = _segments_of(file)
    dynamic = next((segment for segment in segments if segment.kind == _PT_DYNAMIC), None)
    if dynamic is None:
        return Linking()

    entries = _entries_of(file.part(dynamic.offset, dynamic.size, "the dynamic section"))
    strings = _string_table(file, segments, dict(entries))
    if strings is None:
        return Linking()

    sonames = [_name_at(strings, value) for tag, value in entries if tag == _DT_SONAME]
    needed = [_name_at(strings, value) for tag, value in entries if tag == _DT_NEEDED]
    return Linking(next(iter(sonames), None), tuple(needed), strings)


@contextmanager
def open_member(wheel: Wheel, path: str) -> Iterator[Window]:
    """Open a file in a wheel. It is fetched and unpacked only as far as it is read.

    A compressed stream cannot be entered in the middle, so what lies before goes through a scratch file.
    """
    member = wheel.getinfo(path)
    wheel.check_expansion([member])
    with TemporaryFile() as scratch, closing(wheel.chunks(path)) as chunks:

        def unpack_up_to(end: int) -> None:
            while scratch.tell() < end and (chunk := next(chunks, b"")):
                scratch.write(chunk)
            scratch.flush()

        yield Window(scratch.fileno(), 0, member.file_size, unpack_up_to)


def _segments_of(file: Window) -> list[_Segment]:
    start = file.head(HEADER_SIZE)
    if not start.startswith(MAGIC):
        return []
    header = parse_header(start)
    if header is None:
        return []

    table = file.read(header.segments_at, header.segments * _SEGMENT.size, "the table of segments")
    return [_Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]


def _entries_of(section: Window) -> list[tuple[int, int]]:
    """Return the tags and values of a dynamic section. A tag of zero ends it."""
    count = min(section.size // _ENTRY.size, _MOST_ENTRIES)
    entries = _ENTRY.iter_unpack(section.head(count * _ENTRY.size))
    return list(takewhile(lambda entry: entry[0], entries))


def _string_table(file: Window, segments: list[_Segment], values: dict[int, int]) -> Window | None:
    """Find the string table, which the dynamic section gives by its address in memory."""
    if _DT_STRTAB not in values:
        return None

    for segment in segments:
        distance = values[_DT_STRTAB] - segment.address
        if segment.kind == _PT_LOAD and 0 <= distance < segment.size:
            size = values.get(_DT_STRSZ, segment.size - distance)
            return file.part(segment.offset + distance, size, "the table of dynamic strings")
    raise Corrupt("the table of dynamic strings is in no segment")


def _name_at(strings: Window, offset: int) -> str:
    rest = strings.part(offset, strings.size - offset, "the name of a library")
    name = rest.head(_LONGEST_NAME).partition(b"\0")[0]
    return printable(name.decode(errors="replace"))
