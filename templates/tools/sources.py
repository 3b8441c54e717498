"""Getting a source's files inside a build. Standard library only; Python 3.7 and later."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from download import STEP, check_hash, obtain, sha256_of

SOURCE = Path("/src")
# nvcc names its scratch files by process id, and the names reach the symbol table. The first flag mends that
# when it only compiles, and the second when it links too.
_STEADY_NVCC = "--objdir-as-tempdir -Xlinker --discard-all"
# A source has no git history here, so the tools that would ask for one are told its version.
_PRETEND = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


def place_source(name, file=None, origin=None, sha256=None, git=None, commit=None, **_):
    """Return the folder that holds the source's files. A plain build has copied a local one there."""
    folder = SOURCE / name
    SOURCE.mkdir(exist_ok=True)
    if (STEP / "source").is_dir():
        shutil.copytree(str(STEP / "source"), str(folder), symlinks=True)
    elif git:
        _check_out(git, commit, folder)
        check_hash(f"{name} at {commit}", _tree_digest(folder), sha256)
    elif file:
        _unpack(obtain(name, file, sha256, origin), folder)
    elif not (folder / "pyproject.toml").exists() and not list(folder.glob("setup.*")):
        (archive,) = folder.iterdir()
        _unpack(archive, folder)
    return folder


def _unpack(archive, folder):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(str(archive), scratch)
        inside = list(Path(scratch).iterdir())
        shutil.rmtree(str(folder), ignore_errors=True)
        shutil.copytree(str(inside[0]) if len(inside) == 1 else scratch, str(folder), symlinks=True)


def _check_out(location, commit, folder):
    """git is only a means to fetch, so any release of it will do. What it brings is checked by hash."""
    url, _, below = location[len("git+") :].partition("#subdirectory=")
    url = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", url)
    if not shutil.which("git"):
        install = "apt-get update -qq && apt-get install -qqy --no-install-recommends git ca-certificates"
        subprocess.check_call(install, shell=True, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
    with tempfile.TemporaryDirectory() as clone:
        for command in (
            ["init", "-q"],
            ["remote", "add", "origin", url],
            ["fetch", "-q", "--depth=1", "origin", commit],
            ["checkout", "-q", commit],
            ["submodule", "-q", "update", "--init", "--recursive", "--depth=1"],
        ):
            subprocess.check_call(["git", "-C", clone, *command])
        shutil.copytree(
            str(Path(clone, below)), str(folder), symlinks=True, ignore=shutil.ignore_patterns(".git")
        )


def _tree_digest(root):
    """The same hash as envlock's own: of the names, the contents and which files are executable."""
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*")}
    digest = hashlib.sha256()
    for name, path in sorted(paths.items()):
        if path.is_symlink():
            digest.update(os.fsencode(f"{name}\0link {os.readlink(str(path))}\0"))
        elif path.is_file():
            mode = "755" if path.stat().st_mode & 0o100 else "644"
            digest.update(os.fsencode(f"{name}\0{mode} {sha256_of(path)}\0"))
    return digest.hexdigest()


def build_variables(version):
    # A dead proxy keeps a setup script from fetching what the lock does not pin, such as a prebuilt wheel.
    offline = dict.fromkeys(("http_proxy", "https_proxy"), "http://envlock-builds-offline.invalid")
    return {
        **{name: os.environ.get(name, value) for name, value in offline.items()},
        **(dict.fromkeys(_PRETEND, version) if version else {}),
        "FORCE_CUDA": os.environ.get("FORCE_CUDA", "1"),
        "NVCC_APPEND_FLAGS": f"{os.environ.get('NVCC_APPEND_FLAGS', '')} {_STEADY_NVCC}",
    }
