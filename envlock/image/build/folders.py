"""Where a build's context and scratch files go, so that the engine's client can read them."""

import os
from pathlib import Path

from envlock.system.cache import CacheFolder
from envlock.system.settings import home


def contexts_folder(client: str) -> Path:
    if folder := snap_folder(client):
        return folder / CacheFolder.CONTEXTS.value
    return CacheFolder.CONTEXTS.path


def scratch_folder(client: str) -> Path | None:
    """Return a folder with room for whole layers; None for the usual temporary one."""
    if folder := snap_folder(client):
        return folder
    # /tmp is often held in memory.
    if not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK):
        return Path("/var/tmp")
    return None


def snap_folder(client: str) -> Path | None:
    """Return a folder that Snap's Docker can use; None for any other client.

    A snap has its own /tmp, and sees no hidden folder of the home. Its commands are links to `snap`.
    """
    if not (client.startswith("/snap/") or Path(client).resolve().name == "snap"):
        return None
    folder = home() / "snap/docker/common/envlock"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder
