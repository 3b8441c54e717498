"""The folders that the build's scripts work in. Standard library only; Python 3.7 and later."""

from __future__ import annotations

import sys
from pathlib import Path

# From the root, both in a stage of the build and in the finished image.
VENV = "opt/venv"
# From the venv.
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)


class Folders:
    """The folders below a root, which is / inside a build."""

    def __init__(self, root: Path) -> None:
        self.root = root

        # The Dockerfile mounts or copies these.
        self.step = root / "run/step"
        self.secrets = root / "run/secrets"
        self.layers = root / "run/layers"
        self.cache = root / "var/cache/envlock"
        self.local_wheels = root / "var/local/wheels"
        self.standalone = root / "opt/python"

        # The scripts write these. What a stage leaves in `out` becomes a layer of the image.
        self.uv = root / "opt/envlock/uv"
        self.venv = root / VENV
        self.site = self.venv / SITE
        self.sources = root / "src"
        self.out = root / "out"


def split_root(arguments: list[str]) -> tuple[Folders, list[str]]:
    """Return the folders below the root that a leading --root=FOLDER names, and the other arguments."""
    if arguments and arguments[0].startswith("--root="):
        return Folders(Path(arguments[0].partition("=")[2]).resolve()), arguments[1:]
    return Folders(Path("/")), arguments
