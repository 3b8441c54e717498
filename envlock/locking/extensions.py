"""The sources of a lock, as later commands need them."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import Requirement

from envlock.model.direct import is_direct, parse_direct, source_kind
from envlock.model.findings import Finding, error
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.packages.index.client import Indexes
from envlock.packages.sources.store import Sources, archive_name
from envlock.packages.targets import target_of
from envlock.project import Project
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings


def sources_of(project: Project, settings: Settings, saved: Path | None = None) -> Sources:
    stated = project.all_stated
    places = [parse_direct(text).location for text in stated.packages if is_direct(text)]
    links = [
        place if "://" in place else str((project.folder / place).resolve()) for place in stated.find_links
    ]
    indexes = Indexes(settings, project.document.lock and project.document.lock.suffix, links)
    written = [*places, *project.spec.build.extensions]
    return Sources(project.folder, project.own_files, indexes, written, saved)


def changed_sources(project: Project) -> tuple[Finding, ...]:
    """Return, offline, a finding for each local folder or file that is no longer what the lock pins."""
    lock = project.lock
    places = {source.name: (source.source, source.sha256) for source in lock.extensions.sources}
    places |= {name: (wheel.url, wheel.sha256) for name, wheel in lock.wheels.items() if wheel.url}
    sources = sources_of(project, Settings())
    return tuple(filter(None, (sources.change_in(name, *place) for name, place in places.items())))


def save_sources(project: Project, folder: Path, settings: Settings, progress: Progress = silent) -> None:
    """Copy the sources that are not on this disk into `folder`, for a build with no network."""
    sources = sources_of(project, settings)
    for source in project.lock.extensions.sources:
        if source_kind(source.source) != "path":
            progress(f"saving {source.source}")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sources.archive(source), folder / archive_name(source))


def unmet_requirements(project: Project, lock: Lock, name: str, needs: Iterable[str]) -> Iterator[Finding]:
    markers = {**target_of(lock.stack(project.spec), project.facts).markers, "extra": ""}
    excused = {*lock.overridden, *(source.name for source in lock.extensions.sources)}
    for need in dict.fromkeys(map(Requirement, needs)):
        other = canonical_name(need.name)
        if other in excused or (need.marker and not need.marker.evaluate(markers)):
            continue
        package = lock.packages.get(other)
        if not (package and need.specifier.contains(package.version, prereleases=True)):
            has = f"has {other} {package.version}" if package else "does not have it"
            fix = (
                "set torch.version"
                if other == "torch"
                else f'add "{other}{need.specifier}" to python.packages'
            )
            yield error("extension-requirement", "code", f"{name} requires {need}, and the lock {has}", fix)
