"""An assembled image as a plain value, and its OCI manifest."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envlock.containers.registry.client import digest_of_bytes
from envlock.model.bases import parse_digest

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
TAR_TYPE = "application/vnd.oci.image.layer.v1.tar"
GZIP_TYPE = f"{TAR_TYPE}+gzip"

_KEY = "envlock.layer.key"
_OUTLINE = "envlock.layer.outline"


class LayerBlob(NamedTuple):
    """A finished layer. `digest` and `size` are of the compressed blob, and `diff_id` is of the tar in it.

    `key` is a hash of all that the layer was made from; a base's layers have none. `outline` is explained in
    outline.py. The blob is in `file`, or else in the registry's `repository`. `tar_size` is known only of
    a layer that was made here.
    """

    digest: str
    diff_id: str
    size: int
    key: str = ""
    outline: str = ""
    media_type: str = GZIP_TYPE
    file: Path | None = None
    repository: str | None = None
    tar_size: int | None = None


class Assembled(NamedTuple):
    """An image: the exact bytes of its manifest and config, and its layers from the lowest up."""

    manifest: bytes
    config: bytes
    layers: tuple[LayerBlob, ...]

    @property
    def digest(self) -> str:
        return digest_of_bytes(self.manifest)

    @property
    def config_digest(self) -> str:
        return digest_of_bytes(self.config)


def compact_json(data: Any) -> bytes:
    return json.dumps(data, sort_keys=True, separators=(",", ":")).encode()


def image_of(config: Mapping[str, Any], layers: Sequence[LayerBlob]) -> Assembled:
    """Return the image with these layers. `config` lacks only the list of them."""
    rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]}
    config_bytes = compact_json({**config, "rootfs": rootfs})
    return Assembled(manifest_of(config_bytes, layers), config_bytes, tuple(layers))


def manifest_of(config: bytes, layers: Sequence[LayerBlob]) -> bytes:
    return compact_json(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": {"mediaType": CONFIG_TYPE, "digest": digest_of_bytes(config), "size": len(config)},
            "layers": [_descriptor(layer) for layer in layers],
        }
    )


def read_layers(manifest: bytes, config: bytes, repository: str) -> tuple[LayerBlob, ...]:
    """Return the layers of an image in a registry, with their keys if envlock assembled it."""
    diff_ids = json.loads(config)["rootfs"]["diff_ids"]
    layers = []
    for descriptor, diff_id in zip(json.loads(manifest)["layers"], diff_ids, strict=True):
        annotations = descriptor.get("annotations") or {}
        layer = LayerBlob(
            digest=parse_digest(descriptor["digest"]),
            diff_id=parse_digest(diff_id),
            size=int(descriptor["size"]),
            key=annotations.get(_KEY, ""),
            outline=annotations.get(_OUTLINE, ""),
            media_type=_as_oci_type(descriptor["mediaType"]),
            repository=repository,
        )
        layers.append(layer)
    return tuple(layers)


def _descriptor(layer: LayerBlob) -> dict[str, Any]:
    descriptor: dict[str, Any] = {"mediaType": layer.media_type, "digest": layer.digest, "size": layer.size}
    if layer.key:
        descriptor["annotations"] = {_KEY: layer.key}
        if layer.outline:
            descriptor["annotations"][_OUTLINE] = layer.outline
    return descriptor


def _as_oci_type(media_type: str) -> str:
    """Return OCI's name for a layer's type, which a manifest of Docker's calls by another."""
    for compression in ("gzip", "zstd"):
        if media_type.endswith(compression):
            return f"{TAR_TYPE}+{compression}"
    return TAR_TYPE
