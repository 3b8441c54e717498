"""Holding hosts against the lock."""

from collections.abc import Iterable
from pathlib import Path

from envlock.fleet.differences import Locked
from envlock.fleet.drift import Drift, drift_of
from envlock.fleet.inventories import FORMS, read_hosts
from envlock.image.build.records import load_build
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.errors import InputError
from envlock.project import File, LockedProject
from envlock.project.judging import open_locked

__all__ = ["Drift", "drift"]


def drift(file: File = DEFAULT_FILE, paths: Iterable[File] = ()) -> Drift:
    """Hold hosts against the lock.

    `paths` are files and folders of snapshots, pasted output, Kubernetes nodes or CSV inventories.
    """
    project = open_locked(file)
    locked = Locked(
        lock=project.lock, stack=project.stack, lock_id=project.lock_id, names=_image_names(project)
    )
    hosts = read_hosts(map(Path, paths), project.facts)
    if not hosts:
        raise InputError("no host was given", FORMS)
    return drift_of(hosts, locked, project.facts)


def _image_names(project: LockedProject) -> tuple[str, ...]:
    built = load_build(project.state_dir, project.lock_id)
    if built is None:
        return (project.default_tag,)
    digest = (built.pushed or "").partition("@")[2]
    return tuple(filter(None, (built.pushed, built.tag, project.default_tag, built.id, digest, built.digest)))
