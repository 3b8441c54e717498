"""Get a source's files inside a build. Standard library only; Python 3.7 and later."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from download import check_hash, obtain, sha256_of
from folders import Folders

# The Dockerfile has this, and a short hash, in place of a value of build.env that may be a secret.
_WITHHELD = "withheld:"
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


def place_source(folders: Folders, source: dict[str, str]) -> Path:
    """Return the folder that holds the source's files. A plain build has copied a local one there.

    `source` has a name; one that is not local also has git and commit, or file and origin, and a sha256.
    """
    name = source["name"]
    folder = folders.sources / name
    folders.sources.mkdir(exist_ok=True)
    if (folders.step / "source").is_dir():
        shutil.copytree(folders.step / "source", folder, symlinks=True)
    elif "git" in source:
        _check_out(source["git"], source["commit"], folder)
        check_hash(f"{name} at {source['commit']}", _tree_digest(folder), source["sha256"])
    elif "file" in source:
        _unpack(obtain(folders, name, source["file"], source["sha256"], source["origin"]), folder)
    elif not (folder / "pyproject.toml").exists() and not list(folder.glob("setup.*")):
        (archive,) = folder.iterdir()
        _unpack(archive, folder)
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(str(archive), scratch)
        inside = list(Path(scratch).iterdir())
        shutil.rmtree(str(folder), ignore_errors=True)
        shutil.copytree(str(inside[0]) if len(inside) == 1 else scratch, str(folder), symlinks=True)


def _check_out(location: str, commit: str, folder: Path) -> None:
    """Copy a commit's files to `folder`. Any release of git will do, since they are checked by hash."""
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


def _tree_digest(root: Path) -> str:
    """Return the same hash as envlock's own: of the names, the contents and which files are executable."""
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*")}
    digest = hashlib.sha256()
    for name, path in sorted(paths.items()):
        if path.is_symlink():
            digest.update(os.fsencode(f"{name}\0link {os.readlink(str(path))}\0"))
        elif path.is_file():
            mode = "755" if path.stat().st_mode & 0o100 else "644"
            digest.update(os.fsencode(f"{name}\0{mode} {sha256_of(path)}\0"))
    return digest.hexdigest()


def remove_credentials(site: Path) -> None:
    """Remove logins and queries from the URLs among an installed package's requirements.

    The build copies them from pyproject.toml into METADATA, which goes into the image.
    """
    for metadata in site.glob("*.dist-info/METADATA"):
        old = metadata.read_bytes()
        new = re.sub(rb"(?m)^(Requires-Dist: .*?://)[^/\s]*@(?<!//git@)", rb"\1", old)
        new = re.sub(rb"(?m)^(Requires-Dist: .*?://[^?\s]*)\?[^#;\s]*", rb"\1", new)
        if new != old:
            metadata.write_bytes(new)
            record = metadata.with_name("RECORD")
            record.write_bytes(record.read_bytes().replace(_record_entry(old), _record_entry(new)))


def _record_entry(data: bytes) -> bytes:
    """Return a file's hash and size, as a wheel's RECORD has them."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
    return b"sha256=%s,%d" % (digest, len(data))


def secret_variables(secrets: dict[str, str]) -> dict[str, str]:
    """Return the values of build.env that the Dockerfile withholds, from the secret `network`."""
    variables = {}
    for name, value in os.environ.items():
        if value.startswith(_WITHHELD):
            if f"BUILD_ENV_{name}" not in secrets:
                sys.exit(f"error: build.env has {name}: add BUILD_ENV_{name}=VALUE to the secret `network`")
            variables[name] = secrets[f"BUILD_ENV_{name}"]
    return variables


def build_variables(version: str | None) -> dict[str, str]:
    """Return the variables that make a source's build repeatable."""
    # A dead proxy keeps a setup script from fetching what the lock does not pin, such as a prebuilt wheel.
    offline = dict.fromkeys(("http_proxy", "https_proxy"), "http://envlock-builds-offline.invalid")
    return {
        **{name: os.environ.get(name, value) for name, value in offline.items()},
        **(dict.fromkeys(_PRETEND, version) if version else {}),
        "FORCE_CUDA": os.environ.get("FORCE_CUDA", "1"),
        "NVCC_APPEND_FLAGS": f"{os.environ.get('NVCC_APPEND_FLAGS', '')} {_STEADY_NVCC}",
    }
