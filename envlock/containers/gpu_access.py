"""The ways to give a container the GPU."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import VISIBLE_GPUS, Engine, ImageInfo, failed_to_start
from envlock.containers.entry import PYTHON, bind, host_options
from envlock.model.errors import InputError, Refusal, SurroundingsError, suggest
from envlock.model.findings import Finding, error, warning
from envlock.model.wording import listed
from envlock.system.process import Ran, execute
from envlock.system.settings import Settings

ROUTES = ("gpus", "runtime", "cdi", "devices")
_DOCKERS_OWN = ("gpus", "runtime")
MOUNT = "/usr/local/nvidia"
_DRIVER_FOLDERS = (MOUNT, "/home/kubernetes/bin/nvidia")
_TOOLKIT = ("nvidia-ctk", "nvidia-container-runtime-hook", "nvidia-container-toolkit")
_COMPUTE_LIBRARY = re.compile(
    r"lib(?:cuda|nvidia-(?:ml|ptxjitcompiler|nvvm\d*|gpucomp|fatbinaryloader))\.so.*"
)
_ONE_GPU = re.compile(r"[0-9]+(?::[0-9]+)?|(?:GPU|MIG)-[0-9a-fA-F-]+")
# 100 is CUDA_ERROR_NO_DEVICE. Any other error is of a GPU that is there, and the job will report it.
_FINDS_A_GPU = """
import ctypes, sys
if ctypes.CDLL("libcuda.so.1").cuInit(0) == 100:
    sys.exit("the driver finds no GPU")
"""
# What an engine says of a route that it was never set up for, as opposed to one that is broken.
_NO_SUCH_ROUTE = re.compile(
    r"could not select device driver|failed to discover GPU vendor|unknown (?:or invalid )?runtime"
    r"|unresolvable CDI|CDI spec not found|not an absolute path|bad (?:mode|format)"
    r"|nvidia\.com/gpu=\S+ no such file",
    re.IGNORECASE,
)


class NoGpu(SurroundingsError):
    """No route gives a container a GPU. `tried` are those that the engine was asked for."""

    def __init__(self, obstacles: Mapping[str, str], tried: Sequence["GpuRoute"]) -> None:
        reasons = "".join(f"\n  {name}: {why}" for name, why in obstacles.items())
        fix = "use a host with a GPU, or add --no-gpu to go without one"
        super().__init__(f"no GPU can be given to a container{reasons}", fix)
        self.tried = tried


class GpuRoute(NamedTuple):
    """`options` are the engine's. `obstacle` says why the route cannot be tried."""

    name: str
    options: tuple[str, ...] = ()
    obstacle: str | None = None


class Attempt(NamedTuple):
    """How a container ended that runs the image's Python. `no_gpu` says why it found no GPU, if so."""

    ran: Ran
    no_gpu: str | None = None


class WorkingRoute(NamedTuple):
    """`warnings` name the routes before it that this host has, but that are broken."""

    route: GpuRoute
    ran: Ran
    warnings: tuple[Finding, ...]


def first_working_route(candidates: Iterable[GpuRoute], start: Callable[[GpuRoute], Attempt]) -> WorkingRoute:
    """Start a container by each route in turn, until one gets a GPU. Raise `NoGpu` if none does.

    If the container toolkit refuses the image, raise `Refusal`: a later route would only skip its check.
    """
    obstacles: dict[str, str] = {}
    tried = []
    warnings = []
    for route in candidates:
        if route.obstacle:
            obstacles[route.name] = route.obstacle
            continue

        tried.append(route)
        ran, no_gpu = start(route)
        if ran.code and (refusal := toolkits_refusal(ran.err)):
            raise Refusal(refusal)

        if failed_to_start(ran, PYTHON):
            obstacles[route.name] = re.sub(r"^(?:docker: |Error[\w ]*: )+", "", ran.complaint)
            if not _NO_SUCH_ROUTE.search(ran.err):
                warnings.append(_broken_route(route, ran))
        elif no_gpu:
            obstacles[route.name] = no_gpu
        else:
            return WorkingRoute(route, ran, tuple(warnings))

    raise NoGpu(obstacles, tried)


def find_gpu(engine: Engine, image: ImageInfo, settings: Settings, gpus: Sequence[str] = ()) -> WorkingRoute:
    """Return the first route by which the image's Python finds a driver with a GPU."""

    def start(route: GpuRoute) -> Attempt:
        options = [*route.options, *host_options(gpus_are_chosen=bool(gpus))]
        ran = engine.run(image.id, [PYTHON, "-c", _FINDS_A_GPU], options=options)
        return Attempt(ran, ran.complaint if ran.code else None)

    return first_working_route(routes(engine.kind, settings, image.env, gpus), start)


def toolkits_refusal(output: str) -> Finding | None:
    """Return an error if the container toolkit says that the host's driver does not suit the image."""
    condition = re.search(r"unsatisfied condition: [^\s,]+", output)
    if not condition:
        return None
    message = f"the container toolkit refuses the image on this host: {condition[0]}"
    return error(
        "container-requirement", "image", message, "give the pool this host's driver, and solve again"
    )


