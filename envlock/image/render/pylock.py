"""pylock.toml (PEP 751): the lock's packages, with where this site finds them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from packaging.markers import Marker
from packaging.pylock import (
    Package,
    PackageArchive,
    PackageDirectory,
    PackageSdist,
    PackageVcs,
    PackageWheel,
    Pylock,
)
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envlock.model.direct import ARCHIVES, git_source
from envlock.model.hardware import MACHINES
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.rendered import HEADER


def pylock_text(lock: Lock, locations: Mapping[str, str]) -> str:
    """Return the lock's packages as a pylock.toml.

    `locations` gives each package's URL, or its path from the file.
    """
    assert lock.python
    marker = f"sys_platform == 'linux' and platform_machine == '{MACHINES[lock.platform]}'"
    pylock = Pylock(
        lock_version=Version("1.0"),
        created_by="envlock",
        requires_python=SpecifierSet(f"=={lock.python.series}.*"),
        environments=[Marker(marker)],
        packages=[_package(name, pin, locations[name]) for name, pin in sorted(lock.packages.items())],
    )
    return f"# {HEADER}\n{tomlkit.dumps(pylock.to_dict())}"


def pylock_for_this_machine(packages: Mapping[str, LockedPackage], paths: Mapping[str, str]) -> str:
    """Return a pylock.toml of files that are on this disk, and that are known to install here."""
    listed = [_package(name, pin, paths[name]) for name, pin in sorted(packages.items())]
    return tomlkit.dumps(Pylock(lock_version=Version("1.0"), created_by="envlock", packages=listed).to_dict())


def _package(name: str, pin: LockedPackage, location: str) -> Package:
    package = Package(name=canonicalize_name(name))
    if pin.commit:
        url, ref, folder = git_source(location)
        source = PackageVcs(
            type="git",
            url=url,
            requested_revision=ref or None,
            commit_id=pin.commit,
            subdirectory=folder or None,
        )
        return replace(package, vcs=source)
    if pin.url and not location.endswith((".whl", *ARCHIVES)) and "://" not in location:
        return replace(package, directory=PackageDirectory(path=location))

    package = replace(package, version=Version(pin.version))
    file: dict[str, Any] = {**_place(location), "hashes": {"sha256": pin.sha256}, "size": pin.size or None}
    if pin.url:
        return replace(package, archive=PackageArchive(**file))
    if pin.is_wheel:
        return replace(package, wheels=[PackageWheel(name=pin.file, **file)])
    return replace(package, sdist=PackageSdist(name=pin.file, **file))


def _place(location: str) -> dict[str, str]:
    """Return a file's `path` or `url`. A URL loses its user, password and query, which may be a signature."""
    if "://" not in location:
        return {"path": location}
    url = urlsplit(location)
    return {"url": url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()}
