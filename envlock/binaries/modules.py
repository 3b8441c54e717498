"""Single modules of GPU code: a cubin, or PTX text."""

import re
from typing import NamedTuple

from envlock.binaries import elf
from envlock.binaries.contents import CodeKind
from envlock.binaries.window import Corrupt, Window
from envlock.model.archs import Arch
from envlock.model.versions import Dotted

_COMMENT = rb"//[^\n]*+|/\*(?:[^*]|\*(?!/))*+\*/"
_GAP = rb"(?:\s|" + _COMMENT + rb")*+"
_PTX_START = (
    _GAP
    + rb"\.version\s+([0-9]{1,3}\.[0-9]{1,3})"
    + _GAP
    + rb"\.target\s+(?:\w+\s*,\s*)*?(sm_\w+|compute_\w+)"
)
_TOOLKIT_NOTE = b"\x0c\0\0\0\x08\0\0\0\xe8\x03\0\0NVIDIA Corp\0"
_NEW_ABI = 8
_SPECIFIC_ATTRIBUTE = b"\x02\x09\x01"
HEAD = 2**16


class Module(NamedTuple):
    kind: CodeKind
    arch: Arch
    cuda: Dotted | None
    ptx_isa: Dotted | None = None


def arch_of(number: int, kind: str = "") -> Arch:
    if not 10 <= number <= 999:
        raise Corrupt(f"{number} is not a GPU architecture")
    return Arch(number // 10, number % 10, kind)


def read_cubin(file: elf.Elf) -> Module:
    """Read a cubin's target and toolkit.

    A family target leaves no mark in a bare cubin, which then reads as its plain arch.
    """
    flags = file.header.flags
    if file.header.abi_version < _NEW_ABI:
        number = flags & 0xFF
        specific = bool(flags & 0x800)
    else:
        attributes = b"".join(section.head(4) for section in file.named(".nv.compat")[:1])
        number = flags >> 8 & 0xFF
        specific = bool(flags & 8) or attributes.startswith(_SPECIFIC_ATTRIBUTE)
    notes = [*file.named(".note.nv.cuinfo")[:1], *file.named(".note.nv.tkinfo")[:1]]
    marks = file.window.head(elf.HEADER_SIZE) + b"".join(note.head(HEAD) for note in notes)
    return Module("sass", arch_of(number, "a" if specific else ""), toolkit_of(marks))


def read_ptx(window: Window) -> Module | None:
    """Read the target and the version of PTX, or return None for other text."""
    head = window.head(HEAD)
    found = re.match(_PTX_START, head)
    if not found:
        return None
    arch = Arch.match(found[2].decode())
    if arch is None:
        raise Corrupt(f"{found[2].decode()[:20]} is not a GPU architecture")
    if _open_braces(window) > 0:
        raise Corrupt("the PTX ends inside a function")
    return Module(kind="ptx", arch=arch, cuda=toolkit_of(head), ptx_isa=Dotted(found[1].decode()))


def toolkit_of(start: bytes) -> Dotted | None:
    """Return the CUDA release that the first bytes of a cubin or of PTX name, as 12.4."""
    number = 0
    if start.startswith(elf.MAGIC) and (header := elf.parse_header(start)):
        if header.abi_version < _NEW_ABI:
            number = header.version
        elif (at := start.find(_TOOLKIT_NOTE)) >= 0:
            number = int.from_bytes(start[at + len(_TOOLKIT_NOTE) + 4 :][:2], "little")
    if 50 <= number <= 999:
        return Dotted(f"{number // 10}.{number % 10}")
    found = re.search(rb"Cuda compilation tools, release ([0-9]{1,2}\.[0-9]{1,2})\b", start)
    return Dotted(found[1].decode()) if found else None


def is_blank(module: bytes) -> bool:
    """Say whether a whole cubin or PTX module has no function and no variable, as nvcc's link step leaves."""
    is_cubin = module.startswith(elf.MAGIC)
    marks = (b".text.", b".nv.global", b".nv.constant") if is_cubin else (b"{", b".global", b".const")
    return not any(mark in module for mark in marks)


def _open_braces(window: Window) -> int:
    depth = 0
    rest = b""
    for offset, chunk in window.chunks():
        text = rest + chunk
        if offset + len(chunk) < window.size:
            text, _, rest = text.rpartition(b"\n") if b"\n" in chunk else (text, b"", b"")
        code = re.sub(rb'//[^\n]*+|"[^"\n]*+"?|/\*(?:[^*]++|\*(?!/))*+', b"", text)
        depth += code.count(b"{") - code.count(b"}")
    return depth
