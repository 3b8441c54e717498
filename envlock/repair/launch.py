"""The text that `python -c` gets in a trial's container. Standard library only; Python 3.8 and later.

It starts as root and changes only the container's own layer, which is thrown away: it swaps some packages,
copies the team's folders, and then runs the command as the calling user. `trial.py` gives the order on stdin.

All that the command prints goes to standard error. Standard output holds only the report.
"""

from __future__ import annotations

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any, Iterable, Iterator

MARKER = "ENVLOCK-TRIAL "
# A team's folder may hold a data set. What is beyond these is linked, and so cannot be written.
_MOST_COPIED_ENTRIES = 5000
_MOST_COPIED_BYTES = 100 * 2**20
_LARGEST_COPIED_FILE = 5 * 2**20
_NEVER_COPIED = (".git", ".venv", ".envlock")


def installed(site: Path) -> dict[str, Path]:
    """Return each package's dist-info folder."""
    return {
        re.sub(r"[-_.]+", "-", info.name.partition("-")[0]).lower(): info for info in site.glob("*.dist-info")
    }


def files_of(info: Path) -> list[str]:
    """Return a package's files, as paths from site-packages."""
    try:
        lines = (info / "RECORD").read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []
    return [row[0] for row in csv.reader(lines) if row]


def all_files(site: Path) -> dict[str, list[str]]:
    return {name: files_of(info) for name, info in installed(site).items()}


