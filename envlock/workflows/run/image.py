"""The image for a run: the one that is here, the one that was pushed, or a new one."""

from envlock.containers.engine import Engine, ImageInfo
from envlock.locking.extensions import changed_sources
from envlock.model.errors import Refusal
from envlock.project import LockedProject
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.workflows.build import build
from envlock.workflows.lock_image import image_for_lock
from envlock.workflows.own_files import why_not_current
from envlock.workflows.run.workspace import Workspace


def current_image(
    project: LockedProject,
    workspace: Workspace,
    engine: Engine,
    network: str | None,
    settings: Settings,
    progress: Progress,
) -> tuple[str, ImageInfo]:
    """Return an image in which, with the workspace mounted, a command sees today's code.

    `network` is for the build, if one is needed.
    """
    refuse_changed_packages(project, workspace)

    if found := image_for_lock(project, engine, settings, progress, workspace.live):
        name, image = found
        problem = why_not_current(project, image, mounted=workspace.live)
        if problem is None:
            return name, image
        progress(f"building the image first, because {problem.message}")
    else:
        progress("building the image first, because there is none for this lock yet")

    result = build(project, network=network, settings=settings, progress=progress)
    if result.tag is None:
        raise Refusal(*result.findings)
    return result.tag, engine.require(result.tag)


def refuse_changed_packages(project: LockedProject, workspace: Workspace) -> None:
    """Refuse if a path package that is not imported from its mounted sources is no longer the locked one."""
    if findings := changed_sources(project, skip=workspace.live_packages):
        raise Refusal(*findings)
