"""Store points without secrets, since teams commit them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from envlock.history.local import kept_originals
from envlock.history.store import Entry, Store
from envlock.lockfile.disk import raw_text
from envlock.lockfile.masking import PLACEHOLDER, mask, unmask
from envlock.model.points import Point, lines_of


class PointStore(Store[Point]):
    """A point is written with its secrets masked, and read with those that the files on disk still hold."""

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir / "points", Point)
        self._state_dir = state_dir

    def add(self, value: Point) -> Entry:
        return super().add(with_texts(value, lambda _, text: mask(text)))

    def read(self, entry: Entry) -> Point:
        return with_secrets(super().read(entry), self._state_dir)


def with_secrets(point: Point, state_dir: Path) -> Point:
    """Return a masked point with the secrets that today's files hold, or that a rollback set aside."""

    def originals(name: str) -> Iterator[str]:
        for path in (*kept_originals(state_dir, point.name), state_dir.parent / name):
            if path.is_file():
                yield raw_text(path) or ""

    def revealed(name: str, text: str) -> str:
        return unmask(text, originals(name)) if PLACEHOLDER in text else text

    return with_texts(point, revealed)


def with_texts(point: Point, change: Callable[[str, str], str]) -> Point:
    """Return the point with `change(name, text)` in place of each of the team's files."""
    return point._replace(
        content=lines_of(change(point.file, point.text)),
        requirement_files={
            name: lines_of(change(name, "".join(lines))) for name, lines in point.requirement_files.items()
        },
        project_files={
            name: lines_of(change(name, "".join(lines))) for name, lines in point.project_files.items()
        },
    )
