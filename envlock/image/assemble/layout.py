"""An image as the files of an OCI layout, which skopeo, Apptainer and the engines read."""

from collections.abc import Mapping
from pathlib import Path

from envlock import __version__
from envlock.containers.registry.client import digest_of_bytes
from envlock.image.assemble.image import MANIFEST_TYPE, Assembled, compact_json
from envlock.image.assemble.store import blob_file
from envlock.image.bundle.images import blob_member
from envlock.model.errors import InputError
from envlock.system.downloads import copy_file
from envlock.system.files import replacing_folder, write_atomically
from envlock.system.settings import Settings

REFERENCE = "org.opencontainers.image.ref.name"
_WRITER = "envlock.version"
_TOP_NAMES = {"oci-layout", "index.json", "blobs"}


def layout_documents(manifest: bytes, config: bytes, annotations: Mapping[str, str]) -> dict[str, bytes]:
    """Return all files of a layout but the layers, by their paths."""
    entry = {
        "mediaType": MANIFEST_TYPE,
        "digest": digest_of_bytes(manifest),
        "size": len(manifest),
        "annotations": annotations,
    }
    return {
        "oci-layout": compact_json({"imageLayoutVersion": "1.0.0"}),
        "index.json": compact_json({"schemaVersion": 2, "manifests": [entry]}),
        blob_member(digest_of_bytes(manifest)): manifest,
        blob_member(digest_of_bytes(config)): config,
    }


def check_layout_target(folder: Path) -> None:
    """Refuse a place that holds anything but a layout of one image that envlock wrote."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if folder.is_dir() and {path.name for path in folder.iterdir()} == _TOP_NAMES:
        index = (folder / "index.json").read_text(errors="replace")
        # Another tool may have added images of its own.
        if index.count('"digest"') == index.count(_WRITER) == 1:
            return
    raise InputError(
        "holds other files than an image that envlock wrote", "name a new folder", file=str(folder)
    )


def write_layout(image: Assembled, tag: str, folder: Path, settings: Settings) -> None:
    """Write the image as the folder, in place of an earlier one. `tag` is its name inside the layout."""
    check_layout_target(folder)
    annotations = {REFERENCE: tag, _WRITER: __version__}
    with replacing_folder(folder) as scratch:
        for name, text in layout_documents(image.manifest, image.config, annotations).items():
            write_atomically(scratch / name, text)
        for layer in image.layers:
            copy_file(blob_file(layer, settings), scratch / blob_member(layer.digest))
