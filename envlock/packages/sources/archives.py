"""Unpacking a source that comes as one file."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from envlock.model.errors import InputError
from envlock.system.trees import make_folder

_MOST_BYTES = 8 * 2**30


class _Member(NamedTuple):
    """A file, or with `link` a symbolic link."""

    name: str
    size: int
    executable: bool
    content: IO[bytes] | None
    link: str | None = None


def unpack(archive: Path, target: Path) -> list[str]:
    """Write an archive's files, less the one folder that holds them all, and return their names."""
    make_folder(target.parent)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        try:
            names = _write(_members(archive), Path(scratch, "files"))
        except (
            tarfile.TarError,
            zipfile.BadZipFile,
            EOFError,
            zlib.error,
            lzma.LZMAError,
            ValueError,
        ) as problem:
            raise InputError(
                f"not a usable archive: {str(problem).splitlines()[0]}", file=str(archive)
            ) from None
        top = names[0].partition("/")[0] if names else ""
        top = f"{top}/" if names and all(name.startswith(f"{top}/") for name in names) else ""
        Path(scratch, "files", top).rename(target)
    return [name.removeprefix(top) for name in names]


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as files:
            for info in files.infolist():
                if not info.is_dir():
                    runs = bool(info.external_attr >> 16 & 0o100)
                    yield _Member(
                        name=info.filename, size=info.file_size, executable=runs, content=files.open(info)
                    )
        return

    with tarfile.open(archive) as tar:
        for entry in tar:
            if entry.issym():
                yield _Member(name=entry.name, size=0, executable=False, content=None, link=entry.linkname)
            elif entry.isfile() or entry.islnk():
                yield _Member(
                    name=entry.name,
                    size=entry.size,
                    executable=bool(entry.mode & 0o100),
                    content=tar.extractfile(entry),
                )


def _write(members: Iterator[_Member], folder: Path) -> list[str]:
    make_folder(folder)
    folder = folder.resolve()
    names = set()
    size = 0
    for member in members:
        path = folder / member.name
        if folder not in path.resolve().parents:
            raise ValueError(f"{member.name!r} lies outside it")
        if (size := size + member.size) > _MOST_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_BYTES // 2**30} GiB")
        make_folder(path.parent)
        if member.content:
            with member.content as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
            path.chmod(0o755 if member.executable else 0o644)
        elif member.link:
            path.symlink_to(member.link)
        names.add(str(PurePosixPath(member.name)))
    return sorted(names)
