"""The part of `.envlock/` that stays on this machine. git ignores it."""

import shutil
from pathlib import Path

from envlock.system.files import write_atomically


def local_folder(state_dir: Path) -> Path:
    return state_dir / "local"


def make_local_folder(state_dir: Path) -> Path:
    folder = local_folder(state_dir)
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")
    return folder


def keep_original(state_dir: Path, point: str, path: Path) -> None:
    """Keep a file whose secrets are about to be overwritten, since its point holds none of them."""
    folder = make_local_folder(state_dir) / "originals" / point
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copy2(path, folder / f"{len(list(folder.iterdir()))}-{path.name}")


def kept_originals(state_dir: Path, point: str) -> list[Path]:
    return sorted((local_folder(state_dir) / "originals" / point).glob("*"))
