"""Write tar streams whose bytes depend on nothing but their entries.

The headers are written here, because those of `tarfile` have changed between releases of Python.
"""

import posixpath
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from envlock.image.render.files import EPOCH
from envlock.model.errors import SurroundingsError

CHUNK = 2**20
_BLOCK = 512
_LONGEST_NAME = 100
_LARGEST_ID = 8**7 - 1
_LARGEST_SIZE = 8**11 - 1
_XATTR = "SCHILY.xattr."


class Entry(NamedTuple):
    """A member of a tar. `path` has no slash at either end, and `type` is one of `tarfile`'s."""

    path: str
    type: bytes = tarfile.REGTYPE
    mode: int = 0o644
    size: int = 0
    link: str = ""
    uid: int = 0
    gid: int = 0
    device: tuple[int, int] = (0, 0)
    xattrs: tuple[tuple[str, str], ...] = ()

    @property
    def is_folder(self) -> bool:
        return self.type == tarfile.DIRTYPE


# An entry with its contents.
Member = tuple[Entry, Iterable[bytes]]


def folder(path: str) -> Entry:
    return Entry(path, tarfile.DIRTYPE, 0o755)


def from_bytes(path: str, data: bytes, mode: int = 0o644) -> Member:
    return Entry(path, mode=mode, size=len(data)), [data]


def from_disk(path: str, file: Path) -> Member:
    """Return a file as a member, with a mode that owes nothing to the umask."""
    stat = file.stat()
    mode = 0o755 if stat.st_mode & 0o100 else 0o644
    return Entry(path, mode=mode, size=stat.st_size), _read_file(file)


def from_tree(path: str, root: Path, names: Iterable[str]) -> Iterator[Member]:
    """Yield the named files and links of a folder, as members below `path`."""
    for name in names:
        inside = posixpath.join(path, name)
        if (root / name).is_symlink():
            yield Entry(inside, tarfile.SYMTYPE, 0o777, link=str((root / name).readlink())), ()
        else:
            yield from_disk(inside, root / name)


def from_archive(archive: Path) -> Iterator[Member]:
    """Yield the members of a tar file, less their times and their owners' names."""
    with tarfile.open(archive, encoding="utf-8") as tar:
        for info in tar:
            xattrs = [(key, value) for key, value in info.pax_headers.items() if key.startswith(_XATTR)]
            entry = Entry(
                path=posixpath.normpath(info.name),
                type=info.type,
                mode=info.mode & 0o7777,
                size=info.size,
                link=info.linkname,
                uid=info.uid,
                gid=info.gid,
                device=(info.devmajor, info.devminor),
                xattrs=tuple(sorted(xattrs)),
            )
            stream = tar.extractfile(info) if info.isfile() else None
            yield entry, read_chunks(stream) if stream else ()


def read_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK):
        yield chunk


def parents_of(path: str) -> list[str]:
    """Return the folders above a path, the outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


class TarWriter:
    """Writes members in the order given. A folder that was not given goes before its first member."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.folders: set[str] = {""}
        self.files: set[str] = set()

    def add(self, entry: Entry, chunks: Iterable[bytes] = ()) -> None:
        if entry.is_folder and entry.path in self.folders:
            return
        self.begin(entry)

        size = 0
        for chunk in chunks:
            self._write(chunk)
            size += len(chunk)
        if size != entry.size:
            raise SurroundingsError(f"/{entry.path} changed while it was read", "build again")
        self.pad(entry)

    def add_all(self, members: Iterable[Member]) -> None:
        for entry, chunks in members:
            self.add(entry, chunks)

    def begin(self, entry: Entry) -> None:
        """Write all that goes before an entry's contents."""
        parent = entry.path.rpartition("/")[0]
        if parent not in self.folders:
            self.add(folder(parent))

        if entry.is_folder:
            self.folders.add(entry.path)
        else:
            self.files.add(entry.path)
        self._write(_header(entry))

    def pad(self, entry: Entry) -> None:
        self._write(bytes(-entry.size % _BLOCK))

    def close(self) -> None:
        self._write(bytes(2 * _BLOCK))


def _read_file(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from read_chunks(stream)


def _header(entry: Entry) -> bytes:
    """Return an entry's header, after a PAX header with whatever does not fit into it."""
    if entry.is_folder:
        entry = entry._replace(path=f"{entry.path}/")

    records = dict(entry.xattrs)
    for key, text in (("path", entry.path), ("linkpath", entry.link)):
        if len(text) > _LONGEST_NAME or not text.isascii():
            records[key] = text
    if entry.size > _LARGEST_SIZE:
        records["size"] = str(entry.size)
        entry = entry._replace(size=0)
    if max(entry.uid, entry.gid) > _LARGEST_ID:
        records |= {"uid": str(entry.uid), "gid": str(entry.gid)}
        entry = entry._replace(uid=0, gid=0)
    if not records:
        return _ustar(entry)

    body = b"".join(_pax_record(key, value) for key, value in sorted(records.items()))
    pax = _ustar(Entry("PaxHeader", tarfile.XHDTYPE, size=len(body)))
    return pax + body + bytes(-len(body) % _BLOCK) + _ustar(entry)


def _pax_record(key: str, value: str) -> bytes:
    rest = f" {key}={value}\n".encode(errors="surrogateescape")
    # A record starts with its length, which counts its own digits.
    length = len(rest) + len(str(len(rest)))
    length = len(rest) + len(str(length))
    return str(length).encode() + rest


def _ustar(entry: Entry) -> bytes:
    numbers = b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (entry.mode, entry.uid, entry.gid, entry.size, EPOCH)
    before = _name_field(entry.path) + numbers
    after = entry.type + _name_field(entry.link) + b"ustar\x0000" + bytes(64) + b"%07o\0%07o\0" % entry.device

    # The checksum is taken with spaces in its own place.
    checksum = sum(before) + sum(b" " * 8) + sum(after)
    return (before + b"%06o\0 " % checksum + after).ljust(_BLOCK, b"\0")


def _name_field(text: str) -> bytes:
    return text.encode("ascii", "replace")[:_LONGEST_NAME].ljust(_LONGEST_NAME, b"\0")
