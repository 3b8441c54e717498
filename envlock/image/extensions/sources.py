"""Getting an extension's source, pinning it by content, and holding it to that pin."""

import hashlib
import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import VERSION_PATTERN, Version

from envlock.image.build.trees import copy_tree, list_tree, tree_digest
from envlock.image.extensions.archives import commit_of, pack_commit, unpack
from envlock.image.extensions.metadata import Metadata, read_metadata
from envlock.model.errors import InputError, Refusal
from envlock.model.extensions import Extension, git_source, source_kind
from envlock.model.findings import Finding, error
from envlock.model.packages import LockedPackage, canonical_name
from envlock.model.spec.python import requirement_name
from envlock.packages.index.client import Indexes
from envlock.system.downloads import hash_file
from envlock.system.settings import cache_dir

# What building or testing a project in place leaves behind.
_PRODUCTS = ("build", "dist", "venv", "*.egg-info", ".eggs", ".tox", "*.cpython-*.so", "*.abi3.so", "*.o")


class Pinned(NamedTuple):
    extension: Extension
    metadata: Metadata


class Sources:
    """`folder` is the lock file's; `leave` holds envlock's own files there; `saved` is a bundle's sources."""

    def __init__(
        self, folder: Path, leave: Collection[Path], indexes: Indexes, saved: Path | None = None
    ) -> None:
        self._folder, self._leave, self._indexes, self._saved = folder, leave, indexes, saved

    def pin(self, source: str, kept: Extension | None = None) -> Pinned:
        """Lock a source as it is now. One on an index or in git stays at `kept`, if given."""
        kind = source_kind(source)
        extension = kept if kept and kind != "path" else self._choose(source)
        with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
            tree, _, digest = self._open(extension, Path(scratch, "source"))
            metadata = read_metadata(tree, source)
        if extension.sha256 not in ("", digest):
            raise Refusal(_changed(extension))
        name = extension.name or metadata.name or canonical_name(self._last_word(source))
        if not re.fullmatch(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?", name):
            raise InputError(f"{name!r}, from {source}, is not a package's name", "name it in pyproject.toml")
        version = extension.version or metadata.version
        return Pinned(extension._replace(name=name, sha256=digest, version=version), metadata)

    def change_in(self, extension: Extension) -> Finding | None:
        """Offline: how a source on this disk is no longer the locked one."""
        if source_kind(extension.source) != "path":
            return None
        path = self._folder / extension.source
        found = tree_digest(path, self._files(path)) if path.is_dir() else path.is_file() and hash_file(path)
        return None if found == extension.sha256 else _changed(extension)

    def place(self, extension: Extension, target: Path) -> None:
        """Write the locked files, or refuse."""
        tree, names, digest = self._open(extension, target)
        if tree != target:
            copy_tree(tree, names, target)
            digest = tree_digest(target, names)
        if digest != extension.sha256:
            raise Refusal(_changed(extension))

    def archive(self, extension: Extension) -> Path:
        """The file that holds a source on an index or in git."""
        source = extension.source
        name = extension.file or f"{extension.commit}-{hashlib.sha256(source.encode()).hexdigest()[:8]}.tar"
        if self._saved:
            if not (self._saved / name).is_file():
                raise InputError(f"the bundle lacks the source of {extension.name}", "make it again")
            return self._saved / name
        if extension.commit:
            if not (packed := cache_dir() / "sources" / name).is_file():
                pack_commit(git_source(source), extension.commit, packed)
            return packed
        sdist = LockedPackage(
            extension.version or "0", extension.index_name or "pypi", name, extension.sha256
        )
        return self._indexes.fetch(extension.name, sdist)

    def _open(self, extension: Extension, scratch: Path) -> tuple[Path, list[str], str]:
        """The folder that holds its files, their names, and the hash that locks them."""
        local = source_kind(extension.source) == "path"
        path = self._folder / extension.source if local else self.archive(extension)
        if path.is_dir():
            names = self._files(path)
            return path, names, tree_digest(path, names)
        if not path.is_file():
            raise InputError(f"there is no {extension.source}", "give the path from the lock file's folder")
        names = unpack(path, scratch)
        return scratch, names, tree_digest(scratch, names) if extension.commit else hash_file(path)

    def _files(self, tree: Path) -> list[str]:
        names = list_tree(tree, self._leave, _PRODUCTS)
        for name in names:
            if (path := tree / name).is_symlink() and (
                path.readlink().is_absolute() or not path.resolve().is_relative_to(tree.resolve())
            ):
                fix = "copy what it points to into the project, or list it in the project's .dockerignore"
                raise InputError(f"the link {path} leads out of the project", fix)
        return names

    def _choose(self, source: str) -> Extension:
        if source_kind(source) == "index":
            return self._newest_sdist(source)
        commit = commit_of(git_source(source)) if source_kind(source) == "git" else None
        return Extension("", source, "", commit=commit)

    def _newest_sdist(self, source: str) -> Extension:
        name, wanted = requirement_name(source), Requirement(source).specifier
        index = self._indexes.home_of(name)
        files = [file for file in self._indexes.files(name, index) if not file.is_wheel]
        files = [file for file in files if not file.yanked or str(wanted).startswith("==")]
        sdists = {file.version: file for file in sorted(files, key=lambda file: file.name, reverse=True)}
        fitting = list(wanted.filter(filter(_is_version, sdists)))
        if not fitting:
            fix = "check the name and version; a package that has wheels belongs in python.packages"
            raise Refusal(error("extension-not-found", "code", f"no sdist satisfies {source}", fix))
        file = sdists[max(fitting, key=Version)]
        digest = self._indexes.sha256_of(file)
        return Extension(name, source, digest, str(Version(file.version)), file.name, index)

    def _last_word(self, source: str) -> str:
        if source_kind(source) == "git":
            url, _, folder = git_source(source)
            return Path(folder or url).name.removesuffix(".git")
        return (self._folder / source).resolve().name


def _is_version(text: str) -> bool:
    return bool(re.fullmatch(VERSION_PATTERN, text, re.VERBOSE | re.IGNORECASE))


def _changed(extension: Extension) -> Finding:
    message = f"the extension {extension.source} has changed since it was locked"
    upgrade = "" if source_kind(extension.source) == "path" else f" --upgrade {extension.name}"
    return error("extension-changed", "code", message, f"run `envlock solve{upgrade}`")
