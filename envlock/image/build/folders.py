"""Where a build's context and scratch files go, so that the engine's client can read them."""

import os
from pathlib import Path

from envlock.system.settings import cache_dir, home


def contexts_folder(client: str) -> Path:
    return (_snap_folder(client) or cache_dir()) / "contexts"


def scratch_folder(client: str) -> Path | None:
    """Return a folder with room for whole layers; None for the usual temporary one."""
    if folder := _snap_folder(client):
        return folder
    # /tmp is often held in memory.
    if not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK):
        return Path("/var/tmp")
    return None


def _snap_folder(client: str) -> Path | None:
    """Return a folder that Snap's Docker can use; None for any other client.

    A snap has its own /tmp, and sees no hidden folder of the home. Its commands are links to `snap`.
    """
    if not (client.startswith("/snap/") or Path(client).resolve().name == "snap"):
        return None
    folder = home() / "snap/docker/common/envlock"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder
