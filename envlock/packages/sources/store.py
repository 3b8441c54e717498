"""Getting the files of a source, wherever it is, and holding them against the lock."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.direct import file_name_in, git_source, source_kind
from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.extensions import Extension
from envlock.model.findings import Finding, error
from envlock.model.packages import LockedPackage
from envlock.model.secrets import without_credentials
from envlock.packages.cache import recall_or_learn
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.settings import PYPI
from envlock.packages.sources.archives import unpack
from envlock.packages.sources.git import pack_commit
from envlock.packages.sources.needs import BuildNeeds, build_needs
from envlock.requirements.metadata import Metadata, read_metadata
from envlock.system.cache import CacheFolder
from envlock.system.downloads import hash_file
from envlock.system.replies import HttpError
from envlock.system.selection.earlier_rule import earlier_source_files
from envlock.system.selection.rule import TeamFiles
from envlock.system.trees import copy_tree, tree_digest


class SourceFacts(NamedTuple):
    """`sha256` is of its archive or, for a folder or a commit, of the names and contents of its files."""

    sha256: str
    metadata: Metadata
    needs: BuildNeeds


def read_archive(archive: Path, sha256: str) -> SourceFacts:
    """Return the facts of an sdist, which are kept by its hash."""

    def read() -> SourceFacts:
        with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
            tree = Path(scratch, "source")
            return _facts(sha256, tree, unpack(archive, tree), archive.name)

    return recall_or_learn(SourceFacts, sha256, read)


def _facts(sha256: str, tree: Path, files: Collection[str], shown: str) -> SourceFacts:
    metadata = read_metadata(tree, shown)
    return SourceFacts(sha256, metadata, build_needs(metadata, files))


class Sources:
    """Reads sources from the team's folders, from the network, or from the bundle's folder `saved`.

    `written` are URLs as the user wrote them; the lock has them without their credentials.
    `locked` has the hash that the present lock gives each source, by its location.
    """

    def __init__(
        self,
        files: TeamFiles,
        indexes: Indexes,
        written: Iterable[str] = (),
        saved: Path | None = None,
        locked: Mapping[str, str] = EMPTY,
    ) -> None:
        self.folder = files.home
        self.indexes = indexes
        self._files = files
        self._locked = locked
        self._written = {without_credentials(location): location for location in written}
        self._saved = saved

    def with_credentials(self, location: str) -> str:
        """Return a location as the file gives it, with its credentials.

        As in pip's files, `${NAME}` stands for a variable.
        """
        return os.path.expandvars(self._written.get(location, location))

    def read(self, source: Extension) -> SourceFacts:
        """Return the facts of a source as it is now. Its hash may be empty, and is not checked."""
        if source.commit:
            return recall_or_learn(
                SourceFacts, f"{source.commit} {source.source}", lambda: self._read_tree(source)
            )
        path = self._path_of(source)
        return self._read_tree(source) if path.is_dir() else read_archive(path, hash_file(path))

    def _read_tree(self, source: Extension) -> SourceFacts:
        with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
            tree, files, digest = self._open(source, Path(scratch, "source"))
            return _facts(digest, tree, files, source.source)

    def change_in(self, name: str, location: str, sha256: str) -> Finding | None:
        """Say, offline, that a folder or a file on this disk is no longer the locked one."""
        if source_kind(location) != "path":
            return None
        path = self.folder / location
        if path.is_dir():
            found = self._hash_folder(location, self._files.of_source(location).names)
        else:
            found = hash_file(path) if path.is_file() else ""
        return None if found == sha256 else changed(name, location)

    def place(self, source: Extension, target: Path) -> None:
        """Write the locked files, or refuse."""
        tree, files, digest = self._open(source, target)
        if tree != target:
            copy_tree(tree, files, target)
        if source.sha256 not in ("", digest):
            raise Refusal(changed(source.name, source.source))

    def archive(self, source: Extension) -> Path:
        """Return the file that holds a source that is not on this disk."""
        name = archive_name(source)
        if self._saved:
            if not (self._saved / name).is_file():
                raise InputError(f"the bundle lacks the source of {source.name}", "make it again")
            return self._saved / name
        if source.commit:
            if not (packed := CacheFolder.SOURCES.path / name).is_file():
                pack_commit(git_source(self.with_credentials(source.source)), source.commit, packed)
            return packed
        if source_kind(source.source) == "url":
            return self.download(source.name, source.source, source.sha256)

        sdist = LockedPackage(
            version=source.version or "0", index=source.index_name or PYPI, file=name, sha256=source.sha256
        )
        return self.indexes.fetch(source.name, sdist)

    def wheel(self, name: str, package: LockedPackage) -> Path:
        """Return a locked wheel on this disk, with its hash checked."""
        in_wheelhouse = any(
            file.name == package.file for file in (self.indexes.wheelhouse or {}).get(name, ())
        )
        if package.url is None or in_wheelhouse:
            return self.indexes.fetch(name, package)
        if source_kind(package.url) == "url":
            return self.download(name, package.url, package.sha256)
        if finding := self.change_in(name, package.url, package.sha256):
            raise Refusal(finding)
        return self.folder / package.url

    def download(self, name: str, url: str, sha256: str | None) -> Path:
        address, _, stated = self.with_credentials(url).partition("#sha256=")
        file = IndexFile(file_name_in(url), address.partition("#")[0], sha256 or stated or None)
        try:
            return Path(self.indexes.download(file).url)
        except HttpError as problem:
            if problem.status not in (401, 403):
                raise
            # The lock has no credentials, so those in another package's requirement are not kept.
            fix = "give its URL with a valid login or token in python.packages, or put the login in ~/.netrc"
            raise SurroundingsError(problem.message, fix) from None

    def _path_of(self, source: Extension) -> Path:
        path = self.folder / source.source if source_kind(source.source) == "path" else self.archive(source)
        if not path.exists():
            raise InputError(f"there is no {source.source}", "give the path from the lock file's folder")
        return path

    def _open(self, source: Extension, scratch: Path) -> tuple[Path, Sequence[str], str]:
        """Return the folder that holds its files, their names, and the hash that locks them."""
        path = self._path_of(source)
        if path.is_dir():
            names = self._files.of_source(source.source).names
            return path, names, self._hash_folder(source.source, names)

        files = unpack(path, scratch)
        return scratch, files, tree_digest(scratch, files) if source.commit else hash_file(path)

    def _hash_folder(self, location: str, names: Sequence[str]) -> str:
        """Hash a folder's files. While they are unchanged, a hash that an earlier release locked stays."""
        folder = self.folder / location
        digest = tree_digest(folder, names)
        locked = self._locked.get(location)
        if locked and locked != digest:
            # The earlier rule reads more files, and may find too many or one that is unreadable.
            with suppress(InputError, OSError):
                if locked == tree_digest(folder, earlier_source_files(self._files, location)):
                    return locked
        return digest


def archive_name(source: Extension) -> str:
    """Return the name of a source's file in the cache and in a bundle."""
    if source.commit:
        return f"{source.commit}-{hashlib.sha256(source.source.encode()).hexdigest()[:8]}.tar"
    if source_kind(source.source) == "url":
        return f"{source.sha256[:16]}-{file_name_in(source.source)}"
    return source.file or ""


def changed(name: str, location: str) -> Finding:
    upgrade = "" if source_kind(location) == "path" else f" --upgrade {name}"
    message = f"{location} has changed since it was locked"
    return error("extension-changed", "code", message, f"run `envlock solve{upgrade}`")
