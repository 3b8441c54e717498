"""Reading users' files, and writing so that no reader ever sees half of one."""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from envlock.model.errors import InputError, SurroundingsError

_SECONDS_OF_A_WRITE = 24 * 3600


def read_bytes(path: Path, limit: int) -> bytes:
    """Return a user's file, or `InputError` if it is absent, unreadable or over `limit` bytes."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as problem:
        raise InputError(f"cannot be read: {problem.strerror}", file=str(path)) from None
    if len(data) > limit:
        raise InputError(f"larger than the limit of {limit // 2**20} MiB", file=str(path))
    return data


def decode_pasted(data: bytes) -> str:
    """Return text as terminals and editors save it: UTF-8 or UTF-16, with or without a BOM, any
    line ending.
    """
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        encoding = "utf-16"
    elif data[1:40:2].count(0) > 8:
        encoding = "utf-16-le"
    elif data[0:40:2].count(0) > 8:
        encoding = "utf-16-be"
    else:
        encoding = "utf-8-sig"
    return data.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, through any symlink, keeping its mode and owner. Text is untranslated."""
    target = path.resolve()
    try:
        with replacing(target) as scratch, scratch.open("xb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
            if target.exists():
                _take_over(target.stat(), scratch)
    except OSError as problem:
        raise SurroundingsError(f"cannot write {path}: {problem.strerror}") from None


def write_output(path: Path, content: str | bytes) -> None:
    """Write a command's result where the user said, unless that is a lock file."""
    if path.resolve().suffix == ".toml" and path.exists():
        raise InputError(
            "this would replace a TOML file, such as the lock", "name another file", file=str(path)
        )
    write_atomically(path, content)


def _take_over(old: os.stat_result, path: Path) -> None:
    path.chmod(old.st_mode)
    if os.geteuid() == 0:
        os.chown(path, old.st_uid, old.st_gid)


@cache
def _sweep(folder: Path) -> None:
    """Remove what killed writes left, once it is too old to be another process's."""
    for path in folder.glob(".*.tmp"):
        with suppress(OSError):
            is_old = time.time() - path.lstat().st_mtime > _SECONDS_OF_A_WRITE
            if is_old and re.fullmatch(r"\..*\.[0-9a-f]{12}\.tmp", path.name):
                _remove(path)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a free path to write a file or a folder at. It becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    scratch = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
    try:
        yield scratch
        if scratch.is_dir():
            _remove(target)
        scratch.replace(target)
    finally:
        _remove(scratch)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `target` only if the block ends well."""
    with replacing(target.resolve()) as scratch:
        scratch.mkdir()
        yield scratch


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other envlock processes out of a folder. The lock dies with its holder; it does not nest."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def shipped(folder: str) -> Path:
    """Return `templates` or `schemas`: inside the package when installed from a wheel, beside it in a
    checkout.
    """
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
