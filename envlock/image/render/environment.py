"""The variables that envlock sets in an image."""

import re

from envlock.containers import labels
from envlock.model.lock import Lock
from envlock.model.spec import Spec

DRIVER_FOLDERS = ("/usr/local/nvidia/lib", "/usr/local/nvidia/lib64")
_CUDA_HOME = "/opt/cuda"


def quoted(text: str) -> str:
    """Return a Dockerfile's word for one line of text, in which nothing is expanded."""
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def image_variables(lock: Lock, *, has_compiler: bool) -> dict[str, str]:
    """Return each value as the Dockerfile has it."""
    joins_toolkit = needs_joined_toolkit(lock)
    path = [f"{labels.VENV}/bin", "$PATH"]
    if joins_toolkit and lock.runtime.nvcc:
        path.insert(1, f"{_CUDA_HOME}/bin")
    variables = {
        "VIRTUAL_ENV": labels.VENV,
        "PATH": ":".join(path),
        # Pyxis and the container toolkit give no GPU to an image that lacks these.
        "NVIDIA_VISIBLE_DEVICES": "${NVIDIA_VISIBLE_DEVICES:-all}",
        "NVIDIA_DRIVER_CAPABILITIES": "${NVIDIA_DRIVER_CAPABILITIES:-compute,utility}",
    }
    if lock.torch:
        # The driver's folders only: a path to the base's CUDA libraries would hide torch's own.
        variables["LD_LIBRARY_PATH"] = ":".join(DRIVER_FOLDERS)
    if has_compiler:
        # Triton's helper links to the driver, which GKE mounts where the linker does not look.
        folders = [DRIVER_FOLDERS[-1]]
        if joins_toolkit:
            folders.append(f"{_CUDA_HOME}/stubs")
        variables["LIBRARY_PATH"] = ":".join(folders) + "${LIBRARY_PATH:+:$LIBRARY_PATH}"
    if lock.runtime.nvcc or lock.runtime.cuda_headers:
        variables["CUDA_HOME"] = _CUDA_HOME if joins_toolkit else "${CUDA_HOME:-/usr/local/cuda}"
    if lock.arch_list:
        variables["TORCH_CUDA_ARCH_LIST"] = quoted(lock.arch_list)
    return variables | {name: quoted(value) for name, value in sorted(lock.runtime.env.items())}


def needs_joined_toolkit(lock: Lock) -> bool:
    """Say whether the image needs a CUDA_HOME that envlock lays out.

    A devel image has a whole toolkit. Elsewhere the headers in NVIDIA's wheels are joined, with any nvcc.
    """
    has_cuda_home = lock.runtime.nvcc is not None or lock.runtime.cuda_headers
    return has_cuda_home and lock.base.variant != "devel"


def user_variables(spec: Spec) -> list[str]:
    """Give any uid a name and a home, unless the image runs as a user who has them."""
    user = (spec.image.user or "").partition(":")[0]
    if user and (user == "0" or not user.isdigit()):
        return []
    wanted = {"HOME": "/home/envlock", "USER": "envlock"}
    return [f"{name}={value}" for name, value in wanted.items() if name not in spec.image.env]
