"""The team's own project and files, as the new file will name them."""

import os
import re
from pathlib import Path

from envlock.importers.reading import Clue, Reading
from envlock.model.errors import InputError
from envlock.model.paths import parse_relative_path
from envlock.model.requirement import requirement_name
from envlock.requirements.metadata import is_installable, read_metadata
from envlock.requirements.own_project import for_extras
from envlock.requirements.pip_files import rebased


def settle_own_code(reading: Reading, home: Path) -> None:
    """Make each path count from `home`, the new file's folder, and list nothing that the project lists."""
    if reading.project:
        _settle_project(reading, reading.project, home)
    for name, clue in reading.packages.items():
        reading.packages[name] = clue._replace(value=rebased(clue.value or "", Path(), home))

    copies = reading.carried.copies
    reading.carried.copies = []
    for source, target, origin in copies:
        try:
            reading.carried.copies.append(
                (parse_relative_path(os.path.relpath(source, home)), target, origin)
            )
        except InputError as problem:
            reading.leave_out(f"COPY {source}", origin, problem.message)


def _settle_project(reading: Reading, project: Clue, home: Path) -> None:
    folder = Path(project.value or ".")
    try:
        metadata = read_metadata(folder, str(folder))
        reading.project = project._replace(value=parse_relative_path(os.path.relpath(folder, home)))
    except InputError as problem:
        reading.project = None
        reading.leave_out(str(folder), project.origin, problem.message)
        return

    reading.extras = [extra for extra in reading.extras if extra in metadata.extras]
    listed = set(map(requirement_name, for_extras(metadata, reading.extras)))
    for name, clue in list(reading.packages.items()):
        source = Path(clue.origin.partition(":")[0])
        is_own_list = (
            source.name in ("pyproject.toml", "setup.py", "setup.cfg")
            and source.parent.resolve() == folder.resolve()
        )
        if is_own_list or source.name in ("uv.lock", "poetry.lock") or name in listed:
            del reading.packages[name]
            if not is_own_list and re.search("[=<>~]=|<", clue.value or "") and "@" not in (clue.value or ""):
                reading.add_to("constraints", re.sub(r"\[.*?\]", "", clue.value or ""), clue.origin)
            elif not is_own_list and re.search(r"[@\[]", clue.value or ""):
                reading.packages[name] = clue

    if not is_installable(metadata) and not reading.carried.copies:
        reading.carried.copies.append((str(folder), "/workspace", f"{project.origin}, which has no build"))
