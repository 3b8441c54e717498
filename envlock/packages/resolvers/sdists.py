"""Resolving with sdists while none of their code runs.

uv builds an sdist to learn what it requires, unless its metadata is static. So it is given a Python in which
every build dies before it imports anything. envlock then reads that sdist's files, tells uv, and asks again.
"""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envlock.model.errors import InputError, SurroundingsError
from envlock.packages.cache import recall, remember
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.settings import PYPI
from envlock.packages.resolvers.resolution import Stub
from envlock.packages.resolvers.stubs import as_uv_settings
from envlock.packages.sources.direct import stub_of
from envlock.packages.sources.store import read_archive
from envlock.packages.targets import InstallTarget
from envlock.system.cache import CacheFolder
from envlock.system.files import exclusive, replacing_folder

# uv runs Python in isolated mode to ask it about itself, and in the ordinary way to build.
_GUARD = "import os, sys; sys.flags.isolated or os._exit(97)\n"


def guarded_python() -> Path:
    """Return a Python that runs no build."""
    program = Path(sys.executable).resolve()
    home = CacheFolder.GUARDS.path / hashlib.sha256(f"{program} {sys.version}".encode()).hexdigest()[:16]
    guard = Path(sysconfig.get_path("purelib", "venv", {"base": "."}), "guard.pth")
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with exclusive(home.parent):
            if not (home / guard).is_file() or (home / guard).read_text() != _GUARD:
                with replacing_folder(home) as folder:
                    (folder / guard).parent.mkdir(parents=True)
                    (folder / guard).write_text(_GUARD)
                    (folder / "pyvenv.cfg").write_text(
                        f"home = {program.parent}\ninclude-system-site-packages = false\n"
                    )
                    (folder / "bin").mkdir()
                    (folder / "bin" / "python").symlink_to(program)
    except OSError as problem:
        fix = "set ENVLOCK_CACHE_DIR to a folder that takes writes"
        raise SurroundingsError(f"cannot write in {home.parent}: {problem.strerror}", fix) from None
    return home / "bin" / "python"


class _Learned(NamedTuple):
    """What was read of sdists, by the hash of each."""

    stubs: Mapping[str, Stub]


class Sdists:
    """The sdists that uv had to be told of. They are cached for each index and target."""

    def __init__(self, target: InstallTarget, indexes: Indexes) -> None:
        self._indexes = indexes
        place = indexes.settings.wheelhouse or [indexes.url_of(PYPI), *indexes.extras.values()]
        self._key = f"{target} {place}"
        self._stubs = dict((recall(_Learned, self._key) or _Learned({})).stubs)
        self._read_now: set[tuple[str, str]] = set()
        self.unreadable: dict[str, str] = {}

    def learn(self, name: str, version: str) -> bool:
        """Read one release's sdist. Return False if that has been done, and so cannot help."""
        if (name, version) in self._read_now:
            return False
        self._read_now.add((name, version))
        files = self._indexes.files(name, self._indexes.home_of(name))
        sdist = best_sdist(file for file in files if is_release(file, version))
        try:
            if sdist is None:
                raise InputError("it is not packed in a way that envlock reads")
            sdist = self._indexes.download(sdist)
            facts = read_archive(Path(sdist.url), sdist.sha256 or "")
        except InputError as problem:
            self.unreadable[f"{name}!={version}"] = (
                f"the source of {name} {version} is unusable: {problem.message}"
            )
            return True

        self._forget(name, version)
        self._stubs[facts.sha256] = stub_of(name, version, facts)
        remember(_Learned, self._key, _Learned(self._stubs))
        return True

    def forget_if_replaced(self, name: str, version: str, files: Iterable[IndexFile]) -> bool:
        """Drop what was read in an earlier run of a file that the index no longer has, and say so."""
        hashes = {file.sha256 for file in files if not file.is_wheel}
        known = [
            sha256 for sha256, stub in self._stubs.items() if (stub.name, stub.version) == (name, version)
        ]
        if not known or (name, version) in self._read_now or known[0] in hashes:
            return False
        self._forget(name, version)
        return True

    def _forget(self, name: str, version: str) -> None:
        self._stubs = {
            key: stub for key, stub in self._stubs.items() if (stub.name, stub.version) != (name, version)
        }

    def as_settings(self) -> list[str]:
        """Return the lines of a uv.toml."""
        return [line for stub in self._stubs.values() for line in as_uv_settings(stub)]


def best_sdist(files: Iterable[IndexFile]) -> IndexFile | None:
    """Among one release's files, return the .tar.gz, or else any other source archive."""
    sdists = [file for file in files if not file.is_wheel and file.version]
    return min(sdists, key=lambda file: (not file.name.endswith(".tar.gz"), file.name), default=None)


def is_release(file: IndexFile, version: str) -> bool:
    try:
        return Version(file.version) == Version(version)
    except ValueError:
        return False
