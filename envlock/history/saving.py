"""Saving a lock file as a rollback point, before a command replaces it."""

from pathlib import Path

from envlock.history.origin import current_origin
from envlock.history.points import Points, Stored
from envlock.history.store import Store
from envlock.lockfile.disk import parents_of
from envlock.lockfile.document import MAX_BYTES, Document, parse_document
from envlock.model.errors import InputError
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
from envlock.system.files import read_bytes


def points_of(file: File) -> Points:
    path = Path(file)
    return Points(path.parent / STATE_DIR, path.name)


def ledger_of(file: File) -> Store[Attempt]:
    return Store(Path(file).parent / STATE_DIR / "promotions", Attempt)


def raw_text(path: Path) -> str | None:
    """Return the file whatever it holds, so that a broken one can be saved too. None if there is none."""
    return read_bytes(path, MAX_BYTES).decode(errors="surrogateescape") if path.exists() else None


def document_or_none(text: str | None, name: str, path: Path) -> Document | None:
    try:
        return None if text is None else parse_document(text, name, parents_of(path))
    except InputError:
        return None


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


def bare_point(path: Path, name: str, kind: Kind, text: str, document: Document | None) -> Point:
    """Return a point that holds the file alone."""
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
        content=lines_of(text),
        coordinate=coordinate_of(document),
        lacks=(*incomplete, "rendering", "image", "validation"),
    )


def save_text(
    path: Path, text: str, document: Document | None, by: str, returned_to: int | None = None
) -> Stored:
    """Keep a file that `by` is about to overwrite. The caller holds the folder's lock."""
    points = points_of(path)
    name = f"before-{by}-{points.store.next_number()}"
    point = bare_point(path, name, "replaced", text, document)._replace(returned_to=returned_to)
    return points.add(point)[0]


def save_replaced(project: Project) -> None:
    """Keep the lock that a build is about to pin further, so that `rollback` can return to it."""
    if project.document.lock:
        save_text(project.path, project.document.text, project.document, "build")
