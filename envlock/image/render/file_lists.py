"""The lists by which a plain `docker build` takes the same files of the team's as `envlock build`.

The engine copies a folder whole, and cannot ask git. templates/tools/tidy.py then holds it against its list.
"""

import glob
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from envlock.image.render.steps import source_step
from envlock.model.direct import source_kind
from envlock.model.lock import Lock
from envlock.model.rendered import LITTER, PRODUCTS, RENDERED_FILES, RENDERED_FOLDERS
from envlock.model.spec import Spec
from envlock.system.files import read_bytes
from envlock.system.selection import dockerignore, gitignore
from envlock.system.selection.credentials import CREDENTIALS
from envlock.system.selection.rule import TeamFiles, any_of

FILE_LIST = "files.json"
_NEVER_COPIED = (*LITTER, *RENDERED_FILES, *RENDERED_FOLDERS, *CREDENTIALS, "*.lock.toml")


def file_lists(spec: Spec, lock: Lock, team: TeamFiles) -> dict[str, str]:
    """Return the text of each list, by its path in the rendering's own folder."""
    texts = {}
    for number, copy in enumerate(spec.image.copy, 1):
        texts[f"files/copy-{number}/{FILE_LIST}"] = _file_list(team, copy.from_, is_source=False)
    for source in lock.extensions.all:
        if source_kind(source.source) == "path":
            text = _file_list(team, source.source, is_source=True)
            texts[f"files/{source_step(source)}/{FILE_LIST}"] = text
    return texts


def _file_list(team: TeamFiles, location: str, is_source: bool) -> str:
    """List the files that go in, and patterns for those that may be dropped without a word.

    The patterns only spare the user a stopped build. What goes into the image is decided by the files alone.
    """
    path = (team.home / location).resolve()
    ignored = [f"*/{pattern}" for pattern in _NEVER_COPIED]
    if not path.is_dir():
        return _as_text([Path(location).name], ignored)

    selection = team.of_source(location) if is_source else team.of_copy(location)
    if is_source:
        ignored += [f"/{pattern}" for pattern in PRODUCTS]
    ignored += _ignore_patterns(path, team.home.resolve(), selection.names)

    # What no pattern covers, such as a private key under any name, is listed by its path.
    covered = any_of(ignored)
    for name, reason in selection.left_out.items():
        place = f"/{name.rstrip('/')}"
        # The engine leaves out what .dockerignore names, and a pattern such as data/* covers its folder.
        if reason != "dockerignore" and not covered.match(place) and not covered.match(f"/{name}"):
            ignored.append(glob.escape(place))
    return _as_text(selection.names, ignored)


def _as_text(files: Sequence[str], ignored: Sequence[str]) -> str:
    return json.dumps({"files": files, "ignored": list(dict.fromkeys(ignored))}, indent=1) + "\n"


def _ignore_patterns(root: Path, home: Path, names: Sequence[str]) -> Iterator[str]:
    """Yield the lines of the ignore files in and above a folder, as patterns for paths that start with /."""
    top = gitignore.repository_of(root) or home
    above = [folder for folder in root.parents if folder.is_relative_to(top)]
    inside = sorted({root, *((root / name).parent for name in names)})

    for folder in (*above, *inside):
        # In .gitignore, a name with no slash before its end matches at any depth.
        reach = "" if folder in (root, *above) else f"/{folder.relative_to(root)}"
        for line in _lines_of(folder / gitignore.NAME):
            path = os.path.relpath(folder / line.lstrip("/"), root)
            if "/" not in line.removeprefix("**/"):
                yield f"{reach}*/{line.removeprefix('**/')}"
            elif not path.startswith(".."):
                yield f"/{path}"

    # The engine itself applies the .dockerignore beside the lock file.
    if root != home:
        for line in _lines_of(root / dockerignore.NAME):
            yield f"/{line.lstrip('/')}".replace("/**/", "*/")


def _lines_of(ignore_file: Path) -> list[str]:
    if not ignore_file.is_file():
        return []
    lines = read_bytes(ignore_file, 2**20).decode("utf-8-sig", errors="replace").splitlines()
    return [line.strip().rstrip("/") for line in lines if line.strip() and not line.startswith(("#", "!"))]
