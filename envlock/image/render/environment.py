"""The variables, the user and the working folder that envlock gives an image."""

import re
from collections.abc import Mapping

from envlock.containers import labels
from envlock.model.facts import Facts
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.rules import arch_list

DRIVER_FOLDERS = ("/usr/local/nvidia/lib", "/usr/local/nvidia/lib64")
HOME = "/home/envlock"
_CUDA_HOME = "/opt/cuda"
_UID = 10001


def quoted(text: str) -> str:
    """Return a Dockerfile's word for one line of text, in which nothing is expanded."""
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def expand(word: str, variables: Mapping[str, str]) -> str:
    """Return what a Dockerfile makes of one of the values of `image_variables`."""
    if word.startswith('"'):
        return re.sub(r"\\(.)", r"\1", word[1:-1])

    def replace(found: re.Match[str]) -> str:
        value = variables.get(found["plain"] or found["name"], "")
        if found["sign"] == "-":
            return value or found["other"]
        if found["sign"] == "+" and value:
            return expand(found["other"], variables)
        return value

    return re.sub(r"\$(?:(?P<plain>\w+)|\{(?P<name>\w+):(?P<sign>[-+])(?P<other>[^}]*)\})", replace, word)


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
    wanted = {"HOME": HOME, "USER": "envlock"}
    return [f"{name}={value}" for name, value in wanted.items() if name not in spec.image.env]


def compiler_variables(lock: Lock, facts: Facts) -> dict[str, str]:
    """Return the arch list in the forms that build systems read, if anything is compiled for a GPU."""
    if not (lock.builder and lock.arch_list):
        return {}
    code = arch_list.expand(lock.arch_list, lock.torch, facts)
    return {
        "TORCH_CUDA_ARCH_LIST": lock.arch_list,
        "CUDAARCHS": arch_list.cmake_architectures(code),
        "NVCC_GENCODE": arch_list.gencode_flags(code),
    }


def workdir_of(spec: Spec) -> str:
    return spec.image.workdir or "/workspace"


def user_of(spec: Spec) -> str:
    return spec.image.user or f"{_UID}:{_UID}"


def user_script(spec: Spec) -> str:
    """Return the shell command that lets any uid write in the home and in the working folder."""
    commands = [f"install --directory --mode 1777 {HOME}"]
    if workdir_of(spec) != "/":
        commands.append(f"chown {user_of(spec)} . && chmod a+rwx .")
    if not spec.image.user:
        lines = [
            f"if ! getent passwd {_UID} >/dev/null; then",
            f'    echo "envlock:x:{_UID}:{_UID}::{HOME}:/bin/sh" >> /etc/passwd',
            f' && echo "envlock:x:{_UID}:" >> /etc/group;',
            "fi",
        ]
        commands.append(" \\\n    ".join(lines))
    return " \\\n && ".join(commands)
