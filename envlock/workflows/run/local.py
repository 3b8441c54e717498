"""Running a command in a container of the local engine."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.entry import bind, callers_ids, host_options
from envlock.containers.gpu_access import NoGpu, find_gpu
from envlock.containers.mounts import mount_points
from envlock.image.build.run import parse_network
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.project import File
from envlock.project.judging import open_locked
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.workflows.run.image import current_image
from envlock.workflows.run.workspace import workspace_of

_SHELL = ("sh", "-c", "exec $(command -v bash || echo sh)")


class Finished(NamedTuple):
    """`command` is the engine's. `exit_code` is null where it was only printed."""

    image: str
    command: tuple[str, ...]
    exit_code: int | None


def run(
    file: File = DEFAULT_FILE,
    *,
    command: Sequence[str] = (),
    no_gpu: bool = False,
    network: str | None = None,
    only_print: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Finished:
    """Run a command, or a shell, on this process's terminal. A missing image is pulled or built first."""
    settings = settings or load_settings()
    options = [f"--network={parse_network(network)}"] if network else []
    project = open_locked(file)
    workspace = workspace_of(project)
    engine = Engine.find(settings)
    name, image = current_image(project, workspace, engine, network, settings, progress)

    if not no_gpu:
        options += _gpu_options(engine, image, settings, only_print, progress)
    options += _process_options(engine, image)
    options += host_options()
    options += [bind(mount.source, mount.target, writable=mount.writable) for mount in workspace.mounts]
    options += [f"--env={variable}={value}" for variable, value in workspace.env.items()]
    options.append(f"--workdir={workspace.workdir}")

    program, *words = command or _SHELL
    arguments = ("--rm", *engine.complete(options), f"--entrypoint={program}", name, *words)
    printed = Finished(name, (Path(engine.command).name, "run", *arguments), None)
    if only_print:
        return printed
    with mount_points(workspace.mounts):
        return printed._replace(exit_code=engine.run_attached(arguments))


def _gpu_options(
    engine: Engine, image: ImageInfo, settings: Settings, only_print: bool, progress: Progress
) -> Sequence[str]:
    """Return the options of the first route that works here."""
    try:
        working = find_gpu(engine, image, settings)
    except NoGpu as problem:
        # A command that is only printed may be for another host.
        if only_print and problem.tried:
            return problem.tried[0].options
        raise

    for finding in working.warnings:
        progress(f"warning: {finding.message}")
    return working.route.options


def _process_options(engine: Engine, image: ImageInfo) -> list[str]:
    """Return the options that give the command the caller's terminal, signals and ids."""
    options = ["--interactive"]
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        options.append("--tty")

    # A container's first process ignores the signals that it has no handler for. Some engines lack an init.
    if engine.run(image.id, ["true"], options=["--init"]).code == 0:
        options.append("--init")
    return [*options, f"--user={callers_ids(engine)}"]
