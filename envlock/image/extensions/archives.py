"""Sources that come as one file: sdists, and git commits packed as tars."""

import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from envlock.image.build.trees import make_folder
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.extensions import GitSource
from envlock.system.process import execute
from envlock.system.redact import redact

_MOST_BYTES = 8 * 2**30
_GIT_SECONDS = 1800


class _Member(NamedTuple):
    """A file, or with `link` a symbolic link."""

    name: str
    size: int
    executable: bool
    content: IO[bytes] | None
    link: str | None = None


def unpack(archive: Path, target: Path) -> list[str]:
    """Write an archive's files, less the one folder that holds them all, and return their names."""
    make_folder(target.parent)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        try:
            names = _write(_members(archive), Path(scratch, "files"))
        except (
            tarfile.TarError,
            zipfile.BadZipFile,
            EOFError,
            zlib.error,
            lzma.LZMAError,
            ValueError,
        ) as problem:
            raise InputError(
                f"not a usable archive: {str(problem).splitlines()[0]}", file=str(archive)
            ) from None
        top = names[0].partition("/")[0] if names else ""
        top = f"{top}/" if names and all(name.startswith(f"{top}/") for name in names) else ""
        Path(scratch, "files", top).rename(target)
    return [name.removeprefix(top) for name in names]


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as files:
            for info in files.infolist():
                if not info.is_dir():
                    runs = bool(info.external_attr >> 16 & 0o100)
                    yield _Member(info.filename, info.file_size, runs, files.open(info))
        return
    with tarfile.open(archive) as tar:
        for entry in tar:
            if entry.issym():
                yield _Member(entry.name, 0, False, None, entry.linkname)
            elif entry.isfile() or entry.islnk():
                yield _Member(entry.name, entry.size, bool(entry.mode & 0o100), tar.extractfile(entry))


def _write(members: Iterator[_Member], folder: Path) -> list[str]:
    make_folder(folder)
    folder, names, size = folder.resolve(), set(), 0
    for member in members:
        path = folder / member.name
        if folder not in path.resolve().parents:
            raise ValueError(f"{member.name!r} lies outside it")
        if (size := size + member.size) > _MOST_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_BYTES // 2**30} GiB")
        make_folder(path.parent)
        if member.content:
            with member.content as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
            path.chmod(0o755 if member.executable else 0o644)
        elif member.link:
            path.symlink_to(member.link)
        names.add(str(PurePosixPath(member.name)))
    return sorted(names)


def commit_of(source: GitSource) -> str:
    """The commit that a branch, a tag or a commit's name now stands for."""
    ref = source.ref or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
        return ref
    listed = _git(source, "ls-remote", "--", source.url, ref, f"{ref}^{{}}").split()
    commits = dict(zip(listed[1::2], listed[::2], strict=True))
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
        if name in commits:
            return commits[name]
    raise InputError(
        f"{source.url} has no branch or tag {ref}", "give a branch, a tag or a commit's full hash"
    )


def pack_commit(source: GitSource, commit: str, target: Path) -> None:
    """Save a commit's files as a tar, with its submodules and without git's own."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        tree, packed = Path(scratch, "tree"), Path(scratch, "tree.tar")
        _git(source, "init", "--quiet", str(tree))
        git = partial(_git, source, "-C", str(tree), "-c", "core.autocrlf=false")
        git("remote", "add", "origin", source.url)
        git("fetch", "--quiet", "--depth=1", "origin", commit)
        git("checkout", "--quiet", commit)
        git("submodule", "--quiet", "update", "--init", "--recursive", "--depth=1")
        if not (project := tree / (source.folder or "")).is_dir():
            raise InputError(f"{source.url} has no folder {source.folder} at {commit[:12]}")
        with tarfile.open(packed, "w") as tar:
            tar.add(project, "source", filter=_plain)
        packed.replace(target)


def _plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
    return None if PurePosixPath(entry.name).name == ".git" else entry


def _git(source: GitSource, *arguments: str) -> str:
    patience = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60", "GIT_TERMINAL_PROMPT": "0"}
    # Inside a git hook, these would point the commands at the user's own repository.
    hooked = [f"-u{name}" for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE") if name in os.environ]
    ran = execute(["env", *hooked, "git", *arguments], timeout=_GIT_SECONDS, env=patience)
    if ran.code:
        cause = next((line for line in ran.err.splitlines() if line.startswith("fatal:")), ran.complaint)
        raise SurroundingsError(
            redact(f"git cannot read {source.url}: {cause}"), "check the URL, and your access"
        )
    return ran.out
