"""The team's own files, read so that every checkout of them gives the same image."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import hashlib
import os
import re
import shutil
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from envlock.model.build_inputs import INPUTS_FOLDER, UV_PATH
from envlock.model.errors import InputError
from envlock.model.rendered import LITTER, PRODUCTS
from envlock.system.downloads import hash_file
from envlock.system.process import execute

_MOST_FILES = 200_000


def list_tree(root: Path, leave: Collection[Path] = (), products: Collection[str] = ()) -> list[str]:
    """Return the files and links below a folder, less what its .dockerignore names.

    `leave` holds resolved paths to skip, and `products` patterns for paths from `root`.
    """
    root = root.resolve()
    found = []
    ignore = root / ".dockerignore"

    def refuse(problem: OSError) -> None:
        raise InputError(f"cannot be read: {problem.strerror}", file=str(problem.filename))

    def wanted(path: Path) -> bool:
        below = path.relative_to(root).as_posix()
        return not (
            path in leave
            or any(fnmatchcase(path.name, pattern) for pattern in LITTER)
            or any(fnmatchcase(below, pattern) for pattern in products)
        )

    for folder, folders, files in os.walk(root, onerror=refuse):
        names = {*folders, *files} - _rendered(Path(folder), folders)
        paths = [path for name in names if wanted(path := Path(folder, name))]
        kept = {path for path in paths if path.is_symlink() or path.is_file()}
        folders[:] = [path.name for path in paths if path not in kept and path.is_dir()]
        found += [path.relative_to(root).as_posix() for path in kept]
        if len(found) > _MOST_FILES:
            raise InputError(f"holds over {_MOST_FILES} files", "name a smaller folder", file=str(root))
    return sorted(_not_ignored(root, ignore, found) if ignore.is_file() else found)


def list_source(root: Path, leave: Collection[Path] = ()) -> list[str]:
    """Return the files of a Python project, less what git ignores and what building in place leaves."""
    names = _not_git_ignored(root, list_tree(root, leave, PRODUCTS))
    for path in (root / name for name in names):
        if path.is_symlink() and (
            path.readlink().is_absolute() or root.resolve() not in path.resolve().parents
        ):
            fix = "copy what it points to into the project, or list it in the project's .dockerignore"
            raise InputError(f"the link {path} leads out of the project", fix)
    return names


def _rendered(folder: Path, folders: list[str]) -> set[str]:
    """Return what `render` or `build --prepare` wrote in a folder.

    It follows from the lock, so cannot be locked.
    """
    marks = [found[1] for name in folders if (found := re.fullmatch(r"envlock(|\..+)\.d", name))]
    if not marks:
        return set()
    forms = ("Dockerfile{}", "requirements{}.txt", "envlock{}.d", "pylock{}.toml")
    names = {form.format(mark) for form in forms for mark in marks}
    return names | ({INPUTS_FOLDER} if (folder / UV_PATH).exists() else set())


def _not_git_ignored(root: Path, names: list[str]) -> list[str]:
    """Return the names that git does not ignore.

    Outside a repository, git names none.
    """
    if not shutil.which("git"):
        return names
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    ran = execute(["git", "check-ignore", "--stdin", "-z"], stdin=listing, cwd=root, timeout=60)
    ignored = set(os.fsdecode(ran.out).split("\0"))
    # A folder that is ignored as a whole is not this repository's, such as a download kept in it.
    return [name for name in names if name not in ignored] or names


def _not_ignored(root: Path, ignore: Path, names: list[str]) -> set[str]:
    from docker.utils.build import exclude_paths

    lines = (line.strip() for line in ignore.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    patterns = [line for line in lines if line and not line.startswith("#")]
    return set(names) & set(exclude_paths(str(root), patterns, ".dockerignore"))


def tree_digest(root: Path, names: Collection[str]) -> str:
    """Hash the names, the contents and which files are executable: what git keeps of a tree."""
    digest = hashlib.sha256()
    for name in sorted(names):
        path = root / name
        content = f"link {path.readlink()}" if path.is_symlink() else f"{_mode(path):o} {hash_file(path)}"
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
    """Copy a file, with a mode that owes nothing to the umask, here or where the file was made."""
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
