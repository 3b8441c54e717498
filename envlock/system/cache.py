"""The folders of envlock's cache. Whatever is in them can be made or downloaded again."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

from envlock.model.errors import SurroundingsError
from envlock.system.settings import cache_dir


class CacheFolder(Enum):
    # Checked downloads, such as apt packages and Python, by their SHA-256.
    FILES = "files"
    # Wheels and sdists, in a folder for each SHA-256.
    WHEELS = "wheels"
    # An archive of each commit of a git source.
    SOURCES = "sources"
    # What was read from wheels, sdists and images.
    PACKAGES = "packages"
    # The Python environments that keep uv from running a package's build.
    GUARDS = "guards"
    # The layers of assembled images: blobs/ by their digests, and keys/ by what each was made from.
    LAYERS = "layers"
    # The build context of each lock file, which is there only during a build.
    CONTEXTS = "contexts"
    # The unpacked wheels that the trials of `repair` use, and their bytecode.
    TRIALS = "trials"
    # The models and kernels of commands under `run`, for tools that have no cache of their own on this host.
    RUN = "run"

    @property
    def path(self) -> Path:
        return cache_dir() / self.value


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Keep `clean` from removing what a long command has found in the cache."""
    with _opened_cache() as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


@contextmanager
def cache_to_itself() -> Iterator[None]:
    """Refuse if a long command uses the cache, and have any that starts wait."""
    with _opened_cache() as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SurroundingsError("a build or a repair is using the cache", "wait until it ends") from None
        yield


@contextmanager
def _opened_cache() -> Iterator[int]:
    cache_dir().mkdir(parents=True, exist_ok=True)
    descriptor = os.open(cache_dir() / "in-use.lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
