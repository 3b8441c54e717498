"""A lock file together with the files that it was solved from.

People edit these files first and solve afterwards. So when `solve` replaces a lock, the texts that belonged
to it are gone from the disk, and must come from what the last `solve` noted, or from git.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envlock.history.git import commits_that_changed, file_at
from envlock.history.local import local_folder, make_local_folder
from envlock.lockfile.disk import document_or_none, raw_text
from envlock.lockfile.document import Document
from envlock.lockfile.masking import mask, unmask
from envlock.model.codec import EMPTY, Invalid, decode, encode
from envlock.model.errors import InputError
from envlock.model.identity import canonical_json, is_for
from envlock.project import STATE_DIR, Project
from envlock.project.judging import why_edited, why_stale
from envlock.project.stated import read_stated
from envlock.requirements.stated import Stated
from envlock.system.files import write_atomically

_COMMITS_TO_TRY = 10


class State(NamedTuple):
    """The files are named by their paths from the lock file's folder."""

    text: str
    requirement_files: Mapping[str, str] = EMPTY
    project_files: Mapping[str, str] = EMPTY


def state_on_disk(path: Path, text: str, document: Document | None, also: Iterable[str] = ()) -> State:
    """Return the file with today's texts of the files that it names, and of the requirements files `also`."""

    def read(name: str) -> str | None:
        return raw_text(path.parent / name)

    stated = _stated_by(path, document)
    return State(text, _texts([*stated.requirement_files, *also], read), _texts(stated.project_files, read))


def note_solved(path: Path, document: Document) -> None:
    """Note what a lock was just solved from, for the day when a later solve replaces it."""
    state = state_on_disk(path, document.text, document)
    masked = State(
        text=mask(state.text),
        requirement_files={name: mask(text) for name, text in state.requirement_files.items()},
        project_files={name: mask(text) for name, text in state.project_files.items()},
    )
    text = canonical_json(encode(masked))
    if raw_text(_note_of(path)) != text:
        make_local_folder(path.parent / STATE_DIR)
        write_atomically(_note_of(path), text)


def last_agreed_state(path: Path, text: str, document: Document) -> State:
    """Return the last state in which the file's lock was fresh, or else the state on disk."""
    lock = document.lock
    if lock is None or not _was_edited_since_solved(path, document):
        return state_on_disk(path, text, document)

    for state in _earlier_states(path, document):
        earlier = document_or_none(unmask(state.text, [text]), document.name, path)
        if earlier is None or earlier.lock is None:
            continue
        # `build` may have pinned more since, so the lock itself is today's.
        if is_for(lock, earlier.spec) and earlier.lock.stated == lock.stated:
            return state._replace(text=earlier.with_lock(lock, reseal=False).text)
    return state_on_disk(path, text, document)


def _was_edited_since_solved(path: Path, document: Document) -> bool:
    project = Project(path, document)
    if why_edited(project):
        return False
    try:
        return why_stale(project) is not None
    except InputError:
        return True


def _earlier_states(path: Path, document: Document) -> Iterator[State]:
    with suppress(ValueError, Invalid):
        yield decode(State, json.loads(raw_text(_note_of(path)) or ""))

    stated = _stated_by(path, document)
    for commit in commits_that_changed(path, _COMMITS_TO_TRY):
        yield _state_in_git(path, commit, stated)


def _state_in_git(path: Path, commit: str, today: Stated) -> State:
    def read(name: str) -> str | None:
        data = file_at(path.parent, commit, f"./{name}")
        return None if data is None else data.decode(errors="surrogateescape")

    text = read(path.name) or ""
    document = document_or_none(text, str(path), path)
    named = document.spec.python.requirements if document else ()
    return State(text, _texts([*named, *today.requirement_files], read), _texts(today.project_files, read))


def _stated_by(path: Path, document: Document | None) -> Stated:
    """Return what a file takes from other files. Of one that cannot be read, that is just their names."""
    if document is None:
        return Stated()
    try:
        return read_stated(Project(path, document))
    except InputError:
        return Stated(requirement_files=document.spec.python.requirements)


def _texts(names: Iterable[str], read: Callable[[str], str | None]) -> dict[str, str]:
    texts = {Path(name).as_posix(): read(name) for name in names}
    return {name: text for name, text in texts.items() if text is not None}


def _note_of(path: Path) -> Path:
    return local_folder(path.parent / STATE_DIR) / f"{path.name}.solved.json"
