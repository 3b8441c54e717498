"""A cache of files by their SHA-256. An entry is checked whenever it is taken, so damage does no harm."""

import hashlib
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Layer, error
from envlock.system.cache import CacheFolder
from envlock.system.files import replacing


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_path(sha256: str) -> Path:
    return CacheFolder.FILES.path / sha256


def cached(sha256: str) -> Path | None:
    path = cache_path(sha256)
    return path if path.is_file() and hash_file(path) == sha256 else None


def local_path(location: str | Path) -> Path | None:
    """Return the path that a location names; None for one on a server."""
    if str(location).startswith("file:"):
        return Path(unquote(urlsplit(str(location)).path))
    return None if "://" in str(location) else Path(location)


def verify_file(path: Path, sha256: str, layer: Layer) -> Path:
    if not path.is_file():
        raise SurroundingsError(f"{path} does not exist")
    if (found := hash_file(path)) != sha256:
        message = f"{path} has the hash {found}, not the expected {sha256}"
        raise Refusal(error("hash-mismatch", layer, message, "replace it with the file that was locked"))
    return path


def copy_file(source: Path, target: Path, mode: int = 0o644) -> None:
    with replacing(target) as scratch:
        shutil.copyfile(source, scratch)
        scratch.chmod(mode)
