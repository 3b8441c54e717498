"""The files of a layer of wheels, and those that uv installs from the same wheels."""

import gzip
import hashlib
import os
import subprocess
import sys
import tarfile
from unittest import mock

from uv import find_uv_bin

from envlock.image.assemble import wheel_files
from envlock.image.assemble.splice import add_wheel
from envlock.image.assemble.store import open_store
from envlock.image.assemble.tar import TarWriter

PYTHON = "{}.{}".format(*sys.version_info)


def splice(*wheels, python=PYTHON):
    """A layer of these wheels, with no bytecode. Of two that have a path, the first wins."""

    def fill(writer):
        for wheel in wheels:
            add_wheel(writer, TarWriter(lambda data: None), wheel, python)

    with open_store() as store:
        return store.write("test", fill)


def files_in_tar(stream, prefix=""):
    """Each entry's type, mode, owner, link and hash, by its path."""
    found = {}
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            digest = (
                hashlib.file_digest(tar.extractfile(member), "sha256").hexdigest() if member.isfile() else ""
            )
            facts = (member.type, member.mode, member.uid, member.gid, member.linkname, digest)
            found[member.name.removeprefix(prefix)] = facts
    return found


def spliced_files(layer):
    """Each file's mode and hash, by its path in the venv."""
    with gzip.open(layer.file) as stream:
        entries = files_in_tar(stream, "opt/venv/")
    return {path: (facts[1], facts[-1]) for path, facts in entries.items() if facts[0] == tarfile.REGTYPE}


def compare_with_uv(wheels, folder):
    """The files of a layer of these wheels and those of `uv pip install`, as `spliced_files` gives them."""
    # Scripts name the venv's Python, and uv's venv cannot be at /opt/venv here.
    with mock.patch.object(wheel_files, "_SHEBANG", f"#!{folder}/venv/bin/python\n".encode()):
        return spliced_files(splice(*wheels)), _installed_by_uv(wheels, folder)


def _installed_by_uv(wheels, folder):
    variables = {"UV_NO_INSTALLER_METADATA": "1", "UV_OFFLINE": "1", "UV_NO_CACHE": "1", "UV_NO_CONFIG": "1"}
    for command in (
        ["venv", "--no-project", "--python", sys.executable, folder / "venv"],
        ["pip", "install", "--no-deps", "--python", folder / "venv", "--prefix", folder / "prefix", *wheels],
    ):
        subprocess.run(
            [find_uv_bin(), "--quiet", *command], env=os.environ | variables, check=True, umask=0o022
        )

    found = {}
    for path in (folder / "prefix").rglob("*"):
        if path.is_file() and path != folder / "prefix" / ".lock":
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            found[str(path.relative_to(folder / "prefix"))] = (path.stat().st_mode & 0o777, digest)
    return found
