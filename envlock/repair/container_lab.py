"""The real lab: sets from the resolver, and trials in containers."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, NamedTuple

from envlock.containers.engine import Engine
from envlock.explain.breakage import Breakage
from envlock.history.git import last_commit_day
from envlock.model.codec import Key
from envlock.model.packages import is_torch_binary
from envlock.model.requirement import requirement_name
from envlock.model.wording import some_of
from envlock.project import LockedProject
from envlock.repair.additions import addition_for
from envlock.repair.lab import Limit, Outcome, PackageSet
from envlock.repair.sets import Sets
from envlock.repair.trial import Finished, Image, Workplace, run_trial
from envlock.repair.unpacked import UnpackedWheels
from envlock.system.progress import Progress
from envlock.system.settings import Settings


class RepairTrial(NamedTuple):
    """One run of the command."""

    changes: Annotated[tuple[str, ...], Key("How its packages differed from the lock's.")]
    passed: bool
    error: str | None
    seconds: Annotated[float, Key("All the time since the trial before, but for building an image.")]
    command_seconds: Annotated[float, Key("The part of that in which the command ran.")]


class Bench(NamedTuple):
    """What trials run on. `build` makes the image of a solved project, whose file may not be written yet."""

    engine: Engine
    image: Image
    workplace: Workplace
    build: Callable[[LockedProject], Image]


class ContainerLab(Sets):
    """A `Lab`. It shows each trial as it ends, and keeps them in `trials`."""

    def __init__(
        self, project: LockedProject, bench: Bench, settings: Settings, deadline: float, progress: Progress
    ) -> None:
        super().__init__(project, settings)
        self.trials: list[RepairTrial] = []
        self._bench = bench
        self._deadline = deadline
        self._progress = progress
        self._cache = UnpackedWheels(project, bench.engine, bench.workplace.user, settings)
        self._finished: list[Finished] = []
        self._since = time.monotonic()

    @cached_property
    def code_day(self) -> str | None:
        stated = self._project.spec.python.requirements
        return last_commit_day(self._project.folder, stated or ["*.py"])

    def known_addition(self, breakage: Breakage) -> Limit | None:
        return addition_for(breakage, self._project)

    def details_of(self, outcome: Outcome) -> Finished:
        """Return the trial that had an outcome."""
        return next(each for each in self._finished if each.outcome is outcome)

    def run(self, packages: PackageSet, *, exactly: bool = False) -> Outcome:
        solved = self.project_of(packages)
        if exactly:
            started = time.monotonic()
            self._bench = self._bench._replace(image=self._bench.build(solved))
            self._since += time.monotonic() - started

        bench = self._bench
        finished = run_trial(
            bench.engine, bench.image, solved, bench.workplace, self._cache, self._deadline, self._progress
        )
        self._bench = bench._replace(image=bench.image._replace(folders=finished.folders))
        self._finished.append(finished)
        self._record(self._changes(solved, packages), finished)
        return finished.outcome

    def _changes(self, solved: LockedProject, packages: PackageSet) -> tuple[str, ...]:
        """Return the packages that differ from the lock's: the limited first, and torch's parts last."""
        locked = self._lock.packages
        now = solved.lock.packages
        limited = {requirement_name(text) for text in solved.spec.python.constraints}
        names = [name for name in now if name not in locked or locked[name].version != now[name].version]
        names.sort(
            key=lambda name: (name not in limited, name != "torch" and is_torch_binary(name, now[name]))
        )
        return (*(f"{name} {now[name].version}" for name in names), *packages.apt)

    def _record(self, changes: tuple[str, ...], finished: Finished) -> None:
        outcome = finished.outcome
        now = time.monotonic()
        trial = RepairTrial(
            changes=changes,
            passed=outcome.passed,
            error=None if outcome.passed else outcome.error,
            seconds=round(now - self._since, 2),
            command_seconds=round(finished.seconds, 2),
        )
        self._since = now
        self.trials.append(trial)

        result = "passes"
        if trial.error:
            result = f"fails: {outcome.summary}"
        shown = some_of(changes) or "the lock as it is"
        self._progress(f"trial {len(self.trials)} ({trial.seconds:.1f} s), {shown}: {result}")
