"""Standalone Pythons: python-build-standalone's archives, as uv knows them."""

# Loading an HTTP library takes a tenth of a warm solve, so it waits until a request is made.
# ruff: noqa: PLC0415

import json
import os
import tempfile
from pathlib import Path
from urllib.parse import quote, unquote

from uv import find_uv_bin

from envlock.model.build_inputs import StandalonePython
from envlock.model.errors import SurroundingsError
from envlock.model.facts import Facts
from envlock.model.hardware import MACHINES, Platform
from envlock.model.tables.image import PythonBuild
from envlock.model.versions import Dotted
from envlock.system.downloads import cache_path, cached, copy_file, hash_file, local_path
from envlock.system.process import execute
from envlock.system.settings import Settings

_SHAPE_THE_LIST = ("UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_PREFERENCE", "UV_NO_MANAGED_PYTHON")


def find_python(version: Dotted, platform: Platform, facts: Facts) -> StandalonePython | None:
    """Return the newest build of a version: from the catalog with its hash, else from uv's own list
    without.
    """
    known = [
        StandalonePython(version=row.version, release=row.release, file=row.file, sha256=row.sha256)
        for row in facts.table(PythonBuild)
        if row.platform == platform and row.version.starts_with(version)
    ] or [
        StandalonePython(found, *map(unquote, url.split("/")[-2:]))
        for found, url in _ask_uv_for_releases(platform)
        if found.starts_with(version)
    ]
    return max(known, key=lambda python: python.version, default=None)


def fetch_python(python: StandalonePython, platform: Platform, settings: Settings) -> Path:
    """Return the archive on this machine, verified if its hash is locked."""
    if python.sha256 and (path := cached(python.sha256)):
        return path
    mirror = (
        settings.python_mirror or os.environ.get("UV_PYTHON_INSTALL_MIRROR") or python_home(platform)
    ).rstrip("/")
    folder = local_path(mirror)
    location = (
        folder / python.release / python.file if folder else f"{mirror}/{python.release}/{quote(python.file)}"
    )
    try:
        if python.sha256:
            from envlock.system.http import Http

            return Http(settings).fetch(location, python.sha256)
        with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
            if not isinstance(location, Path):
                from envlock.system.http import Http

                Http(settings).download(location, Path(scratch, "python"), None)
                location = Path(scratch, "python")
            copy_file(location, path := cache_path(hash_file(location)))
        return path
    except (SurroundingsError, OSError) as problem:
        raise SurroundingsError(
            f"cannot get Python {python.version}: {problem}",
            "name a mirror of python-build-standalone (a URL or a folder) in ENVLOCK_PYTHON_MIRROR; "
            'or ask for the version that the distro has, and add "python3" to image.apt',
        ) from None


def python_home(platform: Platform) -> str:
    """Return the URL from which uv gets standalone Pythons."""
    for _, url in _ask_uv_for_releases(platform):
        return url.rsplit("/", 2)[0]
    raise SurroundingsError("uv lists no standalone Python", "name a mirror in ENVLOCK_PYTHON_MIRROR")


def _ask_uv_for_releases(platform: Platform) -> list[tuple[Dotted, str]]:
    """Return the releases that the installed uv knows, with their URLs. It asks no server."""
    every = ["--all-versions", "--all-platforms", "--all-arches", "--only-downloads"]
    command = [find_uv_bin(), "python", "list", *every, "--offline", "--no-config", "--output-format=json"]
    ran = execute(command, timeout=60, env=dict.fromkeys(_SHAPE_THE_LIST))
    return [
        (Dotted(build["version"]), build["url"])
        for build in ([] if ran.code else json.loads(ran.out))
        if build["key"] == f"cpython-{build['version']}-linux-{MACHINES[platform]}-gnu"
        and build["version"].replace(".", "").isdecimal()
        and "-install_only" in build["url"]
    ]
