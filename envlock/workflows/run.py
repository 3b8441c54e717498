"""`run`: a command or a shell in the current image."""

import os
import posixpath
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.gpu_access import NO_RELABEL, bind, routes
from envlock.image.build.run import parse_network
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.errors import Refusal, SurroundingsError
from envlock.project import File, Project
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.validation.local import PYTHON
from envlock.workflows.build import build, built_image

_SHELL = ("sh", "-c", "exec $(command -v bash || echo sh)")
_FINDS_THE_DRIVER = (PYTHON, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')")
_INFINIBAND = Path("/dev/infiniband")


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
    """Run a command, or a shell, on this process's terminal. The image is built first if there is none."""
    settings = settings or load_settings()
    options = [f"--network={parse_network(network)}"] if network else []
    engine = Engine.find(settings)
    name, image = _current_image(Project(file), engine, network, settings, progress)

    options += (
        ["--env=NVIDIA_VISIBLE_DEVICES=void"] if no_gpu else _gpu_options(engine, image, settings, only_print)
    )
    options += [*_host_options(engine, image), *_mount_options(Project(file))]
    program, *words = command or _SHELL
    arguments = ("--rm", *options, f"--entrypoint={program}", name, *words)
    code = None if only_print else engine.run_attached(arguments)
    return Finished(name, (Path(engine.command).name, "run", *arguments), code)


def _current_image(
    project: Project, engine: Engine, network: str | None, settings: Settings, progress: Progress
) -> tuple[str, ImageInfo]:
    """Return the lock's image, and build it if there is none.

    The team's code is mounted, so an image with older code in it will do.
    """
    built = built_image(project)
    if built and (image := engine.inspect(built.id)):
        named = engine.inspect(built.tag)
        return built.tag if named and named.id == image.id else image.id, image

    # A build needs an index whatever the command may reach.
    result = build(
        project.path, network=None if network == "none" else network, settings=settings, progress=progress
    )
    if result.tag is None:
        raise Refusal(*result.findings)
    return result.tag, engine.require(result.tag)


def _gpu_options(engine: Engine, image: ImageInfo, settings: Settings, only_print: bool) -> list[str]:
    """Return the first route that works here. A command that is only printed may be for another host."""
    possible = []
    obstacles = []
    for route in routes(engine.kind, settings, image.env):
        tried = (
            None
            if route.obstacle
            else engine.run(image.id, _FINDS_THE_DRIVER, options=[*route.options, NO_RELABEL])
        )
        if tried and tried.code == 0:
            return [
                *route.options,
                *(["--env=CUDA_VISIBLE_DEVICES"] if "CUDA_VISIBLE_DEVICES" in os.environ else []),
            ]
        possible += [route] if tried else []
        obstacles.append(f"\n  {route.name}: {tried.complaint if tried else route.obstacle}")

    if only_print and possible:
        return list(possible[0].options)
    fix = "run it on a GPU host, or add --no-gpu"
    raise SurroundingsError(f"no GPU can be given to a container{''.join(obstacles)}", fix)


def _host_options(engine: Engine, image: ImageInfo) -> Iterator[str]:
    yield "--interactive"
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        yield "--tty"
    # A container's first process ignores the signals that it has no handler for. Some engines lack an init.
    if engine.run(image.id, ["true"], options=["--init"]).code == 0:
        yield "--init"

    yield "--user=0:0" if engine.is_rootless else f"--user={os.getuid()}:{os.getgid()}"
    yield NO_RELABEL
    # As on the host itself. Only what is used takes memory.
    yield f"--shm-size={os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') // 2**21}m"
    if adapters := sorted(path for path in _INFINIBAND.glob("*") if path.is_char_device()):
        yield from (f"--device={path}" for path in adapters)
        yield from ("--ulimit=memlock=-1:-1", "--cap-add=IPC_LOCK")


def _mount_options(project: Project) -> Iterator[str]:
    """Mount the team's folders over their copies in the image, so that an edit takes effect at once."""
    spec = project.spec
    own = project.lock.extensions.project
    mounts = {
        posixpath.normpath(copy.to): (project.folder / copy.from_).resolve()
        for copy in spec.image.copy
        if (project.folder / copy.from_).is_dir() and copy.to.strip("/")
    }
    folder = (project.folder / (spec.python.project or ".")).resolve()
    workdir = posixpath.normpath(spec.image.workdir or "/workspace")
    inside = next((target for target, source in mounts.items() if source == folder), None)
    inside = inside or (workdir if workdir not in (*mounts, "/") else "/run/envlock/project")
    mounts[inside] = folder
    yield from (bind(source, target, writable=True) for target, source in sorted(mounts.items()))
    yield f"--env=ENVLOCK_PROJECT={inside}"

    # Compiled code is only in the installed copy, so that one must not be hidden.
    if own and own.language == "python":
        source = f"{inside}/src" if (folder / "src").is_dir() else inside
        yield f"--env=PYTHONPATH={':'.join(filter(None, (source, spec.image.env.get('PYTHONPATH'))))}"
