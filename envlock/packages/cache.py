"""What was learnt of files that never change, kept by their hash."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from envlock.model.codec import decode, encode
from envlock.model.errors import EnvlockError
from envlock.system.cache import CacheFolder
from envlock.system.downloads import hash_file
from envlock.system.files import write_atomically

T = TypeVar("T")


def _path(kind: type, key: str) -> Path:
    # A record's fields are part of the key, so a new envlock never reads an old one's entries.
    fields = getattr(kind, "_fields", ())
    digest = hashlib.sha256(f"{kind.__name__} {fields} {key}".encode()).hexdigest()
    return CacheFolder.PACKAGES.path / f"{digest}.json"


def recall(kind: type[T], key: str) -> T | None:
    """Return a value from the cache, or None.

    A damaged entry counts as absent.
    """
    try:
        return decode(kind, json.loads(_path(kind, key).read_bytes()))
    except (OSError, ValueError, EnvlockError):
        return None


def recall_or_learn(kind: type[T], key: str, learn: Callable[[], T]) -> T:
    if (known := recall(kind, key)) is not None:
        return known
    value = learn()
    remember(kind, key, value)
    return value


def remember(kind: type[T], key: str, value: T) -> None:
    with contextlib.suppress(EnvlockError, OSError):
        write_atomically(_path(kind, key), json.dumps(encode(value)))


def hash_of(path: Path) -> str:
    """Return a file's SHA-256, computed again only when the file has been touched."""
    stat = path.stat()
    if stat.st_size < 2**22:
        return hash_file(path)
    key = f"{path} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return recall_or_learn(str, key, lambda: hash_file(path))
