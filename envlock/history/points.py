"""The rollback points of one lock file."""

from collections.abc import Iterable, Iterator
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

from envlock.history.point_store import PointStore
from envlock.history.store import Entry
from envlock.lockfile.disk import raw_text
from envlock.model.errors import InputError, suggest
from envlock.model.points import Point, parse_point_name

GOLDEN = "golden"
PINNED = "before-build-"


class Stored(NamedTuple):
    id: str
    point: Point


def _same_state(one: Point, other: Point) -> bool:
    """Say whether two points are of one file and one image.

    A later point may add the image or the evidence that an earlier one lacked, and nothing else.
    """
    if one.image and one.image.id and other.image and other.image.id and not one.image.is_same(other.image):
        return False
    return one.text.splitlines() == other.text.splitlines()


class Points:
    """Lock files in one folder share a store; each sees its own points, and any other by its id."""

    def __init__(self, state_dir: Path, file: str) -> None:
        self.store = PointStore(state_dir)
        self.folder = state_dir.parent
        self.file = file

    def _newest_first(self, entries: Iterable[Entry]) -> Iterator[Stored]:
        # Points from two branches may share a number; their times then decide.
        for _, tied in groupby(sorted(entries, reverse=True), key=lambda entry: entry.number):
            read = [Stored(entry.id, point) for entry, point in self.store.read_all(tied)]
            own = (stored for stored in read if stored.point.file == self.file)
            yield from sorted(own, key=lambda stored: stored.point.origin.when, reverse=True)

    def newest_first(self) -> Iterator[Stored]:
        return self._newest_first(self.store.entries())

    def named(self, name: str) -> list[Stored]:
        """Return the points of this name, newest first."""
        return list(self._newest_first(entry for entry in self.store.entries() if entry.name == name))

    def lookup(self, name: str) -> Stored | None:
        """Find a point by name, by the start of an id, or by `golden` for the golden point in force."""
        if found := self.named(name):
            return self._one_of(name, found)
        if name == GOLDEN:
            return next((stored for stored in self.lineage() if stored.point.kind == "golden"), None)
        by_id = [entry for entry in self.store.entries() if len(name) >= 6 and entry.id.startswith(name)]
        found = [Stored(entry.id, point) for entry, point in self.store.read_all(by_id)]
        return self._one_of(name, found) if found else None

    def find(self, name: str) -> Stored:
        if stored := self.lookup(parse_point_name(name)):
            return stored
        entries = self.store.entries()
        if foreign := next((entry for entry in reversed(entries) if entry.name == name), None):
            owner = self.store.read(foreign).file
            fix = f"pass -f {owner}, or name the point by its id, {foreign.id[:8]}"
            raise InputError(f"the point {name} belongs to {owner}, not to {self.file}", fix)
        names = [entry.name for entry in entries[-20:]]
        fix = suggest(name, names) if names else "store one with `envlock record NAME`"
        raise InputError(f"there is no point named {name!r}", fix)

    def _one_of(self, name: str, found: list[Stored]) -> Stored:
        if all(_same_state(found[0].point, other.point) for other in found[1:]):
            return found[0]
        ids = ", ".join(f"{s.id[:8]} ({s.point.origin.who}, {s.point.origin.when})" for s in found)
        raise InputError(f"{len(found)} different points answer to {name}", f"name one by its id: {ids}")

    def lineage(self) -> Iterator[Stored]:
        """Yield the points that led to the present state, newest first: not those that a rollback
        abandoned.
        """
        resume_at = None
        for stored in self.newest_first():
            number = stored.point.number
            if resume_at is None or number <= resume_at:
                yield stored
                if stored.point.returned_to is not None and number != resume_at:
                    resume_at = stored.point.returned_to

    def last_replaced(self, text: str | None) -> Stored | None:
        """Return what the last solve, step or rollback overwrote, unless the file holds it again.

        `build` only pins what a solve left open, so undoing that would undo nothing.
        """
        entries = (entry for entry in self.store.entries() if not entry.name.startswith(PINNED))
        replaced = (stored for stored in self._newest_first(entries) if stored.point.kind == "replaced")
        return next((stored for stored in replaced if not self._is_on_disk(stored.point, text)), None)

    def _is_on_disk(self, point: Point, text: str | None) -> bool:
        files = point.requirement_files.items()
        return point.text == text and all(raw_text(self.folder / name) == "".join(was) for name, was in files)

    def free_name(self, name: str) -> str:
        """Return `name` or, if it is taken, `name-2` and so on."""
        taken = {entry.name for entry in self.store.entries()}
        names = (name if attempt == 1 else f"{name}-{attempt}" for attempt in count(1))
        return next(each for each in names if each not in taken)

    def check_name(self, point: Point) -> list[Stored]:
        """Return the points that already have this one's name, or `InputError` if it stands for another
        state.
        """
        earlier = self.named(point.name)
        if other := next((s.point for s in earlier if not _same_state(s.point, point)), None):
            differs = "file" if other.text.splitlines() != point.text.splitlines() else "image"
            raise InputError(
                f"the point {point.name} already exists, with another {differs}, and points never change",
                f"choose another name; `envlock diff {point.name}` shows what differs",
            )
        return earlier

    def add(self, point: Point) -> tuple[Stored, bool]:
        """Store a point, unless one like it has its name, and say which. Hold the folder's lock."""
        for earlier in self.check_name(point)[:1]:
            point = _completed(point, earlier.point)
            if point._replace(number=earlier.point.number, origin=earlier.point.origin) == earlier.point:
                return earlier, False
        point = point._replace(number=self.store.next_number())
        return Stored(self.store.add(point).id, point), True


def _completed(point: Point, earlier: Point) -> Point:
    """Merge a point with the earlier one of its name.

    Recording a name again, perhaps on another machine, adds to what it holds and takes nothing away.
    """
    image = point.image or earlier.image
    if image and earlier.image:
        image = image._replace(pushed=image.pushed or earlier.image.pushed)
    return point._replace(
        kind=earlier.kind if point.kind == "named" else point.kind,
        requirement_files=earlier.requirement_files or point.requirement_files,
        project_files=earlier.project_files or point.project_files,
        rendered=earlier.rendered or point.rendered,
        image=image,
        validations=earlier.validations + tuple(v for v in point.validations if v not in earlier.validations),
        workloads=tuple({run.gpu: run for run in earlier.workloads + point.workloads}.values()),
        lacks=tuple(lack for lack in point.lacks if lack in earlier.lacks),
        note=point.note or earlier.note,
    )
