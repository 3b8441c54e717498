"""`outdated`: what is newer, and what stands in the way."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.newest import newest_versions
from envlock.locking.options import SolveOptions
from envlock.locking.relock import relock
from envlock.model.findings import Finding, Layer, note
from envlock.model.requirement import requirement_name
from envlock.project import File, LockedProject, Project
from envlock.project.judging import open_locked
from envlock.project.stated import read_all_stated
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.outdated import (
    Update,
    driver_updates,
    image_update,
    python_update,
    torch_update,
    torch_update_offline,
)


class Outdated(NamedTuple):
    """The stack's elements, each package that the file asks for, and any other that has a newer release."""

    elements: tuple[Update, ...]
    not_checked: tuple[str, ...]


def _torch_with_packages(
    project: Project, side: LockedSpec, settings: Settings, progress: Progress
) -> Update:
    """Return the row for torch, by a real solve.

    Only a resolver can tell which torch the packages allow.
    """
    solved = relock(project, SolveOptions(settings, no_registry=True, progress=progress).freeing("torch"))
    assert solved.document.lock and solved.document.lock.torch_build
    return torch_update(side, solved.document.lock.torch_build.label, solved.passed_over)


def _package_updates(project: LockedProject, names: Collection[str], settings: Settings) -> Iterator[Update]:
    """Yield a row for each package that has a newer release.

    What torch brings moves with torch, and is left out.
    """
    lock = project.lock
    asked = set(map(requirement_name, read_all_stated(project).packages))
    shown = [name for name in names if name in asked or not lock.packages[name].via_torch]
    for name, found in sorted(newest_versions(project, shown, settings).items()):
        locked = lock.packages[name]
        if name in asked or found.newest != locked.version:
            yield Update(
                element=name,
                locked=locked.version,
                possible=found.fitting,
                newest=found.newest,
                held_by=found.held_by,
            )


def outdated(
    file: File = DEFAULT_FILE,
    *,
    stack_only: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Outdated:
    """List what is newer than the lock, and what stands between.

    The stack is held against the catalog and, unless `stack_only`, the packages against the index.
    """
    project = open_locked(file)
    side = LockedSpec(project.spec, project.lock)
    facts = project.facts
    offline = stack_only or side.lock.stack_only
    settings = settings or load_settings()
    updates = [*driver_updates(side, facts), image_update(side, facts)]
    if side.lock.torch and (offline or not read_all_stated(project).packages):
        updates.append(torch_update_offline(side, facts))
    elif side.lock.torch:
        updates.append(_torch_with_packages(project, side, settings, progress))

    updates.append(python_update(side, facts))
    if read_all_stated(project).packages and not offline:
        updates += _package_updates(project, side.lock.packages, settings)
    return Outdated(tuple(updates), ("packages",) if offline and read_all_stated(project).packages else ())


def held_back(
    project: LockedProject, elements: Collection[str], settings: Settings, *, offline: bool
) -> list[Finding]:
    """Say what keeps each element that `solve --upgrade` freed from its newest.

    `solve` itself tells of torch.
    """
    side = LockedSpec(project.spec, project.lock)
    facts = project.facts
    updates = [image_update(side, facts), python_update(side, facts)]
    packages = side.lock.packages.keys() & elements
    if packages and not offline:
        updates += _package_updates(project, packages, settings)

    reasons = {
        update.element: f"{update.element} is {update.locked}, not {update.newest}: {update.held_by}"
        for update in updates
        if update.held_by
    }
    for element in ("gpu", "driver", "arch"):
        reasons[element] = f"{element} follows the pools: edit those, or see `envlock outdated`"

    layers: dict[str, Layer] = {"image": "image", "gpu": "hardware", "driver": "driver", "arch": "toolkit"}
    return [
        note("upgrade-blocked", layers.get(e, "python"), reasons[e]) for e in sorted(elements) if e in reasons
    ]
