"""Storing and listing rollback points."""

from pathlib import Path
from typing import NamedTuple

from envlock.history.points import Stored
from envlock.history.saving import ledger_of, points_of
from envlock.lockfile.disk import DEFAULT_FILE, raw_text, read_text
from envlock.model.findings import Finding, Verdict
from envlock.model.points import (
    Attempt,
    Coordinate,
    ImageRef,
    Kind,
    Lack,
    Origin,
    Stage,
)
from envlock.project import File


class PointSummary(NamedTuple):
    """A point without its files. `current`: the lock file holds exactly its bytes."""

    id: str
    name: str
    kind: Kind
    origin: Origin
    coordinate: Coordinate | None
    image: ImageRef | None
    validated_on: tuple[str, ...]
    baseline_on: tuple[str, ...]
    lacks: tuple[Lack, ...]
    note: str | None
    current: bool


class PromotionSummary(NamedTuple):
    stage: Stage
    passed: bool
    origin: Origin
    lock_id: str
    image: ImageRef
    stopped_by: str | None


class History(NamedTuple):
    """Newest first."""

    points: tuple[PointSummary, ...]
    promotions: tuple[PromotionSummary, ...]


class DamagedHistory(NamedTuple):
    """What is left of a history in which some files do not match their hashes."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    points: tuple[PointSummary, ...]
    promotions: tuple[PromotionSummary, ...]


def summary_of(stored: Stored, current_text: str | None) -> PointSummary:
    point = stored.point
    passed = (f"{record.host} ({record.gpu})" for record in point.validations if record.passed)
    return PointSummary(
        id=stored.id,
        name=point.name,
        kind=point.kind,
        origin=point.origin,
        coordinate=point.coordinate,
        image=point.image,
        validated_on=tuple(dict.fromkeys(passed)),
        baseline_on=tuple(workload.gpu for workload in point.workloads),
        lacks=point.lacks,
        note=point.note,
        current=point.text == current_text,
    )


def _promotion_summary(attempt: Attempt) -> PromotionSummary:
    stop = next((gate.detail for gate in attempt.gates if gate.status not in ("passed", "skipped")), None)
    return PromotionSummary(
        stage=attempt.name,
        passed=attempt.passed,
        origin=attempt.origin,
        lock_id=attempt.lock_id,
        image=attempt.image,
        stopped_by=stop,
    )


def history(file: File = DEFAULT_FILE) -> History | DamagedHistory:
    """Return every point and every promotion of this file, each checked against its hash."""
    path = Path(file)
    damage = list[Finding]()
    text = raw_text(path)
    stored = (Stored(entry.id, point) for entry, point in points_of(path).store.read_sound(damage))
    points = tuple(summary_of(each, text) for each in stored if each.point.file == path.name)
    attempts = (attempt for _, attempt in ledger_of(path).read_sound(damage))
    promotions = tuple(_promotion_summary(attempt) for attempt in attempts if attempt.file == path.name)
    if text is None and not (points or damage):
        read_text(path)

    return (
        DamagedHistory(verdict="fails", findings=tuple(damage), points=points, promotions=promotions)
        if damage
        else History(points, promotions)
    )
