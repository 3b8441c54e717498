"""The team's own project and files, as the new file will name them."""

import os
import re
from pathlib import Path

from envlock.importers.projects import ONLY_IN_A_PROJECT
from envlock.importers.reading import Clue, Reading
from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError
from envlock.model.paths import parse_relative_path
from envlock.model.requirement import requirement_name
from envlock.requirements.metadata import is_installable, is_project, read_metadata
from envlock.requirements.own_project import for_extras
from envlock.requirements.places import links_place, rebased

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")


def settle_own_code(reading: Reading, home: Path) -> None:
    """Make each path count from `home`, the new file's folder, and list nothing that the project lists."""
    if reading.project:
        _settle_project(reading, reading.project, home)
    for name, clue in reading.packages.items():
        reading.packages[name] = clue._replace(value=rebased(clue.value or "", Path(), home))

    links = reading.python_lists.get("find_links", {})
    for place, clue in list(links.items()):
        try:
            links[place] = clue._replace(value=links_place(place, Path(), home))
        except InputError as problem:
            del links[place]
            reading.leave_out(f"--find-links {place}", clue.origin, problem.message)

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
    _drop_settings(reading, folder)
    _drop_requirements(reading, folder, list(for_extras(metadata, reading.extras)), metadata.name)

    if not is_installable(metadata) and not reading.carried.copies:
        reading.carried.copies.append((str(folder), "/workspace", f"{project.origin}, which has no build"))


def _drop_settings(reading: Reading, folder: Path) -> None:
    """Take out the copies of the project's own settings, which `solve` reads from the project each time."""
    for key, clues in reading.python_lists.items():
        files = (*_PROJECT_FILES, *_LOCK_FILES) if key == "indexes" else _PROJECT_FILES
        for text, clue in list(clues.items()):
            if _is_in(clue, folder, files):
                del clues[text]
    reading.left_out[:] = [clue for clue in reading.left_out if clue.remark != ONLY_IN_A_PROJECT]


def _drop_requirements(reading: Reading, folder: Path, required: list[str], own_name: str | None) -> None:
    """Take the project's requirements out of the packages. Versions from elsewhere become constraints."""
    names = {*map(requirement_name, required), own_name}
    limits = {(requirement_name(text), _specifier_in(text)) for text in required}

    for key, clue in list(reading.packages.items()):
        text = clue.value or ""
        name = requirement_name(text)
        is_from_project = _is_in(clue, folder, _PROJECT_FILES)

        if is_direct(text):
            # A folder has no name here. `solve` finds it through the project's sources.
            if is_from_project and (name in names or _is_required_folder(text, names)):
                del reading.packages[key]
        elif name in names or _is_in(clue, folder, _LOCK_FILES):
            # Extras that another file asks for must stay.
            if is_from_project or "[" not in text:
                del reading.packages[key]
            specifier = _specifier_in(text)
            if re.search("[=<>~]=|<", specifier) and (name, specifier) not in limits:
                reading.add_to("constraints", re.sub(r"\[.*?\]", "", text), clue.origin)


def _is_required_folder(text: str, names: set[str | None]) -> bool:
    folder = Path(parse_direct(text).location)
    try:
        return is_project(folder) and read_metadata(folder, text).name in names
    except InputError:
        return False


def _is_in(clue: Clue, folder: Path, names: tuple[str, ...]) -> bool:
    file = Path(clue.origin.partition(":")[0])
    return file.name in names and file.parent.resolve() == folder.resolve()


def _specifier_in(text: str) -> str:
    """Return a requirement's specifier, without a build such as +cu126."""
    limits = text.partition(";")[0].removeprefix(requirement_name(text))
    return re.sub(r"\[.*?\]|\+[\w.]+", "", limits).strip()
