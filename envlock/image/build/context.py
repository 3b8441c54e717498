"""A build context: a folder that holds the rendered files and all that they mount or copy."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from envlock.image.build.folders import contexts_folder
from envlock.lockfile.masking import mask
from envlock.model.build_inputs import INPUTS_FOLDER
from envlock.model.errors import InputError
from envlock.model.rendered import RENDERED
from envlock.system.files import exclusive, replacing_folder
from envlock.system.selection.credentials import CONTAINER_RECIPES, is_recipe_with_secret
from envlock.system.trees import make_folder


@contextmanager
def passing_context(file: Path, client: str) -> Iterator[Path]:
    """Yield an empty folder for one build of `file` by the engine's `client`.

    Its path is always the same, so BuildKit takes only what has changed.
    """
    home = contexts_folder(client) / hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:16]
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = home / "context"
    with exclusive(home):
        shutil.rmtree(folder, ignore_errors=True)
        try:
            make_folder(folder)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def kept_context(target: Path) -> AbstractContextManager[Path]:
    """Return an empty folder that becomes `target` once it is whole.

    Only an earlier context is ever replaced.
    """
    names = {path.name for path in target.iterdir()} if target.is_dir() else None
    if target.exists() and names not in (set(), set(RENDERED), {*RENDERED, INPUTS_FOLDER}):
        raise InputError("holds other files than a build context", "name a new folder", file=str(target))
    return replacing_folder(target)


def write_files(files: Mapping[str, str], folder: Path) -> None:
    for name, text in files.items():
        make_folder((folder / name).parent)
        (folder / name).write_bytes(text.encode())
        (folder / name).chmod(0o644)


def mask_recipes(source: Path) -> None:
    """Take the secrets out of the pyproject.toml, requirements files and the like in a copy of a source.

    Its requirements are installed already, so its build needs none of their logins, and no Dockerfile.
    """
    for path in list(source.rglob("*")):
        if path.is_symlink() or not path.is_file() or not is_recipe_with_secret(path):
            continue
        if any(map(path.match, CONTAINER_RECIPES)):
            path.unlink()
        else:
            text = path.read_text(encoding="utf-8", errors="surrogateescape")
            path.write_text(mask(text), encoding="utf-8", errors="surrogateescape")


def place_file(source: Path, target: Path) -> None:
    """Link a file, or copy it where the disk allows no link.

    A copy keeps its time, by which BuildKit knows it again.
    """
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copy2(source, target)
