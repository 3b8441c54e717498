"""The one rule for which files of a folder go into an image.

It serves `image.copy`, `python.project`, path packages and extensions. From a folder it leaves out
credentials, what .dockerignore names, what git ignores, and litter.
"""

import fnmatch
import os
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from envlock.model.build_inputs import INPUTS_FOLDER
from envlock.model.errors import InputError
from envlock.model.rendered import HEADER, LITTER, OWN_FOLDER, PRODUCTS, RENDERED_FILES, RENDERED_FOLDERS
from envlock.system.selection import dockerignore
from envlock.system.selection.credentials import is_credential_name, is_private_key, is_recipe_with_secret
from envlock.system.selection.dockerignore import DockerIgnore, read_dockerignore
from envlock.system.selection.gitignore import GitIgnore, repository_of
from envlock.system.selection.walk import Entry, Reason, Selection, walk

# No pattern names this file, so one that matches it matches everything in its folder.
_ANY_FILE = "\x01"
# These only hold an empty folder in git.
_PLACEHOLDERS = {".gitkeep", ".keep", ".gitignore"}


def any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


_LITTER = any_of((*LITTER, *RENDERED_FOLDERS))
_PRODUCTS = any_of(PRODUCTS)
_RENDERED_FILES = any_of(RENDERED_FILES)


class TeamFiles:
    """The team's files around a lock file. A location is a path from that file's folder."""

    def __init__(self, lock_file: Path) -> None:
        self.home = lock_file.parent
        self.lock_files = {path.resolve() for path in (lock_file, *self.home.glob("*.lock.toml"))}

    def of_copy(self, location: str) -> Selection:
        """Select the files of a folder that is copied as it is."""
        return self._select(location, is_source=False)

    def of_source(self, location: str) -> Selection:
        """Select the files of a Python project, less what building it in place has left."""
        selection = self._select(location, is_source=True)
        if links := links_out_of(self.home / location, selection.names):
            fix = "copy what it points to into the project, or list it in .dockerignore"
            raise InputError(f"the link {self.home / location / links[0]} leads out of the project", fix)
        return selection

    def _select(self, location: str, is_source: bool) -> Selection:
        root = (self.home / location).resolve()
        ignore_files = self._dockerignores(location)
        gits = self._gits(root)

        # A folder that the user named goes in even if it is ignored. So while nothing is left of it, the
        # rules that ignore the whole folder are set aside. The rules for single files still hold.
        while True:
            git = next(iter(gits), None)
            try:
                selection = walk(root, git, partial(self._why_left_out, ignore_files, is_source))
            except OSError as problem:
                fix = "make it readable, or list it in .dockerignore"
                raise InputError(f"cannot be read: {problem.strerror}", fix, file=problem.filename) from None
            if has_content(selection):
                return selection

            is_home = root == self.home.resolve()
            if not is_home and any(each.ignores(_ANY_FILE) for each in ignore_files):
                ignore_files = [each.without_patterns_for(_ANY_FILE) for each in ignore_files]
            elif git and not (is_home and git.top == root) and git.ignored([root / _ANY_FILE]):
                del gits[0]
            else:
                return selection

    def _dockerignores(self, location: str) -> list[DockerIgnore]:
        """Return the folder's own .dockerignore, and the one beside the lock file."""
        folder = self.home / location
        as_written = os.path.normpath(location)
        behind_links = os.path.relpath(folder.resolve(), self.home.resolve())
        inside = [each for each in {as_written, behind_links} if each.split("/")[0] not in (".", "..")]
        return [read_dockerignore(folder), *(read_dockerignore(self.home, f"{each}/") for each in inside)]

    def _gits(self, root: Path) -> list[GitIgnore]:
        """Return the folders whose ignore rules may hold for `root`, the outermost first."""
        top = repository_of(root)
        home = self.home.resolve()
        tops = [top] if top else []
        if root.is_relative_to(home) and (top is None or home.is_relative_to(top)):
            tops.append(home)
        return [GitIgnore(folder) for folder in dict.fromkeys([*tops, root])]

    def _why_left_out(
        self, ignore_files: Sequence[DockerIgnore], is_source: bool, entry: Entry
    ) -> Reason | None:
        if entry.path in self.lock_files or is_litter_name(entry.path.name):
            return "litter"
        if is_source and _PRODUCTS.match(entry.name):
            return "litter"
        if is_credential_name(entry.name):
            return "credential"
        if is_dockerignored(entry, ignore_files):
            return "dockerignore"

        # Only what would otherwise go in is opened.
        if entry.git_ignores:
            return "git"
        if _is_rendered(entry):
            return "litter"
        if entry.is_folder or entry.path.is_symlink():
            return None
        if is_private_key(entry.path):
            return "credential"
        # A source's build needs its recipes, and only the wheel that it makes goes into the image.
        if not is_source and is_recipe_with_secret(entry.path):
            return "credential"
        return None


def is_litter_name(name: str) -> bool:
    return bool(_LITTER.match(name))


def has_content(selection: Selection) -> bool:
    return any(name not in (*_PLACEHOLDERS, dockerignore.NAME) for name in selection.names)


def is_dockerignored(entry: Entry, ignore_files: Sequence[DockerIgnore]) -> bool:
    if entry.is_folder:
        return any(each.ignores_all_of(entry.name) for each in ignore_files)
    return any(each.ignores(entry.name) for each in ignore_files)


def links_out_of(folder: Path, names: Collection[str]) -> list[str]:
    """Return the names of the links whose targets would not come along with the folder."""
    root = folder.resolve()
    found = []
    for name in names:
        path = root / name
        if not path.is_symlink():
            continue
        # Unlike Path.resolve, realpath takes a loop of links.
        if path.readlink().is_absolute() or not Path(os.path.realpath(path)).is_relative_to(root):
            found.append(name)
    return found


def _is_rendered(entry: Entry) -> bool:
    """Return whether `render` or `build --prepare` wrote it. The team's own files may have the same names."""
    if entry.is_folder:
        return entry.path.name == INPUTS_FOLDER and (entry.path.parent / OWN_FOLDER / "tools" / "uv").exists()
    if entry.path.is_symlink() or not _RENDERED_FILES.match(entry.path.name):
        return False
    with entry.path.open("rb") as stream:
        return HEADER.encode() in stream.readline(1000)
