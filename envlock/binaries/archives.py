"""Wheels, on disk or on a server, read with limits. A damaged one is an `InputError`, never a traceback."""

import io
import struct
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast
from urllib.parse import unquote, urlsplit

from envlock.binaries.remote import WHOLE_LIMIT, RemoteFile
from envlock.model.errors import InputError
from envlock.model.secrets import redact

if TYPE_CHECKING:
    from envlock.system.http import Http

MEMBER_LIMIT = 32 * 2**20
_DIRECTORY_LIMIT = 32 * 2**20
_CHUNK = 2**18
_LOCAL_HEADER_ROOM = 2**10
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class _Bounded:
    """Keeps zipfile, which trusts the sizes in a file, from asking for too much at once."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek = stream.seek
        self.tell = stream.tell
        self.seekable = stream.seekable

    def read(self, size: int = -1) -> bytes:
        if size > _DIRECTORY_LIMIT:
            raise zipfile.BadZipFile(f"its directory is over {_DIRECTORY_LIMIT // 2**20} MiB")
        # It reads to the end only when it has sought to the last 64 KiB.
        return self._stream.read(size if size >= 0 else _CHUNK)


class Wheel:
    """An open zip. `name` is how messages refer to it."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self._stream = stream
        try:
            with self._explained():
                self._zip = zipfile.ZipFile(cast(IO[bytes], _Bounded(stream)))
        except BaseException:
            stream.close()
            raise

    def __enter__(self) -> "Wheel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stream.close()

    @property
    def fetched(self) -> int:
        """Bytes transferred so far; 0 for a file on disk."""
        return self._stream.fetched if isinstance(self._stream, RemoteFile) else 0

    def namelist(self) -> list[str]:
        return self._zip.namelist()

    def infolist(self) -> list[zipfile.ZipInfo]:
        return self._zip.infolist()

    def __contains__(self, member: str) -> bool:
        return member in self._zip.NameToInfo

    def getinfo(self, member: str) -> zipfile.ZipInfo:
        if member not in self:
            raise InputError(f"the wheel has no {member}", file=self.name)
        return self._zip.getinfo(member)

    def chunks(self, member: str) -> Generator[bytes, None, None]:
        """Yield a member's bytes, unpacked as they are taken. Stop early and the rest is not transferred."""
        info = self.getinfo(member)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{member} is compressed in a way that wheels do not use", file=self.name)
        if isinstance(self._stream, RemoteFile):
            end = info.header_offset + _LOCAL_HEADER_ROOM + info.compress_size
            self._stream.expect(info.header_offset, end)
        with self._explained(), self._zip.open(info) as source:
            size = 2**12
            while chunk := source.read(size):
                yield chunk
                size = min(4 * size, _CHUNK)

    def head(self, member: str, size: int) -> bytes:
        """Return the first `size` bytes of a member, or all of a shorter one."""
        data = bytearray()
        for chunk in self.chunks(member):
            data += chunk
            if len(data) >= size:
                break
        return bytes(data[:size])

    def read(self, member: str, limit: int = MEMBER_LIMIT) -> bytes:
        if self.getinfo(member).file_size > limit:
            raise InputError(f"{member} is over the limit of {limit // 2**20} MiB", file=self.name)
        return b"".join(self.chunks(member))

    def check_expansion(self, members: list[zipfile.ZipInfo]) -> None:
        """Refuse a zip bomb before any of it is unpacked."""
        if sum(info.file_size for info in members) > expansion_limit(self._stream.seek(0, io.SEEK_END)):
            raise InputError("it unpacks to far more than any real wheel of its size", file=self.name)

    def metadata(self) -> str:
        """Return the text of the wheel's own METADATA."""
        for member in self.namelist():
            if member.endswith(".dist-info/METADATA") and member.count("/") == 1:
                return self.read(member).decode(errors="replace")
        raise InputError("not a wheel: it has no .dist-info/METADATA", file=self.name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as problem:
            cause = str(problem)[:200] or "it ends early"
            raise InputError(
                f"not a zip archive, or a truncated or corrupt one ({cause})",
                "download or build it again",
                file=self.name,
            ) from None


def expansion_limit(size: int) -> int:
    """Return the most that an archive of `size` bytes may unpack to.

    Real binaries shrink less than tenfold.
    """
    return 256 * 2**20 + 50 * size


def is_remote(location: str | Path) -> bool:
    return isinstance(location, str) and location.startswith(("http://", "https://"))


def file_name_of(location: str | Path) -> str:
    """Return the last part of a path or URL."""
    is_url = isinstance(location, str) and "://" in location
    return Path(unquote(urlsplit(str(location)).path) if is_url else location).name


def open_wheel(location: str | Path, http: "Http | None" = None, whole_limit: int = WHOLE_LIMIT) -> Wheel:
    """Open a wheel by its path, its file: URL or, with `http`, any URL. Only what is read is transferred."""
    text = str(location)
    if is_remote(location):
        assert http, "a remote wheel needs an Http"
        url = text.partition("#")[0]
        return Wheel(cast(IO[bytes], RemoteFile(url, http, whole_limit)), redact(url))
    path = Path(unquote(urlsplit(text).path) if text.startswith("file://") else text)
    try:
        stream = path.open("rb")
    except OSError as problem:
        raise InputError(f"cannot be read: {problem.strerror}", file=str(path)) from None
    return Wheel(stream, str(path))
