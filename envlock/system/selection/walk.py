"""Listing a folder a level at a time, so that a folder that is left out is never opened."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from envlock.model.errors import InputError
from envlock.system.selection.gitignore import GitIgnore, is_repository

# `litter` is what nobody would miss, such as caches and envlock's own files.
Reason = Literal["litter", "credential", "dockerignore", "git"]

_MOST_FILES = 200_000
_MOST_LEVELS = 100


class Entry(NamedTuple):
    """A file, link or folder. `name` is its path from the top of the walk, and `git` its repository."""

    name: str
    path: Path
    is_folder: bool
    git: GitIgnore | None
    git_ignores: bool = False


class Selection(NamedTuple):
    """The files and links of a folder that go into an image, and why each of the others does not.

    In `left_out`, a name that ends in / is a whole folder.
    """

    names: tuple[str, ...]
    left_out: Mapping[str, Reason]


def walk(root: Path, git: GitIgnore | None, why_left_out: Callable[[Entry], Reason | None]) -> Selection:
    """List a folder, less what `why_left_out` gives a reason for."""
    names: list[str] = []
    left_out: dict[str, Reason] = {}
    folders = [Entry("", root, True, git)]

    for _ in range(_MOST_LEVELS):
        entries = [entry for folder in folders for entry in _entries_of(folder)]
        ignored = _ignored_by_git(entries)

        folders = []
        for entry in entries:
            reason = why_left_out(entry._replace(git_ignores=entry.path in ignored))
            if reason and entry.is_folder:
                left_out[f"{entry.name}/"] = reason
            elif reason:
                left_out[entry.name] = reason
            elif entry.is_folder:
                folders.append(entry)
            else:
                names.append(entry.name)

        if len(names) > _MOST_FILES:
            fix = "name a smaller folder, or list its data in .dockerignore"
            raise InputError(f"holds over {_MOST_FILES:,} files", fix, file=str(root))
        if not folders:
            return Selection(tuple(sorted(names)), dict(sorted(left_out.items())))

    fix = f"list {folders[0].name.partition('/')[0]} in .dockerignore, or flatten it"
    raise InputError(f"has folders that are nested {_MOST_LEVELS} deep or more", fix, file=str(root))


def _entries_of(folder: Entry) -> Iterable[Entry]:
    """Yield what a folder holds, less sockets, pipes and devices. Links are not followed."""
    git = folder.git
    if folder.name and is_repository(folder.path):
        # A submodule, or a clone inside the folder, has rules of its own.
        git = GitIgnore(folder.path)

    with os.scandir(folder.path) as listing:
        for each in listing:
            is_folder = each.is_dir(follow_symlinks=False)
            if is_folder or each.is_symlink() or each.is_file():
                name = f"{folder.name}/{each.name}".lstrip("/")
                yield Entry(name, folder.path / each.name, is_folder, git)


def _ignored_by_git(entries: Iterable[Entry]) -> set[Path]:
    by_repository = defaultdict(list)
    for entry in entries:
        if entry.git:
            by_repository[entry.git].append(entry.path)
    return {path for git, paths in by_repository.items() for path in git.ignored(paths)}
