"""Looking at the machine that envlock runs on."""

import json
import os
import platform
import re
import shutil
import sys
import tomllib
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from envlock.containers.labels import MANIFEST_PATH
from envlock.fleet.environment import read_environment, read_small
from envlock.fleet.pasted.reader import read_pasted
from envlock.fleet.pasted.values import cuda_of_number, driver_in, one_line, platform_of, version_in
from envlock.model.codec import decode
from envlock.model.errors import SurroundingsError
from envlock.model.findings import gap
from envlock.model.identity import id_in_manifest
from envlock.model.snapshot import ContainerToolkit, Snapshot, SnapshotGpu
from envlock.model.versions import Dotted
from envlock.system.process import execute

GpuRoute = Literal["auto", "cuda-python", "nvidia-smi"]

PATIENCE = 30
IMAGE_LOCK = Path(MANIFEST_PATH)
KERNEL_MODULE = (Path("/sys/module/nvidia/version"), Path("/proc/driver/nvidia/version"))
# As a package installs it, and as the GPU operator does.
TOOLKIT_CONFIGS = (
    Path("/etc/nvidia-container-runtime/config.toml"),
    Path("/usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml"),
)
_OTHER_FOLDERS = ("/usr/local/nvidia/bin", "/usr/local/nvidia/toolkit", "/usr/lib/wsl/lib")


class _NoAnswer(Exception):
    """Why one route shows no GPU."""


def look(route: GpuRoute, environment: list[Path] | None = None) -> Snapshot:
    """Take this host's whole snapshot.

    `environment` holds package folders, by default those of the running interpreter.
    """
    python = read_environment(environment or [Path(folder) for folder in sys.path if folder])
    if environment is None:
        python = python._replace(python=version_in(platform.python_version()))
    manifest = _image_manifest()
    # The environment that only runs envlock says nothing about the workload.
    found = python if python.torch or environment else Snapshot()
    gpus = look_at_gpus(route)
    return found._replace(
        **{
            key: getattr(gpus, key)
            for key in ("route", "platform", "driver", "driver_cuda", "gpus", "findings")
        },
        host=platform.node() or None,
        taken=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        container_toolkit=_container_toolkit(),
        nvcc=_nvcc(),
        os=_os_name(),
        glibc=version_in(platform.libc_ver()[1]),
        image_lock_id=id_in_manifest(manifest) if manifest else None,
    )


def look_at_gpus(route: GpuRoute) -> Snapshot:
    """Return the GPUs and the driver by the first route that shows any; else findings that say why not."""
    reasons = []
    for name, ask in (("cuda-python", _ask_cuda_python), ("nvidia-smi", _ask_nvidia_smi)):
        if route in ("auto", name):
            try:
                return ask(route == "auto")._replace(platform=platform_of(platform.machine()))
            except _NoAnswer as reason:
                reasons.append(f"{name}: {one_line(str(reason))[:160]}")
    message = f"no NVIDIA GPU was found ({'; '.join(reasons)})"
    fix = "run it on a GPU host, or read a saved nvidia-smi output with --from FILE"
    return Snapshot(findings=(gap("no-gpu", "hardware", message, fix),))


def _ask_cuda_python(has_fallback: bool) -> Snapshot:
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        raise _NoAnswer("not installed; envlock's `gpu` extra has it")
    output = _output(sys.executable, "-P", str(Path(__file__).with_name("cuda_python.py")))
    try:
        answer = json.loads(output)
    except ValueError:
        raise _NoAnswer("it crashed") from None

    if not answer.get("gpus"):
        raise _NoAnswer(answer.get("problem", "it sees no device"))
    gpus = tuple(decode(SnapshotGpu, gpu) for gpu in answer["gpus"])
    driver = driver_in(answer.get("driver", "")) or _kernel_driver()
    partial = not driver or ("driver" not in answer and any(gpu.mig for gpu in gpus))
    if partial and has_fallback and _program("nvidia-smi"):
        raise _NoAnswer("without NVML it tells less than nvidia-smi")
    return Snapshot(route="cuda-python", driver=driver, driver_cuda=cuda_of_number(answer["cuda"]), gpus=gpus)


def _kernel_driver() -> Dotted | None:
    found = re.search(r"(?<![\w.])\d{3}\.\d+(?:\.\d+)?\b", " ".join(map(read_small, KERNEL_MODULE)))
    return driver_in(found[0]) if found else None


def _ask_nvidia_smi(has_fallback: bool) -> Snapshot:
    if not (program := _program("nvidia-smi")):
        raise _NoAnswer("not on PATH")
    for newer in (",compute_cap", ""):
        query = _output(program, f"--query-gpu=name,driver_version,memory.total{newer}", "--format=csv")
        if "is not a valid field" not in query:
            break
    # Only the table has the CUDA version and MIG mode on every driver, and only the list has MIG profiles.
    hosts = read_pasted("\n".join((query, _output(program), _output(program, "-L"))))
    if not hosts:
        raise _NoAnswer(query or "it printed nothing")
    return hosts[0]._replace(route="nvidia-smi")


def _program(name: str, *folders: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join((*folders, *_OTHER_FOLDERS)))


def _output(*command: str) -> str:
    """Return what a program prints of the whole host, whichever GPUs the caller has chosen to use."""
    all_gpus = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": None}
    try:
        ran = execute(command, env=all_gpus, timeout=PATIENCE)
    except SurroundingsError as problem:
        raise _NoAnswer(problem.message) from None
    if ran.timed_out:
        raise _NoAnswer(f"no answer in {PATIENCE} s")
    return ran.out or ran.err


def _version_of(name: str, pattern: str, *folders: str) -> str | None:
    try:
        found = (program := _program(name, *folders)) and re.search(pattern, _output(program, "--version"))
    except _NoAnswer:
        return None
    return found[1] if found else None


def _nvcc() -> Dotted | None:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return version_in(_version_of("nvcc", r"release .*V([\d.]+)", f"{home}/bin") or "")


def _container_toolkit() -> ContainerToolkit | None:
    version = _version_of("nvidia-ctk", r"version (\d\S*)")
    config = next(filter(None, map(read_small, TOOLKIT_CONFIGS)), None)
    if not version and not config:
        return None
    try:
        mode = tomllib.loads(config or "").get("nvidia-container-runtime", {}).get("mode", "auto")
    except (ValueError, AttributeError):
        return ContainerToolkit(version)
    return ContainerToolkit(version, one_line(str(mode)))


def _os_name() -> str | None:
    try:
        return platform.freedesktop_os_release().get("PRETTY_NAME")
    except OSError:
        return None


def _image_manifest() -> str | None:
    try:
        return IMAGE_LOCK.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None