def folder_owners(files: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the packages that have files in each outermost folder, but for their metadata."""
    owners: dict[str, list[str]] = {}
    for name, paths in files.items():
        for folder in {path.partition("/")[0] for path in paths if "/" in path}:
            if not folder.endswith((".dist-info", "..")):
                owners.setdefault(folder, []).append(name)
    return owners


def remove_packages(site: Path, files: dict[str, list[str]], names: list[str]) -> None:
    """Uninstall packages. A folder must go too, since Python would import an empty one."""
    going = {path for name in names for path in files.get(name, ())}
    staying = {path for name in files if name not in names for path in files[name]}
    shared_folders = {folder for path in staying for folder in _folders_above(path)}

    targets = set()
    for path in going - staying:
        own_folders = (folder for folder in _folders_above(path) if folder not in shared_folders)
        targets.add(path if path.startswith("..") else next(own_folders, path))
    for target in targets:
        # An empty mount hides a folder that is about to be filled again.
        if not os.path.ismount(site / target):
            remove(site / target)


def _folders_above(path: str) -> Iterator[str]:
    """Yield the folders that lead to a file, the outermost first."""
    place = path.find("/")
    while place >= 0:
        yield path[:place]
        place = path.find("/", place + 1)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def link_tree(source: Path, target: Path, bytecode: Path) -> None:
    """Install an unpacked wheel by linking each file.

    The folders are real ones, because a binary finds its libraries by paths such as `$ORIGIN/../../nvidia`.
    Python's bytecode goes to a folder that outlasts the trial, so each module is compiled only once.
    """
    for folder, _, names in os.walk(source):
        below = os.path.relpath(folder, source)
        place = target / below
        place.mkdir(parents=True, exist_ok=True)
        for name in names:
            _link(f"{folder}/{name}", f"{place}/{name}")

        compiled = bytecode / below.replace("/", ".")
        if below != "." and compiled.is_dir() and not (place / "__pycache__").exists():
            _link(str(compiled), f"{place}/__pycache__")


def _link(source: str, link: str) -> None:
    try:
        os.symlink(source, link)  # noqa: PTH211  (pathlib is too slow for torch's 12,000 files)
    except FileExistsError:
        remove(Path(link))
        Path(link).symlink_to(source)


def module_owners(files: dict[str, list[str]]) -> dict[str, str]:
    """Return the package of each outermost module. In a folder that several share, those are further in."""
    owners = {}
    for name in files:
        paths = [path for path in files[name] if path.endswith((".py", ".so")) and path[:2] != ".."]
        packages = {path[: -len("/__init__.py")] for path in paths if path.endswith("/__init__.py")}
        for path in paths:
            outermost = next((folder for folder in _folders_above(path) if folder in packages), path)
            owners[outermost.partition(".")[0].replace("/", ".")] = name
    return owners


class Copier:
    """Gives the command its own copy of the team's files, those nearest to the top first.

    `targets` are all the places that get a copy. One may lie inside another.
    """

    def __init__(self, targets: Iterable[str], uid: int, gid: int) -> None:
        self._above_targets = {folder for target in targets for folder in Path(target).parents}
        self._ids = (uid, gid)
        self._entries_left = 0
        self._bytes_left = 0

    def copy(self, source: Path, target: Path, writable: bool) -> None:
        """Put a file or a folder in place of what the image has there, as a mount would."""
        self._entries_left = _MOST_COPIED_ENTRIES if writable else 0
        self._bytes_left = _MOST_COPIED_BYTES if writable else 0
        target.parent.mkdir(parents=True, exist_ok=True)
        if not (writable or os.path.lexists(target) or target in self._above_targets):
            target.symlink_to(source)
            return
        if source.exists() and not source.is_dir():
            remove(target)
            self._copy_file(source, target)
            return

        # The folder itself may be a volume, which cannot be removed.
        if target.is_symlink() or not target.is_dir():
            remove(target)
            target.mkdir()
        for entry in target.iterdir():
            remove(entry)

        pending = deque([(source, target)])
        while pending:
            folder, place = pending.popleft()
            entries = sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else []
            is_too_much = len(entries) > self._entries_left or folder.name in _NEVER_COPIED
            if is_too_much and place != target and place not in self._above_targets:
                place.symlink_to(folder)
                continue

            place.mkdir(exist_ok=True)
            os.chown(place, *self._ids)
            self._entries_left -= len(entries)
            for entry in entries:
                if entry.is_dir() and not entry.is_symlink():
                    pending.append((entry, place / entry.name))
                else:
                    self._copy_file(entry, place / entry.name)

    def _copy_file(self, source: Path, target: Path) -> None:
        size = source.lstat().st_size
        is_small = size <= min(_LARGEST_COPIED_FILE, self._bytes_left)
        if source.is_symlink() or (is_small and source.is_file() and os.access(source, os.R_OK)):
            self._bytes_left -= size
            shutil.copy2(source, target, follow_symlinks=False)
            os.lchown(target, *self._ids)
        else:
            target.symlink_to(source)


def run(command: list[str], folder: str, seconds: float) -> int | None:
    """Return the command's exit code, or None at the time limit, which also holds if envlock is killed."""
    try:
        code = subprocess.call(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return None
    except (FileNotFoundError, PermissionError):
        print(f"{command[0]}: command not found", file=sys.stderr)
        return 127
    return code if code >= 0 else 128 - code


def main(order: dict[str, Any]) -> None:
    venv = Path(order["venv"])
    site = venv / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    files = all_files(site)
    folders = folder_owners(files)
    if order["remove"]:
        remove_packages(site, files, order["remove"])
    for source, bytecode in order["install"]:
        link_tree(Path(source), venv, Path(bytecode))
    if order["remove"] or order["install"]:
        files = all_files(site)
    modules = module_owners(files)

    uid, gid = map(int, order["user"].split(":"))
    copier = Copier([target for target, _, _ in order["mounts"]], uid, gid)
    for target, source, writable in order["mounts"]:
        copier.copy(Path(source), Path(target), writable)
    Path(order["workdir"]).mkdir(parents=True, exist_ok=True)
    os.setgid(gid)
    os.setuid(uid)
    os.environ.update(order["env"])

    started = time.monotonic()
    code = run(order["command"], order["workdir"], order["seconds"])
    report = {"code": code, "seconds": time.monotonic() - started, "modules": modules, "folders": folders}
    print(MARKER + json.dumps(report), flush=True)


if __name__ == "__main__":
    main(json.load(sys.stdin))
