"""The layers that earlier builds made, each under a key: a hash of all that it was made from."""

import fcntl
import functools
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envlock import __version__
from envlock.containers.registry.client import Blob, Registry
from envlock.image.assemble.blob import COMPRESSOR, BlobWriter
from envlock.image.assemble.image import LayerBlob, compact_json
from envlock.image.assemble.outline import Outliner
from envlock.image.assemble.tar import Entry, TarWriter
from envlock.system.cache import CacheFolder
from envlock.system.files import shipped, write_atomically
from envlock.system.settings import Settings

# Raise the number whenever the same inputs would give a layer other bytes.
LAYER_FORMAT = f"1-{COMPRESSOR}"
_LONGEST_BUILD = 24 * 3600

# Returns the layer that has a key, from somewhere else than this machine; None if it knows of none.
Elsewhere = Callable[[str], LayerBlob | None]


def store_folder() -> Path:
    return CacheFolder.LAYERS.path


def nowhere(key: str) -> None:
    """Find no layer. This is the default `Elsewhere`."""


def key_of(*inputs: object) -> str:
    """Hash what a layer is made from, with the envlock that makes it. Nothing of this machine may go in."""
    text = json.dumps([_maker(), *inputs], sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


class LayerWriter(TarWriter):
    """Writes one layer, and its outline if it is given an `Outliner`."""

    def __init__(self, blob: BlobWriter, outliner: Outliner | None) -> None:
        super().__init__(blob.write)
        self._blob = blob
        self._outliner = outliner

    def add(self, entry: Entry, chunks: Iterable[bytes] = ()) -> None:
        if entry.path not in self.folders:
            chunks = self._watched(entry, chunks)
        super().add(entry, chunks)

    def splice(self, entry: Entry, deflated: Iterable[bytes], crc: int) -> None:
        """Add a file whose contents are given as a deflate stream."""
        self.begin(entry)
        for _ in self._watched(entry, self._blob.splice(deflated, entry.size, crc)):
            pass
        self.pad(entry)

    def _watched(self, entry: Entry, chunks: Iterable[bytes]) -> Iterable[bytes]:
        if self._outliner:
            return self._outliner.watch(entry, chunks)
        return chunks


class Store:
    """The cache of layers, as one build sees it. With `reuse` off, it finds nothing that others made.

    `scratch` is a folder of the build's own, on the cache's disk.
    """

    def __init__(self, scratch: Path, reuse: bool, elsewhere: Elsewhere) -> None:
        self.scratch = scratch
        self._reuse = reuse
        self._elsewhere = elsewhere

    def find(self, key: str) -> LayerBlob | None:
        if not self._reuse:
            return None
        if layer := self.recall(key):
            return layer
        if layer := self._elsewhere(key):
            return self.with_file(layer)
        return None

    @contextmanager
    def claim(self, key: str, on_wait: Callable[[], None]) -> Iterator[None]:
        """Keep other builds from making the same layer, until the block ends or this process dies."""
        if not self._reuse:
            yield
            return

        path = _entry_path(key).with_suffix(".lock")
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                # Whoever waits has the file open, and whoever comes later finds the layer.
                path.unlink(missing_ok=True)

    def recall(self, key: str) -> LayerBlob | None:
        """Return a layer from this machine's cache. A damaged entry counts as absent."""
        try:
            layer = self.with_file(LayerBlob(**json.loads(_entry_path(key).read_bytes())))
        except (OSError, ValueError, TypeError):
            return None
        return layer if layer.file else None

    def write(
        self, key: str, fill: Callable[[LayerWriter], None], outliner: Outliner | None = None
    ) -> LayerBlob:
        """Make a layer of the members that `fill` adds, and keep it."""

        def write_tar(blob: BlobWriter) -> None:
            writer = LayerWriter(blob, outliner)
            fill(writer)
            writer.close()

        layer = self.write_blob(write_tar)._replace(key=key)
        if outliner:
            layer = layer._replace(outline=outliner.packed())
        self.remember(key, layer)
        return layer

    def write_blob(self, fill: Callable[[BlobWriter], None]) -> LayerBlob:
        unfinished = self.new_path()
        with unfinished.open("wb") as stream:
            blob = BlobWriter(stream)
            fill(blob)
            digest, diff_id = blob.close()

        file = blob_path(digest)
        file.parent.mkdir(exist_ok=True)
        unfinished.replace(file)
        return LayerBlob(digest, diff_id, file.stat().st_size, file=file, tar_size=blob.tar_size)

    def remember(self, key: str, layer: LayerBlob) -> None:
        write_atomically(_entry_path(key), compact_json(layer._replace(file=None)._asdict()))

    def document(self, key: str, make: Callable[[], bytes], *, is_verified: bool = False) -> bytes:
        """Return something that is no layer, and is kept by a key as layers are.

        One that `make` checks against a digest in the lock is reused even when nothing else is.
        """
        path = _entry_path(key)
        if (self._reuse or is_verified) and path.is_file():
            return path.read_bytes()
        data = make()
        write_atomically(path, data)
        return data

    def with_file(self, layer: LayerBlob) -> LayerBlob:
        """Return a layer with its `file` set, if the cache has its blob."""
        file = blob_path(layer.digest)
        if file.is_file() and file.stat().st_size == layer.size:
            return layer._replace(file=file)
        return layer

    def new_path(self) -> Path:
        return self.scratch / os.urandom(8).hex()


@contextmanager
def open_store(*, reuse: bool = True, elsewhere: Elsewhere = nowhere) -> Iterator[Store]:
    """Yield the store for one build, with a scratch folder that is removed afterwards."""
    # A build that was killed could not remove its own.
    for old in (store_folder() / "scratch").glob("*"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _LONGEST_BUILD:
                shutil.rmtree(old)

    scratch = store_folder() / "scratch" / os.urandom(8).hex()
    scratch.mkdir(parents=True, mode=0o700)
    try:
        yield Store(scratch, reuse, elsewhere)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def blob_path(digest: str) -> Path:
    return store_folder() / "blobs" / digest.removeprefix("sha256:")


def blob_file(layer: LayerBlob, settings: Settings) -> Path:
    """Return the file that holds a layer's blob, after downloading it into the cache if need be."""
    if layer.file:
        return layer.file
    file = blob_path(layer.digest)
    if not file.is_file():
        assert layer.repository, "a blob is in a file or in a repository"
        Registry(layer.repository, settings).save_blob(Blob(layer.digest, layer.size), file)
    return file


def _entry_path(key: str) -> Path:
    return store_folder() / "keys" / f"{key}.json"


@functools.cache
def _maker() -> list[str]:
    """Return what identifies this envlock: its release, and the scripts that it runs in containers."""
    scripts = hashlib.sha256()
    for name in ("tools", "assembly"):
        for path in sorted((shipped("templates") / name).glob("*.*")):
            scripts.update(path.read_bytes())
    return [__version__, LAYER_FORMAT, scripts.hexdigest()]


def _plain(value: object) -> object:
    """Return what JSON can hold of a mapping or of bytes."""
    if isinstance(value, bytes):
        return value.hex()
    return dict(value)  # type: ignore[call-overload]
