"""Running a command in a container of the local engine."""

import sys
from collections.abc import Sequence
from pathlib import Path

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.entry import callers_ids, host_options
from envlock.containers.gpu_access import NoGpu, find_gpu
from envlock.containers.mounts import Mount, mount_points
from envlock.image.build.folders import snap_folder
from envlock.model.errors import InputError
from envlock.model.spec.run import Port
from envlock.system.cache import CacheFolder
from envlock.workflows.run.caches import with_caches
from envlock.workflows.run.extras import Extras
from envlock.workflows.run.image import current_image
from envlock.workflows.run.request import ONE_RANK_FOR_EACH_GPU, Finished, Request
from envlock.workflows.run.servers import as_reachable
from envlock.workflows.run.workspace import workspace_of

_SHELL = ("sh", "-c", "exec $(command -v bash || echo sh)")


def run_here(request: Request, network: str | None, gpus: Sequence[str]) -> Finished:
    """Run the command on this host. `gpus` are the numbers or UUIDs of its GPUs; none means all."""
    project = request.project
    workspace = workspace_of(project)
    if not request.only_print:
        _prepare_sources(request)
    engine = Engine.find(request.settings)

    # A build needs an index whatever the command may reach, and BuildKit joins no network of the user's.
    for_build = "host" if network == "host" else None
    name, image = current_image(project, workspace, engine, for_build, request.settings, request.progress)

    # A snap sees no hidden folder of the home, which is where caches are.
    confined = snap_folder(engine.command)
    caches = confined / CacheFolder.RUN.value if confined else CacheFolder.RUN.path
    extras = with_caches(request.extras, project, caches, use_the_hosts=not confined)
    extras = extras.below(workspace.mounts, workspace.env)

    options: list[str] = []
    if request.on_gpu:
        options += _gpu_options(request, engine, image, gpus)
        extras = extras.below((), ONE_RANK_FOR_EACH_GPU)

    own_network = network not in ("host", "none")
    command, ports = as_reachable(request.command or _SHELL, extras.ports, own_network=own_network)
    options += _network_options(request, network, ports)
    options += _process_options(engine, image)
    options += host_options(gpus_are_chosen=bool(gpus) or "CUDA_VISIBLE_DEVICES" in extras.env)
    options += [mount.option for mount in extras.mounts]
    options += _variable_options(extras)
    options.append(f"--workdir={workspace.workdir}")

    arguments = ("--rm", *engine.complete(options), f"--entrypoint={command[0]}", name, *command[1:])
    printed = Finished(name, (Path(engine.command).name, "run", *arguments), None)
    if request.only_print:
        return printed

    # The engine reads an env file itself. It takes the other hidden values from its own environment.
    hidden = {key: each.value for key, each in extras.env.items() if each.hidden and not each.file}
    with mount_points(extras.mounts, workspace.workdir):
        return printed._replace(exit_code=engine.run_attached(arguments, hidden))


def _prepare_sources(request: Request) -> None:
    """Make the folder of a writable mount, as Docker would, but as the caller and not as root."""
    for mount in request.extras.mounts:
        if mount.is_volume or mount.source.exists():
            continue
        if not mount.writable or not _make_folder(mount):
            message = f"there is no {mount.source} to mount at {mount.target}"
            raise InputError(message, "correct the path, or make the folder")
        request.progress(f"made the empty folder {mount.source}, to mount at {mount.target}")


def _make_folder(mount: Mount) -> bool:
    try:
        mount.source.mkdir(parents=True)
    except OSError:
        return False
    return True


def _gpu_options(request: Request, engine: Engine, image: ImageInfo, gpus: Sequence[str]) -> Sequence[str]:
    """Return the options of the first route that works here."""
    try:
        working = find_gpu(engine, image, request.settings, gpus)
    except NoGpu as problem:
        # A command that is only printed may be for another host.
        if request.only_print and problem.tried:
            return problem.tried[0].options
        raise

    for finding in working.warnings:
        request.progress(f"warning: {finding.message}")
    return working.route.options


def _network_options(request: Request, network: str | None, ports: Sequence[Port]) -> list[str]:
    options = [f"--network={network}"] if network else []
    for port in ports:
        if network == "host":
            request.progress(f"port {port.inside} is not published: the command has the host's own network")
        elif network == "none":
            request.progress(f"port {port.inside} is not published: the command has no network")
        else:
            options.append(f"--publish={port}")
            request.progress(f"port {port.inside} is at {port.address}:{port.outside or 'a free port'}")
    return options


def _process_options(engine: Engine, image: ImageInfo) -> list[str]:
    """Return the options that give the command the caller's terminal, signals and ids."""
    options = ["--interactive"]
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        options.append("--tty")

    # A container's first process ignores the signals that it has no handler for. Some engines lack an init.
    if engine.run(image.id, ["true"], options=["--init"]).code == 0:
        options.append("--init")
    return [*options, f"--user={callers_ids(engine)}"]


def _variable_options(extras: Extras) -> list[str]:
    options = [f"--env-file={file}" for file in extras.env_files]
    for name, variable in extras.env.items():
        if not variable.hidden:
            options.append(f"--env={name}={variable.value}")
        elif not variable.file:
            options.append(f"--env={name}")
    return options
