"""Sources in git: from a branch or a tag to a commit, and from a commit to a tar."""

import os
import re
import tarfile
import tempfile
from functools import partial
from pathlib import Path, PurePosixPath

from envlock.model.direct import GitSource
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.secrets import redact, without_credentials
from envlock.system.process import execute

_GIT_SECONDS = 1800


def commit_of(source: GitSource) -> str:
    """Return the commit that a branch, a tag or a commit's name now stands for."""
    ref = source.ref or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
        return ref
    listed = _git(source, "ls-remote", "--", source.url, ref, f"{ref}^{{}}").split()
    commits = dict(zip(listed[1::2], listed[::2], strict=True))
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
        if name in commits:
            return commits[name]

    if re.fullmatch(r"[0-9a-f]{7,39}", ref):
        return _fetch_full_hash(source, ref)
    message = f"{without_credentials(source.url)} has no branch or tag {ref}"
    raise InputError(message, "give a branch, a tag or a commit")


def _fetch_full_hash(source: GitSource, abbreviation: str) -> str:
    """Return the commit that a short hash stands for.

    No server expands a short hash, so the history is fetched without its files.
    """
    with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
        _git(source, "clone", "--quiet", "--bare", "--filter=tree:0", "--", source.url, scratch)
        return _git(source, "-C", scratch, "rev-parse", "--verify", f"{abbreviation}^{{commit}}").strip()


def pack_commit(source: GitSource, commit: str, target: Path) -> None:
    """Save a commit's files as a tar, with its submodules and without git's own."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        tree = Path(scratch, "tree")
        packed = Path(scratch, "tree.tar")
        _git(source, "init", "--quiet", str(tree))
        git = partial(_git, source, "-C", str(tree), "-c", "core.autocrlf=false")
        git("remote", "add", "origin", source.url)
        git("fetch", "--quiet", "--depth=1", "origin", commit)
        git("checkout", "--quiet", commit)
        git("submodule", "--quiet", "update", "--init", "--recursive", "--depth=1")
        if not (project := tree / (source.folder or "")).is_dir():
            raise InputError(
                f"{without_credentials(source.url)} has no folder {source.folder} at {commit[:12]}"
            )
        with tarfile.open(packed, "w") as tar:
            tar.add(project, "source", filter=_plain)
        packed.replace(target)


def _plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.mtime = 0
    entry.uid = 0
    entry.gid = 0
    entry.uname = ""
    entry.gname = ""
    return None if PurePosixPath(entry.name).name == ".git" else entry


def _git(source: GitSource, *arguments: str) -> str:
    patience = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60", "GIT_TERMINAL_PROMPT": "0"}
    # Inside a git hook, these would point the commands at the user's own repository.
    hooked = [f"-u{name}" for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE") if name in os.environ]
    command = ["env", *hooked, "git", *map(without_credentials, arguments)]
    ran = execute(command, timeout=_GIT_SECONDS, env=patience | _login_settings(source.url))
    if ran.code:
        cause = next((line for line in ran.err.splitlines() if line.startswith("fatal:")), ran.complaint)
        raise SurroundingsError(
            redact(f"git cannot read {source.url}: {cause}"), "check the URL, and your access"
        )
    return ran.out


def _login_settings(url: str) -> dict[str, str]:
    """Return the variables that give git a URL's login, to keep it out of arguments and .git/config."""
    server = re.match(r"\w+://[^/]*/", url)
    if not server or server[0] == without_credentials(server[0]):
        return {}
    number = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(number + 1),
        f"GIT_CONFIG_KEY_{number}": f"url.{server[0]}.insteadOf",
        f"GIT_CONFIG_VALUE_{number}": without_credentials(server[0]),
    }
