"""Load an assembled image into the engine, without the layers that it has already."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from zlib_ng import gzip_ng, zlib_ng

from envlock.containers import labels
from envlock.containers.engine import Engine, ImageInfo
from envlock.image.assemble.base import BaseImage
from envlock.image.assemble.image import TAR_TYPE, Assembled, LayerBlob, compact_json, manifest_of
from envlock.image.assemble.layout import REFERENCE, layout_documents
from envlock.image.assemble.store import LAYER_FORMAT, blob_file
from envlock.image.assemble.tar import Entry, Member, TarWriter, from_bytes, from_disk, read_chunks
from envlock.image.bundle.images import blob_member
from envlock.model.errors import SurroundingsError
from envlock.system.process import Ran, Write, execute, feed
from envlock.system.settings import Settings

_DOWNLOADS = 4


class Loader:
    """Knows which stacks of layers the engine has.

    An engine keeps a layer as part of a stack, so only the lowest layers of an image can be left out.
    """

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._stacks = self._assembled_stacks()

    def note_base(self, base: BaseImage) -> None:
        """Count on a base that the engine has."""
        # containerd's store also needs each blob, and a repacked base's are new to it.
        if not (base.is_repacked and self._engine.uses_containerd):
            self._stacks.append([layer.diff_id for layer in base.layers])

    def load(self, image: Assembled, name: str) -> ImageInfo:
        held = max((_shared(image.layers, stack) for stack in self._stacks), default=0)
        members = self._archive(image, name, held)

        def send(write: Write) -> None:
            tar = TarWriter(write)
            tar.add_all(members)
            tar.close()

        ran = feed([self._engine.command, "load"], send)
        if ran.code:
            raise self._engine.failure("load", ran)
        # containerd's store reports this failure with the exit code 0.
        if "Error unpacking image" in ran.out:
            raise self._engine.failure("load", Ran(1, b"", ran.stdout))

        info = self._engine.require(name)
        self._stacks.append(info.layers)
        return info

    def _archive(self, image: Assembled, name: str, held: int) -> list[Member]:
        """Return the members of an archive that lacks the blobs of the lowest `held` layers."""
        manifest = image.manifest
        if self._engine.kind == "podman":
            # Podman may have got a layer under any compression, but always knows it by its tar's digest.
            known = [
                layer._replace(digest=layer.diff_id, media_type=TAR_TYPE) for layer in image.layers[:held]
            ]
            manifest = manifest_of(image.config, [*known, *image.layers[held:]])

        documents = layout_documents(
            manifest, image.config, {REFERENCE: name, "io.containerd.image.name": name}
        )
        if self._engine.kind == "docker":
            # Docker's classic store reads this in place of the layout's index.
            paths = [blob_member(layer.digest) for layer in image.layers]
            entry = {"Config": blob_member(image.config_digest), "RepoTags": [name], "Layers": paths}
            documents["manifest.json"] = compact_json([entry])

        wanted = {layer.digest: layer for layer in image.layers[held:]}
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            files = list(pool.map(partial(blob_file, settings=self._settings), wanted.values()))
        members = [from_bytes(path, text) for path, text in documents.items()]
        members += [self._member(layer, file) for layer, file in zip(wanted.values(), files, strict=True)]
        return members

    def _member(self, layer: LayerBlob, file: Path) -> Member:
        path = blob_member(layer.digest)
        # Docker's classic store keeps no blob, and takes several times as long to unpack one.
        if layer.tar_size and self._engine.kind == "docker" and not self._engine.uses_containerd:
            return Entry(path, size=layer.tar_size), _unpacked(file)
        return from_disk(path, file)

    def _assembled_stacks(self) -> list[Sequence[str]]:
        """Return the layers of each image in the engine whose blobs were made as this envlock makes them."""
        wanted = f"--filter=label={labels.LAYER_FORMAT}={LAYER_FORMAT}"
        ids = sorted(set(self._engine.call("images", "--quiet", "--no-trunc", wanted).split()))
        if not ids:
            return []

        # Another build may remove one meanwhile, which makes this fail after it has printed the rest.
        argv = [self._engine.command, "image", "inspect", "--format={{json .RootFS.Layers}}", *ids]
        lines = execute(argv, timeout=self._engine.timeout * 4).out.splitlines()
        return [json.loads(line) for line in lines if line.startswith("[")]


def _unpacked(blob: Path) -> Iterator[bytes]:
    try:
        with gzip_ng.open(blob, "rb") as stream:  # type: ignore[no-untyped-call]
            yield from read_chunks(stream)
    except (gzip_ng.BadGzipFile, EOFError, zlib_ng.error):  # type: ignore[misc]
        blob.unlink()
        raise SurroundingsError(
            f"the cached layer {blob} was damaged, and is removed", "build again"
        ) from None


def _shared(layers: Sequence[LayerBlob], stack: Sequence[str]) -> int:
    """Return how many of the lowest layers a stack has."""
    count = 0
    for layer, diff_id in zip(layers, stack, strict=False):
        if layer.diff_id != diff_id:
            break
        count += 1
    return count
