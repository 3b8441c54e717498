"""The header and sections of a 64-bit little-endian ELF file: host code and cubins alike."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from envlock.binaries.window import Corrupt, Window

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
CUDA_MACHINE = 190
MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le"}
PROGBITS = 1
NOBITS = 8
_HEADER = struct.Struct("<7xBB7xHHI8xQQI2xHHHHH")
_SECTION = struct.Struct("<IIQ8xQQI20x")
_MAX_SECTIONS = 500_000
_MAX_NAMES = 32 * 2**20


class Header(NamedTuple):
    os_abi: int
    abi_version: int
    type: int
    machine: int
    version: int
    segments_at: int
    sections_at: int
    flags: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names_index: int


class Section(NamedTuple):
    name_at: int
    type: int
    flags: int
    offset: int
    size: int
    link: int


def parse_header(data: bytes) -> Header | None:
    """Read an ELF header. Return None for a 32-bit or big-endian file, which no supported CUDA makes."""
    if len(data) < HEADER_SIZE:
        raise Corrupt("the ELF header runs past the end")
    if data[4] not in (1, 2) or data[5] not in (1, 2):
        raise Corrupt("the ELF header names no known class or byte order")
    return Header(*_HEADER.unpack_from(data)) if data[4:6] == b"\x02\x01" else None


class Elf:
    def __init__(self, window: Window, header: Header) -> None:
        self.window = window
        self.header = header
        window.part(header.segments_at, header.segments * header.segment_size, "the table of segments")
        self.sections: list[Section] = []
        self._names = b""
        if header.sections_at:
            self._read_sections()

    @property
    def is_object(self) -> bool:
        return self.header.type == 1

    def name_of(self, section: Section) -> bytes:
        return self._names[section.name_at : section.name_at + 64].partition(b"\0")[0]

    def named(self, name: str) -> list[Window]:
        wanted = name.encode() + b"\0"
        sections = (
            s for s in self.sections if s.type != NOBITS and self._names.startswith(wanted, s.name_at)
        )
        return self.bodies(sections)

    def bodies(self, sections: Iterable[Section]) -> list[Window]:
        bodies = list(map(self.body, sections))
        if sum(body.size for body in bodies) > self.window.size:
            raise Corrupt("the sections overlap")
        return bodies

    def body(self, section: Section) -> Window:
        return self.window.part(section.offset, section.size, "a section")

    def _read_sections(self) -> None:
        header = self.header
        what = "the table of sections"
        if header.section_size != _SECTION.size:
            raise Corrupt(f"{what} has entries of {header.section_size} bytes")

        # Section 0 holds the numbers that do not fit in the header.
        first = Section(*_SECTION.unpack(self.window.read(header.sections_at, _SECTION.size, what)))
        count = header.sections or first.size
        names_index = first.link if header.names_index == 0xFFFF else header.names_index
        if count > _MAX_SECTIONS or names_index >= count:
            raise Corrupt(f"{what} has {count} entries, with their names in number {names_index}")

        table = self.window.read(header.sections_at, count * _SECTION.size, what)
        self.sections = list(map(Section._make, _SECTION.iter_unpack(table)))
        names = self.body(self.sections[names_index])
        if names.size > _MAX_NAMES:
            raise Corrupt(f"the names of the sections take over {_MAX_NAMES // 2**20} MiB")

        self._names = names.head(names.size)
        if not self._names.startswith(b"\0") or any(s.name_at > names.size for s in self.sections):
            raise Corrupt("the names of the sections are not where the header says")
        if any(s.type == PROGBITS and s.offset + s.size > self.window.size for s in self.sections):
            raise Corrupt("a section runs past the end")
