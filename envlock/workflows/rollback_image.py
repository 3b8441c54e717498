"""The image of a rollback: finding it, and making it the current one again."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from typing import Literal, NamedTuple

from envlock.containers.engine import Engine
from envlock.image.build.records import BuiltImage, load_build, save_build
from envlock.model.errors import EnvlockError, InputError
from envlock.model.findings import Finding, gap, note
from envlock.model.identity import default_tag, is_for, lock_id
from envlock.model.lock import Lock
from envlock.model.points import ImageRef, Point
from envlock.model.wording import listed
from envlock.project import Project
from envlock.project.judging import check_fresh, why_stale
from envlock.system.settings import Settings
from envlock.workflows.lock_image import find_in_engine
from envlock.workflows.own_files import changed_paths, hash_own_files
from envlock.workflows.record import image_of


class Availability(NamedTuple):
    """Where the point's image can be had. `unknown`: the engine or the registry did not answer.

    `current`: its tag, and envlock's other commands, now mean this image.
    """

    where: Literal["engine", "registry", "gone", "never-built", "unknown"]
    message: str
    reference: str | None = None
    current: bool = False


def _in_engine(image: ImageRef, settings: Settings) -> Availability | None:
    engine = Engine.find(settings)
    found = find_in_engine(engine, image) if image.digests else engine.inspect(image.tag)
    if not found:
        return None
    tagged = engine.inspect(image.tag)
    name = image.tag if tagged and tagged.id == found.id else found.id
    return Availability("engine", f"{name} is still in {engine.kind} here", name)


def _in_registry(image: ImageRef, settings: Settings) -> Availability | None:
    from envlock.containers.registry.client import Registry

    if image.pushed and Registry(image.pushed, settings).digest():
        return Availability("registry", f"{image.pushed} is still in its registry", image.pushed)
    return None


def find_image(point: Point, project: Project | None, settings: Settings) -> Availability:
    """Find a point's image in the engine or its registry.

    A point that `solve` saved names no image, so the one built from its lock is looked for.
    """
    if project is None or project.document.lock is None or project.document.lock.stack_only:
        return Availability("never-built", "there is none, as the point has no complete lock")
    image = point.image or (image_of(check_fresh(project)) if _is_fresh(project) else None)
    if image is None:
        return Availability("never-built", "none is known for this lock; `envlock build` makes one")

    unanswered = []
    for look in (_in_engine, _in_registry):
        try:
            if found := look(image, settings):
                return found
        except EnvlockError as problem:
            unanswered.append(problem.message)

    if unanswered:
        return Availability("unknown", f"cannot tell whether {image.tag} can be had: {unanswered[-1]}")
    places = "is neither here nor in its registry" if image.pushed else "is not here, and was never pushed"
    return Availability("gone", f"{image.tag} {places}; `envlock build` makes it again from the lock")


def restore_image(
    point: Point, project: Project, found: Availability, settings: Settings, *, pull: bool = True
) -> tuple[Availability, list[Finding]]:
    """Make a point's image the current one again.

    `project` is the restored file. Without `pull`, an image in a registry stays there until it is used.
    """
    image = point.image
    lock = project.document.lock
    # The image belongs to the file alone, so it comes back even while another file keeps the lock stale.
    if image is None or lock is None or not is_for(lock, project.spec):
        return found, []
    if found.where == "registry" and not pull:
        return _make_current_unpulled(image, project, lock, found), _files_differ(image, project)
    try:
        if found.where in ("engine", "registry"):
            current = _make_current(image, project, lock, found, settings)
            return current, _files_differ(image, project)
    except EnvlockError as problem:
        found = found._replace(message=f"{found.message}, and cannot be had from there: {problem.message}")

    in_use = load_build(project.state_dir, lock_id(project.spec, lock))
    if in_use is None or in_use.reference.is_same(image):
        return found, []
    message = f"the image of {point.name} was not brought back, so {in_use.tag} is still a later build"
    fix = "restore your own files as they were, and run `envlock build`"
    return found, [gap("rollback-image-lost", "image", message, fix)]


def _is_fresh(project: Project) -> bool:
    try:
        return why_stale(project) is None
    except InputError:
        return False


def _make_current(
    image: ImageRef, project: Project, lock: Lock, found: Availability, settings: Settings
) -> Availability:
    assert found.reference
    engine = Engine.find(settings)
    pulled = found.where == "registry"
    info = engine.pull(found.reference, lock.platform) if pulled else engine.require(found.reference)
    identity = lock_id(project.spec, lock)
    tag = _tag_of(image, project, identity)
    engine.tag(info.id, tag)
    save_build(
        project.state_dir,
        identity,
        BuiltImage(tag=tag, id=info.id, pushed=image.pushed, files=image.files, digest=image.digest),
    )
    origin = f"pulled from {found.reference}" if pulled else f"still in {engine.kind} here"
    return found._replace(
        message=f"{tag} is the point's image again ({origin})",
        reference=found.reference if pulled else tag,
        current=True,
    )


def _make_current_unpulled(
    image: ImageRef, project: Project, lock: Lock, found: Availability
) -> Availability:
    assert image.pushed
    identity = lock_id(project.spec, lock)
    record = BuiltImage(
        tag=_tag_of(image, project, identity),
        id=image.id or image.pushed.partition("@")[2],
        pushed=image.pushed,
        files=image.files,
        digest=image.digest,
    )
    save_build(project.state_dir, identity, record)
    message = f"{image.pushed} is the point's image again, and is pulled when it is first used"
    return found._replace(message=message, current=True)


def _tag_of(image: ImageRef, project: Project, identity: str) -> str:
    if "@" in image.tag:
        return default_tag(project.spec, identity)
    return image.tag


def _files_differ(image: ImageRef, project: Project) -> list[Finding]:
    if not _is_fresh(project):
        return []
    changed = changed_paths(image.files, hash_own_files(project))
    message = (
        f"{listed(changed)} on this disk is not as in that image, and the next build would take it as it is"
    )
    return (
        [note("rollback-files-differ", "code", message, "restore it from git, or mend it")] if changed else []
    )
