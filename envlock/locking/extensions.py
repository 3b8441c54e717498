"""The sources of a lock, as later commands need them."""

import shutil
from collections.abc import Container
from pathlib import Path

from envlock.model.direct import is_direct, parse_direct, source_kind
from envlock.model.findings import Finding
from envlock.packages.index.client import Indexes
from envlock.packages.sources.store import Sources, archive_name
from envlock.project import LockedProject, Project
from envlock.project.stated import read_all_stated
from envlock.system.progress import Progress, silent
from envlock.system.selection.rule import TeamFiles
from envlock.system.settings import Settings


def sources_of(project: Project, settings: Settings, saved: Path | None = None) -> Sources:
    stated = read_all_stated(project)
    places = [parse_direct(text).location for text in stated.packages if is_direct(text)]
    links = [
        place if "://" in place else str((project.folder / place).resolve()) for place in stated.find_links
    ]
    indexes = Indexes(settings, project.document.lock and project.document.lock.suffix, links)
    written = [*places, *project.spec.build.extensions]
    lock = project.document.lock
    locked = {source.source: source.sha256 for source in lock.extensions.sources} if lock else {}
    return Sources(TeamFiles(project.path), indexes, written, saved, locked)


def changed_sources(project: LockedProject, skip: Container[str] = ()) -> tuple[Finding, ...]:
    """Return, offline, a finding for each local folder or file that is no longer what the lock pins."""
    lock = project.lock
    places = {source.name: (source.source, source.sha256) for source in lock.extensions.sources}
    places |= {name: (wheel.url, wheel.sha256) for name, wheel in lock.wheels.items() if wheel.url}
    places = {name: place for name, place in places.items() if name not in skip}
    sources = sources_of(project, Settings())
    return tuple(filter(None, (sources.change_in(name, *place) for name, place in places.items())))


def save_sources(
    project: LockedProject, folder: Path, settings: Settings, progress: Progress = silent
) -> None:
    """Copy the sources that are not on this disk into `folder`, for a build with no network."""
    sources = sources_of(project, settings)
    for source in project.lock.extensions.sources:
        if source_kind(source.source) != "path":
            progress(f"saving {source.source}")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sources.archive(source), folder / archive_name(source))
