"""Get uv for the image's platform: this machine's own if it is the same file, else from uv's wheel."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from uv import find_uv_bin

from envlock.binaries.archives import open_wheel
from envlock.model.build_inputs import Installer
from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.findings import error
from envlock.model.hardware import MACHINES, Platform
from envlock.model.packages import LockedPackage
from envlock.packages.cache import hash_of
from envlock.packages.index.client import Indexes
from envlock.system.downloads import cache_path, cached
from envlock.system.files import write_atomically
from envlock.system.settings import Settings

_FIX = (
    "put uv's wheel for that platform on the index or in the wheelhouse, or run `envlock solve --upgrade uv`"
)


@cache
def own_uv() -> tuple[Installer, str]:
    """Return the uv that envlock itself runs, and the text that names its wheel's tags."""
    own = distribution("uv")
    return Installer(own.version, hash_of(Path(find_uv_bin()))), own.read_text("WHEEL") or ""


def choose_installer(platform: Platform, settings: Settings) -> Installer:
    """Return the version of uv that envlock itself runs."""
    own, tags = own_uv()
    if _runs_on(tags, platform):
        return own
    version = own.version
    for sha256 in _from_wheels(version, platform, settings):
        return Installer(version, sha256)
    raise SurroundingsError(f"the index has no uv {version} for {platform}", _FIX)


def fetch_installer(installer: Installer, platform: Platform, settings: Settings) -> Path:
    with suppress(OSError):
        if hash_of(own := Path(find_uv_bin())) == installer.sha256:
            return own
    if path := cached(installer.sha256):
        return path

    found = None
    for found in _from_wheels(installer.version, platform, settings):
        if found == installer.sha256:
            return cache_path(found)

    if found is None:
        raise SurroundingsError(f"the index has no uv {installer.version} for {platform}", _FIX)
    message = f"uv {installer.version} has the hash {found}, and the lock has {installer.sha256}"
    raise Refusal(error("hash-mismatch", "python", message, "check the index that served it"))


def _runs_on(tags: str, platform: Platform) -> bool:
    """Say whether wheel tags promise a program that runs on every glibc that a CUDA base has."""
    return bool(re.search(rf"manylinux(?:2014|_2_17)_{MACHINES[platform]}", tags))


def _from_wheels(version: str, platform: Platform, settings: Settings) -> Iterator[str]:
    """Yield the hash of the executable in each fitting wheel, once that executable is in the cache."""
    indexes = Indexes(settings)
    for file in indexes.files("uv"):
        if file.version == version and _runs_on(file.name, platform):
            locked = LockedPackage(
                version=version, index="pypi", file=file.name, sha256=indexes.with_hash(file).sha256 or ""
            )
            with open_wheel(indexes.fetch("uv", locked)) as wheel:
                try:
                    executable = wheel.read(f"uv-{version}.data/scripts/uv", 2**28)
                except InputError as problem:
                    raise SurroundingsError(str(problem), _FIX) from None
            sha256 = hashlib.sha256(executable).hexdigest()
            write_atomically(cache_path(sha256), executable)
            yield sha256
