"""Tar streams, read once and in bounded memory."""

import io
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from lzma import LZMAError
from typing import IO, cast

from envlock.binaries.archives import expansion_limit
from envlock.model.errors import InputError

_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_EXTENSIONS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")
_LONGEST_EXTENSION = 2**16
_CHUNK = 2**18
_DAMAGE = (tarfile.TarError, EOFError, OSError, zlib.error, LZMAError, ValueError, IndexError, RecursionError)


class _Limited(io.RawIOBase):
    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self._stream = stream
        self._left = limit

    def read(self, size: int = -1, /) -> bytes:
        data = self._stream.read(size)
        self._left -= len(data)
        if self._left < 0:
            raise tarfile.ReadError("it unpacks to far more than any real archive of its size")
        return data


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_Member":
        # Left alone, tarfile takes a bad or missing header after the first for the end of the archive.
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as problem:
            if type(problem).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(problem)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> "_Member":
        if self.size < 0 or (self.type in _EXTENSIONS and self.size > _LONGEST_EXTENSION):
            raise tarfile.ReadError("a header has an impossible size")
        return cast(_Member, super()._proc_member(archive))  # type: ignore[misc]


def open_tar_file(file: IO[bytes], start: bytes) -> IO[bytes] | None:
    """Return the uncompressed stream of a file that begins with `start`, if it may be a tar."""
    file.seek(0)
    for magic, module in _PACKINGS.items():
        if start.startswith(magic):
            limit = expansion_limit(os.fstat(file.fileno()).st_size)
            return cast(IO[bytes], _Limited(import_module(module).open(file), limit))
    return file if start[257:262] == b"ustar" else None


def tar_files(stream: IO[bytes], name: str) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Yield each regular file, with its bytes to be taken before the next; and each hard link, with none."""
    tops = set()
    with _explained(name), tarfile.open(fileobj=stream, mode="r|", tarinfo=_Member, bufsize=2**16) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            archive.pax_headers = {}
            member.name = member.name.removeprefix("./").lstrip("/")
            if member.size < 0:
                raise tarfile.ReadError("a header has an impossible size")
            if member.isreg() and not member.issparse():
                tops |= {member.name} & {"oci-layout", "manifest.json", "repositories"}
                yield member, _content(archive, member, name)
            elif member.islnk():
                member.linkname = member.linkname.removeprefix("./").lstrip("/")
                yield member, iter(())
            _skip_rest(archive)

    if "oci-layout" in tops or len(tops) > 1:
        fix = "load it into the engine (`docker load -i FILE`), and inspect it by its name"
        raise InputError("a saved image holds layers, not files", fix, file=name)


def _skip_rest(archive: tarfile.TarFile) -> None:
    """Skip the rest of a member, and fail if the stream ends first.

    tarfile's own skipping goes on past the end of the stream, for as long as the header says.
    """
    stream = cast(IO[bytes], archive.fileobj)
    while (left := archive.offset - stream.tell()) > 0:
        if not stream.read(min(left, _CHUNK)):
            raise tarfile.ReadError("unexpected end of data")


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo, name: str) -> Iterator[bytes]:
    stream = cast(IO[bytes], archive.fileobj)
    left = member.size
    with _explained(name):
        while left:
            chunk = stream.read(min(left, _CHUNK))
            if not chunk:
                raise tarfile.ReadError("unexpected end of data")
            left -= len(chunk)
            yield chunk


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as problem:
        message = f"not a tar archive, or a truncated or corrupt one ({str(problem)[:200]})"
        raise InputError(message, "download or build it again", file=name) from None
