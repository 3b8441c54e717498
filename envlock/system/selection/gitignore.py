"""Asking git what it ignores. If git cannot answer, that is an error: a guess could ship a secret."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from envlock.model.errors import SurroundingsError
from envlock.system.process import execute

NAME = ".gitignore"
# The runner keeps only the end of very long output.
_NAMES_PER_CALL = 5000
# Git sets some of these for its hooks. They would point every call at the hook's own repository.
_CLEARED = dict.fromkeys(
    ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_LITERAL_PATHSPECS")
)


def is_repository(folder: Path) -> bool:
    """Return whether a folder is the top of a repository. In a submodule or a worktree, .git is a file."""
    return (folder / ".git").is_file() or (folder / ".git" / "objects").is_dir()


def repository_of(folder: Path) -> Path | None:
    return next(filter(is_repository, (folder, *folder.parents)), None)


class GitIgnore:
    """What git ignores below the folder `top`.

    If that is no repository, as after `rsync`, its .gitignore files still count.
    """

    def __init__(self, top: Path) -> None:
        self.top = top
        self._is_repository = is_repository(top)

    def ignored(self, paths: Collection[Path]) -> set[Path]:
        """Return those of the paths that git ignores. It never ignores what it tracks."""
        by_name = {path.relative_to(self.top).as_posix(): path for path in paths}
        if self._is_repository:
            names = [name for name in self._matching(list(by_name)) if name not in self._tracked]
        else:
            names = self._matching_without_repository(list(by_name))
        return {by_name[name] for name in names}

    @cached_property
    def _tracked(self) -> set[str]:
        """The files that git tracks, and the folders that hold one."""
        return _with_folders(self._git("ls-files", "-z"))

    def _matching(self, names: Sequence[str], *options: str) -> list[str]:
        found = []
        for start in range(0, len(names), _NAMES_PER_CALL):
            # Without the ./, git would read a name that starts with a colon as a pattern.
            listing = "".join(f"./{name}\0" for name in names[start : start + _NAMES_PER_CALL])
            # With the index, git would search all of it for each name.
            found += self._git(*options, "check-ignore", "--no-index", "--stdin", "-z", stdin=listing)
        return [name.removeprefix("./") for name in found]

    def _matching_without_repository(self, names: Sequence[str]) -> list[str]:
        folders = _with_folders({posixpath.dirname(name) for name in names}) | {""}
        if not any((self.top / folder / NAME).is_file() for folder in folders):
            return []

        with tempfile.TemporaryDirectory(prefix="envlock-") as empty:
            self._git("init", "--quiet", "--bare", "--template=", empty)
            options = (f"--git-dir={empty}", "--work-tree=.", "-c", f"core.excludesFile={os.devnull}")
            return self._matching(names, *options)

    def _git(self, *arguments: str, stdin: str = "") -> list[str]:
        """Run git, and return the names that it prints."""
        if not shutil.which("git"):
            message = f"git is not installed, so envlock cannot tell which files in {self.top} it ignores"
            raise SurroundingsError(message, "install git, so that those files stay out of the image")

        command = ["git", "-c", "core.fsmonitor=", *arguments]
        ran = execute(command, stdin=os.fsencode(stdin), cwd=self.top, env=_CLEARED, timeout=120)
        nothing_ignored = ran.code == 1 and "check-ignore" in arguments
        if ran.code and not nothing_ignored:
            cause = " ".join(ran.err.split()) or "it gave no answer"
            message = f"git cannot tell which files in {self.top} it ignores: {cause}"
            raise SurroundingsError(message, "make `git status` work in that folder, and try again")
        return os.fsdecode(ran.stdout).split("\0")[:-1]


def _with_folders(names: Collection[str]) -> set[str]:
    """Return the names, and the names of all folders above them."""
    found = set()
    for name in names:
        path = name
        while path and path not in found:
            found.add(path)
            path = posixpath.dirname(path)
    return found
