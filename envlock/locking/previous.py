"""What a solve takes over from the lock that it replaces."""

from envlock.model.bases import Base
from envlock.model.build_inputs import BuildInputs
from envlock.model.extensions import Extensions
from envlock.model.findings import verdict_of
from envlock.model.lock import Lock
from envlock.project import Project
from envlock.project.judging import why_edited
from envlock.project.stated import read_stated
from envlock.rules.judge import findings_of
from envlock.rules.names.images import describe_image


def previous_lock(project: Project) -> Lock | None:
    """Return the lock to stay near. Where the parent file's choices have moved, they come first."""
    own = _own_lock(project)
    if project.parent_lock is None or (own and own.stated == read_stated(project).digest):
        return own
    parent = _own_lock(Project(project.folder / (project.spec.extends or ""), project.document.parent))
    if parent is None or own is None:
        return parent

    stack = parent.stack(project.spec)._replace(hosts=project.hosts, packages=())
    suits_the_pools = verdict_of(findings_of(stack, project.facts)) != "fails"
    shared = {name: pin for name, pin in parent.packages.items() if suits_the_pools or not pin.via_torch}
    return (parent if suits_the_pools else own)._replace(packages={**own.packages, **shared})


def _own_lock(project: Project) -> Lock | None:
    """Return the file's lock. Of one that was edited or merged, only the choices are left, and no fact."""
    lock = project.document.lock
    if lock is None:
        return None
    if not why_edited(project):
        return lock

    platform = lock.platform

    def unread(image: Base) -> Base:
        return describe_image(image.image, platform, project.facts)._replace(digest=image.digest)

    lock = lock.with_base(unread(lock.base_facts))._replace(
        builder=lock.builder and unread(lock.builder),
        audit=(),
        build=BuildInputs(),
        extensions=Extensions(),
        packages={name: pin._replace(file="", sha256="", size=None) for name, pin in lock.packages.items()},
    )
    return _with_known_torch(lock, project)


def _with_known_torch(lock: Lock, project: Project) -> Lock:
    """Take the facts of the locked build from the catalog. A build that it lacks is let go."""
    builds = [
        build
        for build in project.facts.torch_builds
        if (build.version, build.platform) == (lock.torch, lock.platform) and build.published != "no"
    ]
    same = next((build for build in builds if build.suffix == lock.suffix), None)
    return lock.with_torch(same) if same else lock._replace(torch=None, suffix=None, wheel=None)
