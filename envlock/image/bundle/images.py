"""A base as an archive that Docker and Podman load, with the documents that tie it to its locked digest."""

import io
import json
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.registry.client import Image, RegistryError, digest_of_bytes, walk_image
from envlock.image.base.fetch import engine_name, remote_image
from envlock.model.bases import Base
from envlock.model.errors import Refusal
from envlock.model.findings import error
from envlock.model.hardware import Platform
from envlock.system.progress import Progress
from envlock.system.settings import Settings

_INDEX = "manifest.json"


def save_base(base: Base, platform: Platform, archive: Path, settings: Settings, progress: Progress) -> None:
    """Save a base from its registry, with no engine; or from the engine, if it is in no registry."""
    archive.parent.mkdir(exist_ok=True)
    if base.local_id:
        engine = Engine.find(settings)
        engine.save(engine_name(base, platform, engine, settings, progress), archive)
        archive.chmod(0o644)
        return

    registry, image = remote_image(base, platform, settings)
    layers = [blob_member(layer.digest) for layer in image.layers]
    index = [{"Config": blob_member(digest_of_bytes(image.documents[-1])), "RepoTags": [], "Layers": layers}]
    texts = {_INDEX: json.dumps(index).encode()} | {
        blob_member(digest_of_bytes(d)): d for d in image.documents
    }
    with tarfile.open(archive, "w") as tar, tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        for name, text in texts.items():
            tar.addfile(_entry(name, len(text)), io.BytesIO(text))
        for layer in dict.fromkeys(image.layers):
            registry.save_blob(layer, file := Path(scratch, "layer"))
            with file.open("rb") as stream:
                tar.addfile(_entry(blob_member(layer.digest), file.stat().st_size), stream)


def locked_config(base: Base, platform: Platform, archive: Path) -> Mapping[str, Any]:
    """Return the config of the archive's image, once its digests are seen to lead there from the lock's."""
    pin = base.local_id or base.digest or ""
    try:
        with tarfile.open(archive, "r:") as tar:
            (entry,) = json.loads(_read(tar, _INDEX))
            config = _read(tar, entry["Config"])
            if digest_of_bytes(config) == pin:
                return dict(json.loads(config))
            image = saved_image(base, platform, tar)
            if (image.digest, image.documents[-1]) == (pin, config):
                return image.config
    except (tarfile.TarError, ValueError, KeyError, TypeError, RecursionError, RegistryError):
        pass
    raise _not_it(base, archive)


def saved_image(base: Base, platform: Platform, tar: tarfile.TarFile) -> Image:
    """Follow the documents in an archive from the locked digest down to the image."""
    top = _read(tar, blob_member(base.local_id or base.digest or ""))
    return walk_image(base.image, top, platform, lambda _, digest: _read(tar, blob_member(digest)))


def _read(tar: tarfile.TarFile, name: str) -> bytes:
    stream = tar.extractfile(name)
    return stream.read(2**24) if stream else b""


def load_base(base: Base, platform: Platform, archive: Path, engine: Engine, progress: Progress) -> str:
    """Have the engine hold the archive's image, and return a name for it that no registry is asked about."""
    config = locked_config(base, platform, archive)
    name = f"localhost/envlock-base:{(base.local_id or base.digest or '')[7:19]}-{Path(platform).name}"
    if not _is_image(engine.inspect(name), config):
        progress(f"loading {base.image}")
        loaded = engine.load(archive)
        # The engine hashes each layer as it loads it, so its list ties their bytes to the config.
        if not _is_image(engine.inspect(loaded), config):
            raise _not_it(base, archive)
        engine.tag(loaded, name)
    return name


def _is_image(info: ImageInfo | None, config: Mapping[str, Any]) -> bool:
    env = (config.get("config") or {}).get("Env") or None
    layers = tuple(config["rootfs"]["diff_ids"])
    return info is not None and (info.layers, info.config.get("Env") or None) == (layers, env)


def _not_it(base: Base, archive: Path) -> Refusal:
    message = f"{archive} is not the {base.image} that the lock pins"
    return Refusal(error("bundle-mismatch", "image", message, "run `envlock bundle` for this lock"))


def blob_member(digest: str) -> str:
    """Return a blob's path in an OCI layout."""
    return f"blobs/{digest.replace(':', '/')}"


def _entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry
