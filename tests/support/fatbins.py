"""Fatbins and libraries made without nvcc. They can be read, and cannot be loaded.

library(fatbin("sm_80", "compute_80"), needed=["libcudart.so.12"])
"""

import struct

from envlock.model.archs import Arch

_LETTERS = {"": 0, "a": 0x100000, "f": 0x200000}


def elf(sections, *, machine=62, kind=3, version=1, flags=0, abi=0):
    """`sections` maps names to bytes."""
    names = b"\0" + b"".join(name.encode() + b"\0" for name in (*sections, ".shstrtab"))
    body, table = b"", bytes(64)
    offsets = {}
    for name, data in {**sections, ".shstrtab": names}.items():
        section_type = {".dynamic": 6, ".dynstr": 3, ".shstrtab": 3}.get(name, 1)
        link = 1 + list(sections).index(".dynstr") if name == ".dynamic" else 0
        at = names.index(b"\0" + name.encode() + b"\0") + 1
        table += struct.pack("<IIQQQQIIQQ", at, section_type, 2, 0, 64 + len(body), len(data), link, 0, 8, 0)
        offsets[name] = 64 + len(body)
        body += data + bytes(-len(data) % 8)

    segments = b""
    if ".dynamic" in sections:
        at, size = offsets[".dynamic"], len(sections[".dynamic"])
        segments += struct.pack("<II6Q", 1, 4, 0, 0, 0, 64 + len(body), 64 + len(body), 4096)
        segments += struct.pack("<II6Q", 2, 6, at, at, at, size, size, 8)
    segments_at = 64 + len(body) if segments else 0
    body += segments

    count = len(sections) + 2
    identity = struct.pack("<4s5B7x", b"\x7fELF", 2, 1, 1, 0, abi)
    fields = (
        kind,
        machine,
        version,
        0,
        segments_at,
        64 + len(body),
        flags,
        64,
        56,
        len(segments) // 56,
        64,
        count,
        count - 1,
    )
    return identity + struct.pack("<HHIQQQI6H", *fields) + body + table


def cubin(target, cuda=126, kernel=True):
    arch = Arch.parse(target)
    flags = 10 * arch.major + arch.minor | (0x800 if arch.kind == "a" else 0)
    return elf(
        {".text.add": bytes(128)} if kernel else {}, machine=190, kind=2, version=cuda, flags=flags, abi=7
    )


def ptx(target, isa=(8, 5)):
    head = f".version {isa[0]}.{isa[1]}\n.target {Arch.parse(target).sm}\n.address_size 64\n"
    return f"{head}.visible .entry add()\n{{\n ret;\n}}\n".encode()


def entry(kind, target, module, version=(1, 7), flags=0x11, unpacked=0):
    arch = Arch.parse(target)
    stored = module + bytes(-len(module) % 8)
    sizes = 64, len(stored), len(module) if unpacked else 0
    about = version[1], version[0], 10 * arch.major + arch.minor, flags | _LETTERS[arch.kind]
    return struct.pack("<HHIQI4xHHI8xQ8xQ", kind, 0x101, *sizes, *about, unpacked) + stored


def container(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def fatbin(*targets, cuda=126, isa=(8, 5), kernel=True):
    """Targets as nvcc names them: sm_80 is machine code, compute_80 is PTX."""
    return container(
        *(
            entry(1, target, ptx(target, isa), isa)
            if target.startswith("compute")
            else entry(2, target, cubin(target, cuda, kernel))
            for target in targets
        )
    )


def library(*fatbins, needed=(), symbols=(), sections=None, machine=62):
    strings = b"\0" + b"".join(text.encode() + b"\0" for text in (*needed, *symbols))
    places = (strings.index(b"\0" + name.encode() + b"\0") + 1 for name in needed)
    dynamic = b"".join(struct.pack("<QQ", 1, at) for at in places)
    # The strings are the first section, so they follow the header.
    dynamic += struct.pack("<4Q", 5, 64, 10, len(strings)) + bytes(16)
    code = {".nv_fatbin": b"".join(fatbins)} if fatbins else {}
    return elf({".dynstr": strings, ".dynamic": dynamic, **code, **(sections or {})}, machine=machine)


def static_library(*members):
    headers = (f"{n}.o/".ljust(48) + str(len(data)).ljust(10) + "`\n" for n, data in enumerate(members))
    parts = (
        head.encode() + data + b"\n" * (len(data) % 2) for head, data in zip(headers, members, strict=True)
    )
    return b"!<arch>\n" + b"".join(parts)
