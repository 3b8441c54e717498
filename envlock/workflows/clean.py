"""`clean`: free the caches, and the images that nothing needs."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock.containers.engine import Engine
from envlock.lockfile.disk import DEFAULT_FILE, read_text
from envlock.model.codec import Key
from envlock.model.errors import SurroundingsError
from envlock.model.wording import size_in_words
from envlock.project import File
from envlock.system.cache import CacheFolder, cache_to_itself
from envlock.system.settings import Settings, load_settings
from envlock.workflows.clean_images import FreedImage, clean_images

# The cache may have been pointed at a folder that holds other things, so only envlock's own names go.
_OWN_ENTRY = re.compile(r"\.?[0-9a-f]{16}.*|unfinished-.*")
_OWN_SUBFOLDER = re.compile(r"blobs|keys|scratch|bytecode|python[0-9.]+")
_OF_RUNS = ("huggingface", "hub", "datasets", "torch", "triton", "inductor")


class FreedCache(NamedTuple):
    folder: str
    size: Annotated[int, Key("Bytes.")]


class Cleaned(NamedTuple):
    """What was removed, or with `dry_run` would be. `left` says what was kept, and why."""

    dry_run: bool
    caches: tuple[FreedCache, ...]
    images: tuple[FreedImage, ...]
    left: tuple[str, ...]


def clean(
    file: File = DEFAULT_FILE,
    *,
    dry_run: bool = False,
    models: bool = False,
    settings: Settings | None = None,
) -> Cleaned:
    """Empty envlock's caches, and remove this folder's images that no lock, point or promotion needs.

    What commands under `run` downloaded or compiled goes only with `models`, since a job may be using it.
    """
    path = Path(file)
    if path != Path(DEFAULT_FILE):
        read_text(path)
    settings = settings or load_settings()
    left: list[str] = []

    with cache_to_itself():
        # First, so that a history that cannot be read stops everything.
        images = _clean_engine(path, settings, dry_run, left)

        caches = []
        for cache in CacheFolder:
            entries = list(_own_entries(cache))
            size = sum(map(_size_of, entries))
            if cache is CacheFolder.RUN and not models:
                if size:
                    left.append(_about_models(size))
                continue
            if not dry_run:
                size -= _remove_all(entries, left)
            if size:
                caches.append(FreedCache(str(cache.path), size))
    return Cleaned(dry_run, tuple(caches), images, tuple(left))


def _clean_engine(path: Path, settings: Settings, dry_run: bool, left: list[str]) -> tuple[FreedImage, ...]:
    try:
        engine = Engine.find(settings)
    except SurroundingsError as problem:
        left.append(f"no image was looked at: {problem.message}")
        return ()

    images, reasons = clean_images(path, engine, dry_run=dry_run)
    left += reasons
    return images


def _about_models(size: int) -> str:
    return (
        f"{CacheFolder.RUN.path} keeps {size_in_words(size)} of models and kernels from `envlock run`;"
        " --models frees them too"
    )


def _own_entries(cache: CacheFolder) -> Iterator[Path]:
    for entry in sorted(cache.path.glob("*")):
        if cache is CacheFolder.RUN:
            if entry.name in _OF_RUNS:
                yield entry
        elif _OWN_ENTRY.fullmatch(entry.name):
            yield entry
        elif _OWN_SUBFOLDER.fullmatch(entry.name):
            yield from (inner for inner in entry.glob("*") if _OWN_ENTRY.fullmatch(inner.name))


def _remove_all(entries: list[Path], left: list[str]) -> int:
    """Remove what can be, and return the bytes that remain."""
    remaining = 0
    for entry in entries:
        try:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
        except OSError as problem:
            left.append(f"{entry} cannot be removed: {problem.strerror}")
            remaining += _size_of(entry)
    return remaining


def _size_of(entry: Path) -> int:
    """Return the bytes of a file, or of the files below a folder. Links are not followed."""
    paths = [entry]
    if entry.is_dir() and not entry.is_symlink():
        paths = [Path(folder, name) for folder, _, names in os.walk(entry) for name in names]

    size = 0
    for path in paths:
        # Another command may be replacing it.
        with suppress(OSError):
            size += path.lstat().st_size
    return size
