"""Hashing and copying files, so that every checkout of them gives the same image."""

import hashlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from envlock.system.downloads import hash_file


def tree_digest(root: Path, names: Collection[str]) -> str:
    """Hash the names, the contents and which files are executable: what git keeps of a tree."""
    digest = hashlib.sha256()
    for name in sorted(names):
        path = root / name
        if path.is_symlink():
            content = f"link {path.readlink()}"
        else:
            content = f"{_mode(path):o} {hash_file(path)}"
        digest.update(os.fsencode(f"{name}\0{content}\0"))
    return digest.hexdigest()


def copy_tree(root: Path, names: Collection[str], target: Path) -> None:
    make_folder(target)
    for name in names:
        if (root / name).is_symlink():
            make_folder((target / name).parent)
            (target / name).symlink_to((root / name).readlink())
        else:
            copy_file(root / name, target / name)


def copy_file(source: Path, target: Path) -> None:
    """Copy a file, with mode 755 if it is executable and 644 if not, whatever the umask."""
    make_folder(target.parent)
    shutil.copyfile(source, target)
    target.chmod(_mode(source))


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir()
        path.chmod(0o755)


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644
