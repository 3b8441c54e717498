"""A bundle: a folder with all that a build of one lock would fetch.

bundle.json        the lock's id, and the hash of every other file
env.lock.toml      the lock that it was made for
images/            base.tar, and builder.tar where extensions are compiled
wheels/            the locked wheels, and those that compile the extensions
inputs/            uv, Python and apt packages, as in a build context
sources/           the extensions that come from an index or from git
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.image.render.steps import wheel_steps
from envlock.model.bases import Base
from envlock.model.codec import decode, encode
from envlock.model.errors import InputError
from envlock.model.findings import Finding, error
from envlock.model.identity import canonical_json
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, Sha256
from envlock.packages.cache import hash_of
from envlock.system.downloads import hash_file
from envlock.system.files import read_bytes

FORMAT = 1
MANIFEST = "bundle.json"
WHEELS = "wheels"
SOURCES = "sources"


class Manifest(NamedTuple):
    lock_id: str
    files: Mapping[str, Sha256]
    format: int = FORMAT


def images_of(lock: Lock) -> dict[str, Base]:
    """Return the lock's images, by their paths in a bundle."""
    builder = {"images/builder.tar": lock.builder} if lock.builder else {}
    return {"images/base.tar": lock.base_facts} | builder


def wheels_of(lock: Lock) -> dict[str, tuple[str, LockedPackage]]:
    """Return each wheel's package, by its path in a bundle."""
    packages = [pair for step in wheel_steps(lock) for pair in step.wheels.items()]
    return {f"{WHEELS}/{package.file}": (name, package) for name, package in packages}


def write_manifest(folder: Path, lock_id: str) -> Manifest:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest = Manifest(lock_id, {path.relative_to(folder).as_posix(): hash_file(path) for path in paths})
    (folder / MANIFEST).write_text(canonical_json(encode(manifest)))
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    fix = "name the folder that `envlock bundle` wrote"
    if not path.is_file():
        raise InputError(f"not a bundle: it has no {MANIFEST}", fix, file=str(folder))

    try:
        data = json.loads(read_bytes(path, 2**24))
        if data["format"] <= FORMAT:
            manifest = decode(Manifest, data)
            if not any(name.startswith("/") or ".." in name.split("/") for name in manifest.files):
                return manifest
            raise ValueError
    except (ValueError, KeyError, TypeError, RecursionError, InputError):
        raise InputError("not the list of a bundle's files", fix, file=str(path)) from None
    message = f"format {data['format']} is newer than this envlock, which reads format {FORMAT}"
    raise InputError(message, "upgrade envlock", file=str(path))


def check_files(folder: Path, manifest: Manifest, lock: Lock) -> Iterator[Finding]:
    """Hold each file against the lock's hash for it, or where the lock has none, the bundle's own."""
    wheels = {path: package.sha256 for path, (_, package) in wheels_of(lock).items()}
    expected = {**dict.fromkeys(images_of(lock), ""), **manifest.files, **lock.build.files, **wheels}
    for name, sha256 in expected.items():
        path = folder / name
        fix = (
            "copy the bundle again"
            if manifest.files.get(name) == sha256
            else "run `envlock bundle` for this lock"
        )
        if not path.is_file():
            yield error("bundle-incomplete", "image", f"{folder} lacks {name}", fix)
        elif (found := hash_of(path.resolve())) != sha256:
            yield error("bundle-mismatch", "image", f"{path} has the hash {found}, not {sha256}", fix)
