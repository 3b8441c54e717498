"""Move the golden tag, in a registry and in the engine."""

from contextlib import suppress

from envlock.containers.engine import Engine
from envlock.containers.registry.push import Pusher
from envlock.history.promotion.golden import golden_tag
from envlock.model.errors import SurroundingsError
from envlock.model.points import ImageRef
from envlock.project import LockedProject, Project
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.workflows.lock_image import find_in_engine


def tag_in_engine(
    project: LockedProject, image: ImageRef, settings: Settings, progress: Progress
) -> tuple[str, ...]:
    """Tag an image golden in the engine, after pulling it if need be. Return the tag."""
    engine = Engine.find(settings)
    info = find_in_engine(engine, image)
    if info is None and image.pushed:
        info = engine.pull(image.pushed, project.lock.platform, progress)
    if info is None:
        info = engine.require(image.id or image.tag, "run `envlock build`")
    engine.tag(info.id, _local_tag(project))
    return (_local_tag(project),)


def tag_in_registry(project: Project, image: ImageRef, pusher: Pusher, settings: Settings) -> tuple[str, ...]:
    """Tag a pushed image golden by its manifest, and in the engine if that has it. Return the tags."""
    assert image.pushed
    pusher.tag(image.pushed.partition("@")[2], golden_tag(project))
    in_registry = f"{pusher.repository}:{golden_tag(project)}"

    # This needs no engine. But one that is here must not go on calling another image golden.
    with suppress(SurroundingsError):
        engine = Engine.find(settings)
        tags = tuple(dict.fromkeys([_local_tag(project), in_registry]))
        info = find_in_engine(engine, image)
        for tag in tags:
            if info:
                engine.tag(info.id, tag)
            else:
                engine.remove(tag)
        if info:
            return tags
    return (in_registry,)


def _local_tag(project: Project) -> str:
    return f"{project.spec.name}:{golden_tag(project)}"
