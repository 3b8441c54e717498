"""The image for a run: the one that is here, the one that was pushed, or a new one."""

from collections.abc import Mapping

from envlock.containers import labels
from envlock.containers.engine import Engine, ImageInfo
from envlock.locking.extensions import changed_sources
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.wording import listed
from envlock.project import Project
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.workflows.build import build, built_image
from envlock.workflows.own_files import files_in, hash_own_files
from envlock.workflows.run.workspace import Workspace


def current_image(
    project: Project,
    workspace: Workspace,
    engine: Engine,
    network: str | None,
    settings: Settings,
    progress: Progress,
) -> tuple[str, ImageInfo]:
    """Return an image in which, with the workspace mounted, a command sees today's code."""
    refuse_changed_packages(project)

    if found := _existing_image(project, engine, progress):
        name, image = found
        outdated = outdated_paths(project, workspace, files_in(project, image))
        if not outdated:
            return name, image
        progress(f"building, since {listed(outdated)} changed after {name} was built")

    # A build needs an index whatever the command may reach.
    if network == "none":
        network = None
    result = build(project.path, network=network, settings=settings, progress=progress)
    if result.tag is None:
        raise Refusal(*result.findings)
    return result.tag, engine.require(result.tag)


def refuse_changed_packages(project: Project) -> None:
    """Refuse if a path package that cannot be imported from its sources is no longer the locked one."""
    live = [
        package.name
        for package in project.lock.extensions.sources
        if package.language == "python" and (project.folder / package.source).is_dir()
    ]
    if findings := changed_sources(project, skip=live):
        raise Refusal(*findings)


def outdated_paths(project: Project, workspace: Workspace, built_with: Mapping[str, str]) -> list[str]:
    """Return the team's paths that differ from those an image was built with, and that no mount covers."""
    now = hash_own_files(project)
    return [path for path in now if path not in workspace.live and built_with.get(path) != now[path]]


def _existing_image(project: Project, engine: Engine, progress: Progress) -> tuple[str, ImageInfo] | None:
    """Return the lock's image from the engine, or else from the registry to which it was pushed."""
    built = built_image(project)
    names = [built.tag, built.id, built.pushed] if built else []
    for name in filter(None, [*names, project.default_tag]):
        image = engine.inspect(name)
        if image and image.labels.get(labels.LOCK_ID) == project.lock_id:
            return name, image

    if not (built and built.pushed):
        return None
    try:
        return built.pushed, engine.pull(built.pushed, project.lock.platform, progress)
    except SurroundingsError as problem:
        progress(f"building, since {built.pushed} cannot be pulled: {problem.message}")
        return None
