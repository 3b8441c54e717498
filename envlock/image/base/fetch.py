"""Pull a pinned base, and read its files in the engine or in its registry."""

import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from envlock import __version__
from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.registry.client import Image, Registry, digest_of_bytes
from envlock.containers.registry.hosts import pull_name
from envlock.image.base.config import search_path
from envlock.image.base.contents import BaseContents, read_contents
from envlock.model.bases import Base
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding, error
from envlock.model.hardware import Platform
from envlock.packages.cache import recall_or_learn
from envlock.system.progress import Progress
from envlock.system.settings import Settings


def find_local(image: str, settings: Settings) -> tuple[Engine, ImageInfo] | None:
    """Return an image in the engine; None if it lacks it, or if no engine runs."""
    try:
        engine = Engine.find(settings)
        info = engine.inspect(image)
    except SurroundingsError:
        return None
    return (engine, info) if info else None


def vanished(base: Base) -> Finding:
    where = "this machine's engine" if base.local_id else "its registry"
    return error(
        "base-vanished",
        "image",
        f"{base.image} is no longer in {where} as {base.local_id or base.digest}",
        "run `envlock solve --upgrade image`; to stay on it, use `solve --no-registry` and `build --bundle`",
    )


def engine_name(
    base: Base, platform: Platform, engine: Engine, settings: Settings, progress: Progress
) -> str:
    """Return a name under which the engine has exactly this base, after pulling it if need be."""
    if base.local_id:
        if not engine.inspect(base.local_id):
            raise Refusal(vanished(base))
        return base.local_id

    assert base.digest, "the base is pinned first"
    name = pull_name(base.image, base.digest, settings)
    info = engine.inspect(name)
    if info and info.platform == platform:
        return name

    # An engine keeps one image for a digest, and the locked one may be of an index with several platforms.
    def manifest_digest() -> str:
        return digest_of_bytes(remote_image(base, platform, settings)[1].documents[-2])

    name = pull_name(base.image, recall_or_learn(str, f"{base.digest} {platform}", manifest_digest), settings)
    if not engine.inspect(name):
        progress(f"pulling {base.image}")
        engine.pull(name, platform)
    return name


def remote_image(base: Base, platform: Platform, settings: Settings) -> tuple[Registry, Image]:
    registry = Registry(base.image, settings)
    image = registry.image(platform, base.digest)
    if image is None:
        raise Refusal(vanished(base))
    return registry, image


def contents_of(
    base: Base, platform: Platform, settings: Settings, progress: Progress, *, no_registry: bool = False
) -> BaseContents:
    """Return what a base holds. It is read once: in the engine if one answers, else from the registry."""
    if not (base.local_id or base.digest):
        raise SurroundingsError(f"{base.image} is not pinned yet, so its files have not been read")

    def read() -> BaseContents:
        progress(f"reading the files of {base.image}")
        local = find_local(base.local_id or pull_name(base.image, base.digest or "", settings), settings)
        if local and local[1].platform == platform:
            return _from_engine(*local)
        if base.local_id:
            raise SurroundingsError(vanished(base).message, "start the engine, and load the image into it")
        if no_registry:
            raise SurroundingsError(
                f"the files of {base.image} have not been read", "leave out --no-registry"
            )

        # A build needs the image in the engine anyway, so pulling it now saves a second download.
        # The engine may lack a login or a route that envlock has, and then the registry is read.
        try:
            engine = Engine.find(settings)
            name = engine_name(base, platform, engine, settings, progress)
            return _from_engine(engine, engine.require(name))
        except SurroundingsError as problem:
            no_engine = problem

        # An engine unpacks more kinds of layer than Python does, zstd among them.
        with suppress(tarfile.TarError, zlib.error, EOFError):
            return _from_registry(base, platform, settings)
        raise no_engine

    return recall_or_learn(BaseContents, f"{__version__} {base.local_id or base.digest} {platform}", read)


def _from_engine(engine: Engine, info: ImageInfo) -> BaseContents:
    try:
        with engine.export(info.id) as stream:
            return read_contents([stream], search_path(info.config))
    except tarfile.TarError as problem:
        raise SurroundingsError(f"{engine.kind} gave a broken export of {info.id}: {problem}") from None


def _from_registry(base: Base, platform: Platform, settings: Settings) -> BaseContents:
    registry, image = remote_image(base, platform, settings)

    def layers(file: Path) -> Iterator[IO[bytes]]:
        for layer in image.layers:
            registry.save_blob(layer, file)
            with file.open("rb") as stream:
                yield stream

    with tempfile.TemporaryDirectory(prefix="envlock-") as folder:
        return read_contents(layers(Path(folder, "layer")), search_path(image.config))
