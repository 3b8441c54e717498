"""Write a wheel's files into a layer, copying the large ones without unpacking them to disk."""

import lzma
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from envlock.image.assemble.blob import BadStream
from envlock.image.assemble.store import LayerWriter
from envlock.image.assemble.tar import CHUNK, Entry, TarWriter, from_bytes, parents_of, read_chunks
from envlock.image.assemble.wheel_files import BadWheel, WheelFile, files_of, site_packages
from envlock.model.errors import Refusal
from envlock.model.findings import error

# Each copied stream is a gzip member of its own, and engines unpack many small members slowly.
_SMALLEST_SPLICED = 2**18
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# What `zipfile` raises for a damaged, encrypted or strangely compressed member.
_UNREADABLE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, struct.error)


def add_wheel(layer: LayerWriter, sources: TarWriter, wheel: Path, python: str) -> None:
    """Add a wheel's files to a layer, and its Python files to `sources` too. A bad wheel is refused.

    A path that the layer has already is left out.
    """
    try:
        with ZipFile(wheel) as archive, wheel.open("rb") as raw:
            site = f"{site_packages(python)}/"
            for file in files_of(archive, python):
                if file.path in layer.files:
                    continue
                _check_place(layer, file.path)
                _add_file(layer, archive, raw, file)
                if file.path.startswith(site) and file.path.endswith((".py", ".pyc")):
                    _add_unpacked(sources, archive, file._replace(path=f"out/{file.path}"))
    except (BadWheel, *_UNREADABLE) as problem:
        message = f"{wheel.name} cannot be installed: {problem}"
        fix = "tell its makers, and lock another version of the package"
        raise Refusal(error("wheel-malformed", "python", message, fix)) from None


def _check_place(layer: LayerWriter, path: str) -> None:
    if path in layer.folders:
        raise BadWheel(f"/{path} would be both a file and a folder")
    if path.rpartition("/")[0] not in layer.folders:
        for parent in parents_of(path):
            if parent in layer.files:
                raise BadWheel(f"/{parent} would be both a file and a folder")


def _add_file(layer: LayerWriter, archive: ZipFile, raw: IO[bytes], file: WheelFile) -> None:
    member = file.contents
    if (
        isinstance(member, bytes)
        or member.compress_type != ZIP_DEFLATED
        or member.file_size < _SMALLEST_SPLICED
    ):
        _add_unpacked(layer, archive, file)
        return

    # Opening a member has `zipfile` check its local header, and that it overlaps no other.
    archive.open(member).close()
    entry = Entry(file.path, mode=file.mode, size=member.file_size)
    try:
        layer.splice(entry, _deflated(raw, member), member.CRC)
    except BadStream as problem:
        raise BadWheel(f"{member.filename} {problem}") from None


def _add_unpacked(tar: TarWriter, archive: ZipFile, file: WheelFile) -> None:
    if isinstance(file.contents, bytes):
        tar.add(*from_bytes(file.path, file.contents, file.mode))
    else:
        entry = Entry(file.path, mode=file.mode, size=file.contents.file_size)
        tar.add(entry, _unpacked(archive, file.contents))


def _unpacked(archive: ZipFile, member: ZipInfo) -> Iterator[bytes]:
    """Yield a member's contents. `zipfile` stops at the declared size, and then checks the checksum."""
    with archive.open(member) as stream:
        yield from read_chunks(stream)
        if stream.tell() != member.file_size:
            raise BadWheel(f"{member.filename} is shorter than it declares")


def _deflated(raw: IO[bytes], member: ZipInfo) -> Iterator[bytes]:
    """Yield a member's compressed bytes. Only its local header tells where they start."""
    raw.seek(member.header_offset)
    _, name_length, extra_length = _LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size))
    raw.seek(name_length + extra_length, 1)

    left = member.compress_size
    # Small pieces, since the inflater copies whatever it has not yet used of one.
    while left and (piece := raw.read(min(left, CHUNK // 2))):
        left -= len(piece)
        yield piece
