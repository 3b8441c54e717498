"""The engine's options for entering an image, which `run` and `validate` share."""

import os
from pathlib import Path

from envlock.containers.engine import Engine
from envlock.containers.labels import VENV
from envlock.containers.mounts import Mount

PYTHON = f"{VENV}/bin/python"
PROJECT = "/run/envlock/project"
# Under SELinux a confined container may open neither the GPU's devices nor a mounted folder.
_NO_RELABEL = "--security-opt=label=disable"
_INFINIBAND = Path("/dev/infiniband")


def host_options(*, gpus_are_chosen: bool = False) -> list[str]:
    """Return what every job gets of the host: shared memory, InfiniBand, and the choice of visible GPUs."""
    # Half of the memory, as on the host itself. Only what is used takes any.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    options = [_NO_RELABEL, f"--shm-size={memory // 2 // 2**20}m"]

    if "CUDA_VISIBLE_DEVICES" in os.environ and not gpus_are_chosen:
        options.append("--env=CUDA_VISIBLE_DEVICES")

    adapters = sorted(path for path in _INFINIBAND.glob("*") if path.is_char_device())
    if adapters and not engine_is_remote():
        options += [f"--device={path}" for path in adapters]
        options += ["--ulimit=memlock=-1:-1", "--cap-add=IPC_LOCK"]
    return options


def engine_is_remote() -> bool:
    """Say whether the engine is on another machine, which lacks this one's files and devices."""
    return os.environ.get("DOCKER_HOST", "").startswith(("tcp:", "ssh:"))


def callers_ids(engine: Engine) -> str:
    """Return the `uid:gid` under which what a container writes belongs to the caller."""
    if engine.is_rootless:
        return "0:0"
    return f"{os.getuid()}:{os.getgid()}"


def bind(source: Path, target: str, *, writable: bool = False) -> str:
    """Return the engine's option that mounts a path of the host."""
    return Mount(source.absolute(), target, writable).option
