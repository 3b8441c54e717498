"""Run a command, and pack what it changed as a layer's tar. Standard library only; Python 3.7 and later.

changes.py ROOT WORKDIR [COMMAND...]

The command's environment is read from the standard input, as JSON. With no command, the files are compared
with the listing in /run/step/before. Asking the engine for its own layer would give other bytes on each.
"""

from __future__ import annotations

import json
import os
import re
import stat
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Iterator, NamedTuple

STEP = "/run/step"
# The cache is a mount in the Dockerfile, so it is no part of the image.
_LEFT_OUT = (STEP, "/var/cache/envlock")
_KEPT_XATTRS = re.compile(
    r"security\.capability|system\.posix_acl_.*|user\.(?!overlay|fuseoverlayfs|containers).*"
)


class State(NamedTuple):
    """What tells that a file was touched. Nothing can write to a file and keep its `changed` time."""

    mode: int
    uid: int
    gid: int
    size: int
    modified: int
    changed: int


def mount_points() -> set[str]:
    """Return the paths that the engine has mounted, such as /proc and /etc/hosts."""
    with Path("/proc/self/mountinfo").open(errors="surrogateescape") as lines:
        return {line.split()[4].replace("\\040", " ") for line in lines}


def walk(folder: str, skipped: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as found:
        entries = [entry for entry in found if entry.path not in skipped]
    for entry in entries:
        status = entry.stat(follow_symlinks=False)
        yield entry.path, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(entry.path, skipped)


def state_of(status: os.stat_result) -> State:
    mode = stat.S_IMODE(status.st_mode)
    return State(mode, status.st_uid, status.st_gid, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_listing(skipped: set[str]) -> dict[str, State]:
    """Read the output of find, which has a path and then the fields of a State for each file."""
    words = os.fsdecode(Path(STEP, "before").read_bytes()).split("\0")
    below_skipped = tuple(f"{path}/" for path in skipped if path != "/")
    states = {}
    for path, fields in zip(words[0::2], words[1::2]):
        if path not in skipped and not path.startswith(below_skipped):
            mode, uid, gid, size, modified, changed = fields.split()
            times = nanoseconds(modified), nanoseconds(changed)
            states[path] = State(int(mode, 8), int(uid), int(gid), int(size), *times)
    return states


def nanoseconds(text: str) -> int:
    seconds, _, fraction = text.partition(".")
    return int(seconds) * 10**9 + int(fraction[:9].ljust(9, "0"))


def find_changes(before: dict[str, State], after: dict[str, os.stat_result]) -> set[str]:
    """Return the paths that are new or changed, and a whiteout for each that is gone."""
    changed = set()
    for path, status in after.items():
        old = before.get(path)
        new = state_of(status)
        # A folder's times and size follow its contents, and differ between file systems.
        if old is None or old[:3] != new[:3] or (old != new and not stat.S_ISDIR(status.st_mode)):
            changed.add(path)

    for path in before.keys() - after.keys():
        parent, _, name = path.rpartition("/")
        if not parent or (parent in after and stat.S_ISDIR(after[parent].st_mode)):
            changed.add(f"{parent}/.wh.{name}")
    return changed


def pack(root: str, changed: set[str], after: dict[str, os.stat_result]) -> None:
    paths = set(changed)
    for path in changed:
        paths.update(str(parent) for parent in Path(path).parents if str(parent) in after)

    # A step may have cleared /run.
    Path(STEP).mkdir(parents=True, exist_ok=True)
    with tarfile.open(f"{STEP}/result", "w", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar:
        # Sorted as bytes, a folder comes before its files whatever the locale.
        for path in sorted(paths, key=os.fsencode):
            name = os.fsencode(os.path.relpath(path, root)).decode(errors="surrogateescape")
            if path not in after:
                tar.addfile(tarfile.TarInfo(name))
            elif not stat.S_ISSOCK(after[path].st_mode):
                add_path(tar, path, name)


def add_path(tar: tarfile.TarFile, path: str, name: str) -> None:
    # `tarfile` makes a hard link of each later name of a file.
    info = tar.gettarinfo(path, name)
    info.mtime = 0
    if not info.issym():
        info.pax_headers = dict(xattrs_of(path))

    if info.isfile():
        with Path(path).open("rb") as stream:
            tar.addfile(info, stream)
    else:
        tar.addfile(info)


def xattrs_of(path: str) -> Iterator[tuple[str, str]]:
    try:
        names = os.listxattr(path)
    except OSError:
        return
    for name in filter(_KEPT_XATTRS.fullmatch, names):
        yield f"SCHILY.xattr.{name}", os.getxattr(path, name).decode(errors="surrogateescape")


def run(command: list[str], workdir: str) -> None:
    # The engine supplies the home, and the proxies that its user has set up.
    supplied = {
        name: value for name, value in os.environ.items() if re.fullmatch(r"(?i)HOME|\w+_proxy", name)
    }
    variables = {**supplied, **json.loads(sys.stdin.buffer.readline())}
    environment = {name.encode(): value.encode() for name, value in variables.items()}
    code = subprocess.call(command, cwd=workdir, env=environment, stdin=subprocess.DEVNULL)
    if code:
        sys.exit(f"exit code {code}")


def main(root: str, workdir: str, *command: str) -> None:
    os.umask(0o022)
    Path(root).mkdir(exist_ok=True)
    skipped = {*mount_points(), *_LEFT_OUT}
    if command:
        before = {path: state_of(status) for path, status in walk(root, skipped)}
        run(list(command), workdir)
    else:
        before = read_listing(skipped)

    after = dict(walk(root, skipped))
    pack(root, find_changes(before, after), after)


if __name__ == "__main__":
    main(*sys.argv[1:])
