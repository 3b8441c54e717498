"""The step times that points and promotions have measured."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from envlock.history.promotion.statistics import step_times
from envlock.history.saving import ledger_of, points_of
from envlock.model.validation import Workload
from envlock.project import Project


class Timing(NamedTuple):
    """Seconds a step: the median, lowest and highest of the repeats' medians."""

    when: str
    label: str
    seconds: float
    low: float
    high: float
    repeats: int


class Series(NamedTuple):
    """One workload on one model of GPU, oldest first. Nothing else can be compared."""

    gpu: str
    command: str | None
    timings: tuple[Timing, ...]


def series_of(project: Project) -> tuple[Series, ...]:
    """Return the step times, by GPU model and workload.

    A measurement that several points carry is shown once, under the first.
    """
    measured: dict[tuple[str, str | None], dict[tuple[float, ...], Timing]] = {}
    for when, label, workload in sorted(_workloads(project), key=lambda each: each[0]):
        if times := step_times(workload.runs):
            timing = Timing(
                when=when,
                label=label,
                seconds=median(times),
                low=min(times),
                high=max(times),
                repeats=len(times),
            )
            measured.setdefault((workload.gpu, workload.command), {}).setdefault(tuple(times), timing)
    return tuple(Series(*key, tuple(timings.values())) for key, timings in measured.items())


def _workloads(project: Project) -> Iterator[tuple[str, str, Workload]]:
    """Yield each stored measurement, with its time and its name.

    Damaged files are passed over here; `history` reports them.
    """
    name = project.path.name
    for _, point in points_of(project.path).store.read_sound([]):
        if point.file == name:
            yield from ((point.origin.when, point.name, workload) for workload in point.workloads)
    for _, attempt in ledger_of(project.path).read_sound([]):
        if attempt.file == name and attempt.workload:
            outcome = "" if attempt.passed else ", stopped"
            yield attempt.origin.when, f"promote {attempt.name}{outcome}", attempt.workload