def _broken_route(route: GpuRoute, ran: Ran) -> Finding:
    message = f"starting a container with {route.options[0]} fails on this host: {ran.complaint}"
    return warning("gpu-route-broken", "driver", message, "mend it if your jobs are started that way")


def parse_gpus(text: str) -> list[str]:
    """Return the numbers or UUIDs in a text such as "0,1". For "all" there are none."""
    if text == "all":
        return []
    gpus = [word.strip() for word in text.removeprefix("device=").split(",")]
    if not all(map(_ONE_GPU.fullmatch, gpus)):
        fix = "give their numbers as nvidia-smi lists them, such as 0,1, or their UUIDs"
        raise InputError(f"{text!r} is not a list of GPUs", fix, key="--gpus")
    return list(dict.fromkeys(gpus))


def routes(
    kind: str, settings: Settings, image_env: Mapping[str, str], gpus: Sequence[str] = ()
) -> Iterator[GpuRoute]:
    """Yield the ways to give a container these GPUs, or else all of them, in the order to try them."""
    chosen = ",".join(gpus)
    for name in _route_names(kind, settings):
        if name == "gpus":
            # Docker reads the value as a CSV record, so a list needs quotes of its own.
            yield GpuRoute(name, (f'--gpus="device={chosen}"' if gpus else "--gpus=all",))
        elif name == "runtime":
            yield GpuRoute(name, ("--runtime=nvidia", f"{VISIBLE_GPUS}={chosen or 'all'}"))
        elif name == "cdi":
            yield GpuRoute(name, tuple(f"--device=nvidia.com/gpu={gpu}" for gpu in gpus or ["all"]))
        else:
            yield _by_hand(settings.driver_dir, image_env, chosen)


def _route_names(kind: str, settings: Settings) -> list[str]:
    asked = (settings.gpu_access or "").strip().lower()
    if asked and asked not in ROUTES:
        raise InputError(
            f"{asked!r} is not one of {listed(ROUTES)}", suggest(asked, ROUTES), key="gpu_access"
        )
    if asked:
        return [asked]
    if settings.driver_dir:
        return ["devices"]

    names = [name for name in ROUTES if kind == "docker" or name not in _DOCKERS_OWN]
    # The engine may be on another machine, so this one's files only set the order.
    if Path("/dev/nvidiactl").exists() and not any(map(shutil.which, _TOOLKIT)):
        names.sort(key=lambda name: name != "devices")
    return names


def device_options(dev: Path = Path("/dev")) -> list[str]:
    """Return each of the driver's device nodes, and the groups that may open them."""
    paths = sorted([*dev.glob("nvidia*"), *dev.glob("nvidia-caps/*")])
    nodes = {path: path.stat() for path in paths if path.is_char_device()}
    groups = {
        node.st_gid
        for node in nodes.values()
        if node.st_mode & stat.S_IWGRP and not node.st_mode & stat.S_IWOTH
    }
    return [*(f"--device={path}" for path in nodes), *(f"--group-add={gid}" for gid in sorted(groups))]


def _by_hand(driver_dir: str | None, image_env: Mapping[str, str], chosen: str) -> GpuRoute:
    devices = device_options()
    if not devices and not driver_dir:
        return GpuRoute("devices", obstacle="this machine has no /dev/nvidia* devices")
    if not (mounts := _driver_mounts(driver_dir)):
        return GpuRoute("devices", obstacle="libcuda.so.1 was not found; name its folder with --driver-dir")
    search = [folder for folder in image_env.get("LD_LIBRARY_PATH", "").split(":") if folder]
    path = ":".join(dict.fromkeys([*search, f"{MOUNT}/lib64"]))
    options = [*devices, *mounts, f"--env=LD_LIBRARY_PATH={path}"]
    if chosen:
        # By default CUDA numbers the GPUs by their speed, and nvidia-smi by their place on the bus.
        options += ["--env=CUDA_DEVICE_ORDER=PCI_BUS_ID", f"--env=CUDA_VISIBLE_DEVICES={chosen}"]
    return GpuRoute("devices", tuple(options))


def _driver_mounts(driver_dir: str | None) -> list[str]:
    for folder in map(Path, [driver_dir] if driver_dir else _DRIVER_FOLDERS):
        if (folder / "lib64/libcuda.so.1").exists():
            return [bind(folder.resolve(), MOUNT)]
    # Among a distro's other libraries, only the driver's own may enter the container.
    shared = Path(driver_dir) if driver_dir else _system_folder()
    if not shared or not (shared / "libcuda.so.1").exists():
        return []
    files = sorted(
        file for file in shared.iterdir() if _COMPUTE_LIBRARY.fullmatch(file.name) and file.exists()
    )
    return [bind(file.resolve(), f"{MOUNT}/lib64/{file.name}") for file in files]


def _system_folder() -> Path | None:
    ldconfig = shutil.which("ldconfig", path=f"{os.environ.get('PATH', '')}:/sbin:/usr/sbin")
    listing = execute([ldconfig, "-p"], timeout=10).out if ldconfig else ""
    found = re.search(r"libcuda\.so\.1 \(.*64.*\) => (.+)", listing)
    return Path(found[1]).parent if found else None
