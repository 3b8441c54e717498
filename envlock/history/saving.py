"""Saving a lock file as a rollback point, before a command replaces it."""

from pathlib import Path

from envlock.history.origin import current_origin
from envlock.history.points import Points, Stored
from envlock.history.states import State, last_agreed_state, note_solved, state_on_disk
from envlock.history.store import Store
from envlock.lockfile.disk import document_or_none, replace_text
from envlock.lockfile.document import Document
from envlock.model.identity import lock_id
from envlock.model.points import (
    FORMAT,
    Attempt,
    Coordinate,
    Kind,
    Lack,
    Point,
    lines_of,
)
from envlock.project import STATE_DIR, File, Project


def points_of(file: File) -> Points:
    path = Path(file)
    return Points(path.parent / STATE_DIR, path.name)


def ledger_of(file: File) -> Store[Attempt]:
    return Store(Path(file).parent / STATE_DIR / "promotions", Attempt)


def coordinate_of(document: Document | None) -> Coordinate | None:
    if document is None or (lock := document.lock) is None:
        return None
    torch = lock.torch_build.label if lock.torch_build else None
    identity = lock_id(document.spec, lock)
    return Coordinate(
        lock_id=identity,
        base_image=lock.base_image,
        driver_floor=lock.driver_floor,
        torch=torch,
        python=lock.python,
        arch_list=lock.arch_list,
        hosts=lock.hosts,
    )


def bare_point(path: Path, name: str, kind: Kind, state: State) -> Point:
    """Return a point that holds the file and those that it was solved from, and no image or evidence."""
    document = document_or_none(state.text, str(path), path)
    lock = document.lock if document else None
    incomplete: tuple[Lack, ...] = ()
    if lock is None:
        incomplete = ("lock",)
    elif lock.stack_only:
        incomplete = ("packages",)
    return Point(
        format=FORMAT,
        number=0,
        name=name,
        kind=kind,
        file=path.name,
        origin=current_origin(path.parent),
        content=lines_of(state.text),
        requirement_files={name: lines_of(text) for name, text in state.requirement_files.items()},
        project_files={name: lines_of(text) for name, text in state.project_files.items()},
        coordinate=coordinate_of(document),
        lacks=(*incomplete, "rendering", "image", "validation"),
    )


def save_state(path: Path, state: State, by: str, returned_to: int | None = None) -> Stored:
    """Keep what the command `by` is about to replace. The caller holds the folder's lock."""
    points = points_of(path)
    name = f"before-{by}-{points.store.next_number()}"
    point = bare_point(path, name, "replaced", state)._replace(returned_to=returned_to)
    return points.add(point)[0]


def save_text(path: Path, text: str, document: Document | None, by: str) -> Stored:
    """Keep a file that `by` is about to overwrite, just as it is."""
    return save_state(path, state_on_disk(path, text, document), by)


def save_replaced(project: Project) -> None:
    """Keep the lock that a build is about to pin further, so that `rollback` can return to it."""
    if project.document.lock:
        save_text(project.path, project.document.text, project.document, "build")


def write_solved(path: Path, on_disk: str, old: Document, new: Document) -> None:
    """Write a solved file over `on_disk`, and keep the last state in which the old lock was fresh."""

    def save() -> None:
        if old.lock:
            save_state(path, last_agreed_state(path, on_disk, old), "solve")

    replace_text(path, on_disk, new.text, save)
    note_solved(path, new)
