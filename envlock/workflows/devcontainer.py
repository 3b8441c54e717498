"""`render --devcontainer`: where the file goes, and which of the team's code it makes importable."""

import os
from pathlib import Path

from envlock.image.render.devcontainer import devcontainer_text, is_as_rendered
from envlock.model.direct import source_kind
from envlock.model.errors import InputError
from envlock.model.findings import Finding, note
from envlock.project import LockedProject
from envlock.system.files import decode_pasted, read_bytes

_USUAL = ".devcontainer/devcontainer.json"


def devcontainer_file(project: LockedProject, folder: Path, variant: str) -> tuple[str, str, list[Finding]]:
    """Return the file's path in `folder`, its text, and a note if it makes way for the team's own."""
    lock_file = Path(os.path.relpath(project.path, folder)).as_posix()
    text = devcontainer_text(project.spec, project.full_lock, lock_file, variant, _own_code(project, folder))

    # Editors offer each configuration that lies one folder below .devcontainer.
    name = _USUAL
    findings = []
    theirs = [each for each in (_USUAL, ".devcontainer.json") if _is_the_teams(folder / each)]
    if variant:
        name = f".devcontainer/envlock-{variant}/devcontainer.json"
    elif theirs:
        name = ".devcontainer/envlock/devcontainer.json"
        message = f"{folder / theirs[0]} is your own, so it stays, and the editor will offer both"
        findings.append(note("devcontainer-kept", "image", message))

    if _is_the_teams(folder / name):
        message = "this file was written or edited by hand, and envlock left it alone"
        raise InputError(message, "delete it to get a new one", file=str(folder / name))
    return name, text, findings


def _is_the_teams(path: Path) -> bool:
    return path.exists() and not is_as_rendered(decode_pasted(read_bytes(path, 2**26)))


def _own_code(project: LockedProject, folder: Path) -> list[str]:
    """Return the folders whose modules go before the image's copies, so that edits take effect.

    A compiled package is not among them: its compiled modules are only in the image.
    """
    places = []
    for source in project.lock.extensions.all:
        root = project.folder / source.source
        if source.language != "python" or source_kind(source.source) != "path" or not root.is_dir():
            continue
        if (root / "src").is_dir():
            root /= "src"
        places.append(Path(os.path.relpath(root, folder)).as_posix())
    return places
