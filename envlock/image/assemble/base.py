"""A locked base as the lowest layers of an assembled image."""

import functools
import gzip
import json
import sys
import tarfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from envlock.containers.engine import Engine, ImageInfo
from envlock.image.assemble.blob import BlobWriter
from envlock.image.assemble.image import LayerBlob, read_layers
from envlock.image.assemble.store import Store, blob_path, key_of
from envlock.image.assemble.tar import read_chunks
from envlock.image.base.fetch import remote_image
from envlock.image.bundle.images import blob_member, saved_image
from envlock.model.assignments import assignments
from envlock.model.bases import Base, Reference
from envlock.model.errors import SurroundingsError
from envlock.model.hardware import Platform
from envlock.system.files import replacing
from envlock.system.settings import Settings

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class BaseImage(NamedTuple):
    """`config` is the whole OCI config. If `is_repacked`, the blobs were made here from the engine's layers.

    `pull` has the engine hold the image, where it may not yet.
    """

    config: Mapping[str, Any]
    layers: tuple[LayerBlob, ...]
    is_repacked: bool = False
    pull: Callable[[], object] | None = None

    @property
    def has_triggers(self) -> bool:
        """Whether it has ONBUILD instructions."""
        return bool((self.config.get("config") or {}).get("OnBuild"))

    @property
    def identity(self) -> object:
        """What decides how a program behaves in it. It is the same on every engine."""
        return [layer.diff_id for layer in self.layers], self.env

    @property
    def env(self) -> dict[str, str]:
        return assignments((self.config.get("config") or {}).get("Env") or ())


def base_from_registry(base: Base, platform: Platform, store: Store, settings: Settings) -> BaseImage:
    """Return a base with its registry's own blobs. The registry is asked once, and for no layer."""

    def ask() -> bytes:
        manifest, config = remote_image(base, platform, settings)[1].documents[-2:]
        return json.dumps([manifest.decode(), config.decode()]).encode()

    manifest, config = json.loads(
        store.document(key_of("base", base.digest, platform), ask, is_verified=True)
    )
    return _with_registry_blobs(base, manifest.encode(), config.encode(), store)


def base_from_bundle(base: Base, platform: Platform, archive: Path, store: Store) -> BaseImage:
    """Return a base that a bundle took from its registry, after copying its blobs into the cache."""
    with tarfile.open(archive, "r:") as tar:
        manifest, config = saved_image(base, platform, tar).documents[-2:]
        for layer in _with_registry_blobs(base, manifest, config, store).layers:
            if not layer.file:
                with replacing(blob_path(layer.digest)) as scratch, scratch.open("wb") as stream:
                    stream.writelines(read_chunks(_open(tar, blob_member(layer.digest))))
    return _with_registry_blobs(base, manifest, config, store)


def base_from_engine(engine: Engine, info: ImageInfo, store: Store) -> BaseImage:
    """Return a base that no registry serves, with its layers compressed as envlock compresses its own."""
    # Saving a base takes twice its size on disk, so builds that share it go in turn.
    with store.claim(key_of("saving", info.id), lambda: None), ExitStack() as stack:

        @functools.cache
        def saved() -> tuple[tarfile.TarFile, dict[str, Any]]:
            """Have the engine write the image out, the first time that the cache lacks a part of it."""
            archive = store.new_path()
            stack.callback(archive.unlink, missing_ok=True)
            engine.save(info.id, archive)
            tar = stack.enter_context(tarfile.open(archive, "r:"))
            return tar, json.load(_open(tar, "manifest.json"))[0]

        def read_config() -> bytes:
            tar, index = saved()
            return _open(tar, index["Config"]).read()

        layers = []
        for number, diff_id in enumerate(info.layers):
            key = key_of("base layer", diff_id)
            layer = store.recall(key)
            if layer is None:
                tar, index = saved()
                layer = _repack(_open(tar, index["Layers"][number]), diff_id, store)
                store.remember(key, layer)
            layers.append(layer)
        config = store.document(key_of("base config", info.id), read_config, is_verified=True)
    return BaseImage(json.loads(config), tuple(layers), is_repacked=True)


def _repack(stream: IO[bytes], diff_id: str, store: Store) -> LayerBlob:
    # containerd's store saves a layer as it was pulled, and the other stores save it unpacked.
    start = stream.read(4)
    stream.seek(0)
    if start.startswith(_GZIP_MAGIC):
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    elif start == _ZSTD_MAGIC:
        stream = cast(IO[bytes], zstd.ZstdFile(stream))

    def fill(blob: BlobWriter) -> None:
        for chunk in read_chunks(stream):
            blob.write(chunk)

    layer = store.write_blob(fill)
    if layer.diff_id != diff_id:
        raise SurroundingsError(
            f"the engine saved the base's layer {diff_id} with other bytes", "load the base again"
        )
    return layer


def _with_registry_blobs(base: Base, manifest: bytes, config: bytes, store: Store) -> BaseImage:
    layers = read_layers(manifest, config, Reference.parse(base.image).name)
    return BaseImage(json.loads(config), tuple(store.with_file(layer) for layer in layers))


def _open(tar: tarfile.TarFile, name: str) -> IO[bytes]:
    stream = tar.extractfile(name)
    assert stream, "an image's archive lists only files"
    return stream
