"""The files by which earlier releases hashed a source folder.

Their locks must keep their ids, so such a hash still counts while the folder is unchanged. What goes into the
image is decided by `rule.py` alone.
"""

import re
from pathlib import Path

from envlock.model.build_inputs import INPUTS_FOLDER, UV_PATH
from envlock.model.rendered import LITTER, PRODUCTS
from envlock.system.selection import dockerignore
from envlock.system.selection.gitignore import GitIgnore, repository_of
from envlock.system.selection.rule import TeamFiles, any_of, is_dockerignored
from envlock.system.selection.walk import Entry, Reason, walk

_LITTER = any_of((*LITTER, ".env"))
_PRODUCTS = any_of(PRODUCTS)
_RENDERED = re.compile(r"Dockerfile(.*)|requirements(.*)\.txt|pylock(.*)\.toml|envlock(|\..+)\.d")


def earlier_source_files(team: TeamFiles, location: str) -> tuple[str, ...]:
    """Return the names that an earlier release hashed. They include credentials."""
    root = (team.home / location).resolve()
    ignore_file = dockerignore.read_dockerignore(root)

    def why_left_out(entry: Entry) -> Reason | None:
        if entry.path in team.lock_files or _LITTER.match(entry.path.name) or _PRODUCTS.match(entry.name):
            return "litter"
        if _was_taken_for_rendered(entry.path):
            return "litter"
        if entry.name != dockerignore.NAME and is_dockerignored(entry, [ignore_file]):
            return "dockerignore"
        if entry.git_ignores:
            return "git"
        return None

    if top := repository_of(root):
        names = walk(root, GitIgnore(top), why_left_out).names
        if names:
            return names
    return walk(root, None, why_left_out).names


def _was_taken_for_rendered(path: Path) -> bool:
    """Return whether it has the name of a rendered file, and stands beside that rendering's own folder."""
    if path.name == INPUTS_FOLDER:
        return (path.parent / UV_PATH).exists() and (path.parent / "envlock.d").is_dir()
    if found := _RENDERED.fullmatch(path.name):
        variant = "".join(filter(None, found.groups()))
        return (path.parent / f"envlock{variant}.d").is_dir()
    return False
