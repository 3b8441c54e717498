"""Find the image for a lock without building it: in the engine, or else in a registry."""

from collections.abc import Collection, Iterator

from envlock.containers.engine import Engine, ImageInfo
from envlock.image.build.owners import claim_image
from envlock.image.build.records import BuiltImage, load_build, save_build
from envlock.model.errors import SurroundingsError
from envlock.model.points import ImageRef
from envlock.project import LockedProject
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.workflows.own_files import files_differ, why_not_current
from envlock.workflows.team_repository import Published, TeamRepository

Named = tuple[str, ImageInfo]


def find_in_engine(engine: Engine, image: ImageRef) -> ImageInfo | None:
    """Return this very image, whichever engine recorded it and however it came into this one."""
    for name in dict.fromkeys(filter(None, [image.id, image.digest, image.pushed])):
        if info := engine.inspect(name):
            return info
    return None


def image_for_lock(
    project: LockedProject,
    engine: Engine,
    settings: Settings,
    progress: Progress,
    mounted: Collection[str] = (),
) -> Named | None:
    """Return the image for the lock and the team's files, with a name that the engine has for it.

    It is pulled if need be. If there is none, an outdated one is returned, so that the caller can say why it
    will not do. The files in `mounted` may differ from the image's.
    """
    outdated = None
    for name, image in _candidates(project, engine, settings, progress, mounted):
        if why_not_current(project, image, mounted) is None:
            return name, image
        outdated = outdated or (name, image)
    return outdated


def pull_published(
    project: LockedProject, published: Published, engine: Engine, progress: Progress
) -> ImageInfo | None:
    """Have the engine hold an image of the team's repository. Return None if it cannot get it."""
    record = published.record
    assert record.pushed
    return find_in_engine(engine, record.reference) or _pull(project, record.pushed, engine, progress)


def build_for_nodes(
    project: LockedProject, settings: Settings, progress: Progress, mounted: Collection[str] = ()
) -> BuiltImage | None:
    """Return the record of the lock's build. If no push of these files is known, look for one first."""
    built = load_build(project.state_dir, project.lock_id)
    if not project.spec.image.repository:
        return built
    if built and built.pushed and _has_todays_files(project, built, mounted):
        return built

    published = TeamRepository(project, settings, progress).image(mounted)
    if published is None:
        return built
    if built and built.files == published.record.files:
        return built.after(published.record)
    return published.record


def _candidates(
    project: LockedProject, engine: Engine, settings: Settings, progress: Progress, mounted: Collection[str]
) -> Iterator[Named]:
    """Yield the images that may be the lock's. Each is fetched only if those before it would not do."""
    built = load_build(project.state_dir, project.lock_id)
    if built:
        yield from _as_recorded(project, built, engine, progress, mounted)

    # A tag comes after the record, since it may have stayed on another build.
    for tag in dict.fromkeys([built.tag if built else project.default_tag, project.default_tag]):
        if info := engine.inspect(tag):
            yield tag, info

    published = TeamRepository(project, settings, progress).image(mounted)
    if published and (info := pull_published(project, published, engine, progress)):
        # Without a tag, `docker image prune` would take it.
        engine.tag(info.id, published.tag)
        save_build(project.state_dir, project.lock_id, published.record._replace(id=info.id))
        claim_image(project.folder, info.id, published.tag)
        yield published.tag, info


def _as_recorded(
    project: LockedProject, built: BuiltImage, engine: Engine, progress: Progress, mounted: Collection[str]
) -> Iterator[Named]:
    if info := find_in_engine(engine, built.reference):
        yield _name_of(info, built, engine), info
    elif built.pushed and _has_todays_files(project, built, mounted):
        pushed = engine.inspect(built.pushed) or _pull(project, built.pushed, engine, progress)
        if pushed:
            claim_image(project.folder, pushed.id, built.tag)
            yield built.pushed, pushed


def _name_of(image: ImageInfo, built: BuiltImage, engine: Engine) -> str:
    for name in filter(None, [built.tag, built.own_push]):
        named = engine.inspect(name)
        if named and named.id == image.id:
            return name
    return image.id


def _has_todays_files(project: LockedProject, built: BuiltImage, mounted: Collection[str]) -> bool:
    return files_differ(project, built.tag, built.files, mounted) is None


def _pull(project: LockedProject, name: str, engine: Engine, progress: Progress) -> ImageInfo | None:
    progress(f"pulling {name}")
    try:
        return engine.pull(name, project.lock.platform, progress)
    except SurroundingsError as problem:
        progress(f"cannot pull {name}: {problem.message}")
        return None
