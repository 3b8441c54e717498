"""The ways to give a container the GPU."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.model.errors import InputError, suggest
from envlock.system.process import execute
from envlock.system.settings import Settings

ROUTES = ("gpus", "cdi", "devices")
# Under SELinux a confined container may open neither the GPU's devices nor a mounted folder.
NO_RELABEL = "--security-opt=label=disable"
MOUNT = "/usr/local/nvidia"
_DRIVER_FOLDERS = (MOUNT, "/home/kubernetes/bin/nvidia")
_TOOLKIT = ("nvidia-ctk", "nvidia-container-runtime-hook", "nvidia-container-toolkit")
_COMPUTE_LIBRARY = re.compile(
    r"lib(?:cuda|nvidia-(?:ml|ptxjitcompiler|nvvm\d*|gpucomp|fatbinaryloader))\.so.*"
)


class GpuRoute(NamedTuple):
    """`obstacle` says why it cannot be tried."""

    name: str
    options: tuple[str, ...] = ()
    obstacle: str | None = None


def routes(kind: str, settings: Settings, image_env: Mapping[str, str]) -> Iterator[GpuRoute]:
    """Yield the ways to give a container the GPU, in the order to try them.

    The engine may be elsewhere, so this machine's files only set the order.
    """
    asked = (settings.gpu_access or "").strip().lower() or ("devices" if settings.driver_dir else None)
    if asked not in (None, *ROUTES):
        raise InputError(
            f"{asked!r} is no way to reach a GPU", suggest(asked or "", ROUTES), key="gpu_access"
        )

    names = [asked] if asked else [name for name in ROUTES if kind == "docker" or name != "gpus"]
    if Path("/dev/nvidiactl").exists() and not any(map(shutil.which, _TOOLKIT)):
        names.sort(key=lambda name: name != "devices")
    for name in names:
        if name == "devices":
            yield _by_hand(settings.driver_dir, image_env)
        else:
            yield GpuRoute(name, ("--gpus=all",) if name == "gpus" else ("--device=nvidia.com/gpu=all",))


def bind(source: Path, target: str, *, writable: bool = False) -> str:
    """Return the engine's option for a bind mount.

    The option is a CSV record, so the path is quoted as a field.
    """
    field = f"source={source}".replace('"', '""')
    return f'--mount=type=bind,"{field}",target={target}' + ("" if writable else ",readonly")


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


def _by_hand(driver_dir: str | None, image_env: Mapping[str, str]) -> GpuRoute:
    devices = device_options()
    if not devices and not driver_dir:
        return GpuRoute("devices", obstacle="this machine has no /dev/nvidia* devices")
    if not (mounts := _driver_mounts(driver_dir)):
        return GpuRoute("devices", obstacle="libcuda.so.1 was not found; name its folder with --driver-dir")
    search = [folder for folder in image_env.get("LD_LIBRARY_PATH", "").split(":") if folder]
    path = ":".join(dict.fromkeys([*search, f"{MOUNT}/lib64"]))
    return GpuRoute("devices", (*devices, *mounts, f"--env=LD_LIBRARY_PATH={path}"))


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
