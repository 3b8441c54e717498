"""Standalone Pythons: python-build-standalone's archives, as uv knows them."""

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

_RELEASES = "https://github.com/astral-sh/python-build-standalone/releases/download"
# These would change which Pythons uv lists, or their URLs.
_SHAPE_THE_LIST = ("UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_PREFERENCE", "UV_NO_MANAGED_PYTHON")


def find_python(version: Dotted, platform: Platform, facts: Facts) -> StandalonePython | None:
    """Return the newest build of a version. One that only uv lists, and not the catalog, has no hash."""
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

    mirror = settings.python_mirror or os.environ.get("UV_PYTHON_INSTALL_MIRROR")
    # uv lists its maker's mirror, and falls back on the releases themselves.
    homes = [mirror] if mirror else dict.fromkeys((python_home(platform), _RELEASES))
    problems = []
    for home in homes:
        try:
            return _fetch_from(home.rstrip("/"), python, settings)
        except (SurroundingsError, OSError) as problem:
            problems.append(str(problem))

    raise SurroundingsError(
        f"cannot get Python {python.version}: {'; '.join(problems)}",
        "name a mirror of python-build-standalone (a URL or a folder) in ENVLOCK_PYTHON_MIRROR; "
        'or ask for the version that the distro has, and add "python3" to image.apt',
    )


def _fetch_from(home: str, python: StandalonePython, settings: Settings) -> Path:
    from envlock.system.http import Http  # noqa: PLC0415  (`render` uses this module, and is offline)

    location: str | Path = f"{home}/{python.release}/{quote(python.file)}"
    if folder := local_path(home):
        location = folder / python.release / python.file
    if python.sha256:
        return Http(settings).fetch(location, python.sha256)

    with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
        if not isinstance(location, Path):
            Http(settings).download(location, Path(scratch, "python"), None)
            location = Path(scratch, "python")
        path = cache_path(hash_file(location))
        copy_file(location, path)
    return path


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
