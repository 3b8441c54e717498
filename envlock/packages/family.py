"""torch, torchvision and torchaudio: which of their files belong to one build."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from envlock.binaries.archives import open_wheel
from envlock.model.errors import InputError
from envlock.model.packages import admits, release_of
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, suffix_of_cuda
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.targets import InstallTarget
from envlock.rules.packages.known import COMPANIONS

FAMILY = ("torch", *COMPANIONS)


def local_part(version: str) -> str:
    return version.partition("+")[2]


def family_files(
    name: str, build: TorchBuild, index: str, target: InstallTarget, indexes: Indexes
) -> list[IndexFile]:
    """Return the wheels of `name` on one index that suit the target and carry the build's suffix, or none."""
    files = [file for file in indexes.files(name, index) if target.rank(file.name) is not None]
    if index == PYTORCH:
        # Its dates tell when a file was last copied, not when it was released.
        files = [file._replace(uploaded=None) for file in files]

    labelled = [file for file in files if local_part(file.version) == build.suffix]
    bare = [file for file in files if not local_part(file.version)]
    if indexes.wheelhouse is not None:
        return labelled + [
            file for file in bare if name != "torch" or _built_for(file) in (None, build.suffix)
        ]
    if index == PYPI:
        return bare
    # Some Arm wheels there have no suffix, and neither have the oldest pure-Python companions.
    taken = {release_of(file.version) for file in labelled}
    return labelled + [f for f in bare if "aarch64" in f.name and release_of(f.version) not in taken]


def torch_file(build: TorchBuild, index: str, target: InstallTarget, indexes: Indexes) -> IndexFile | None:
    files = [
        f
        for f in family_files("torch", build, index, target, indexes)
        if admits(str(build.version), f.version)
    ]
    if indexes.wheelhouse is not None and not build.on_pypi:
        files = [file for file in files if local_part(file.version) or _built_for(file)]
    return target.best([file for file in files if local_part(file.version)] or files)


def pages_for(
    build: TorchBuild, index: str, target: InstallTarget, indexes: Indexes
) -> dict[str, list[IndexFile]]:
    """Return what the resolver may see of the family. On PyPI it needs no such list."""
    if index != PYTORCH and indexes.wheelhouse is None:
        return {}
    pages = {name: family_files(name, build, index, target, indexes) for name in FAMILY}
    return {name: files for name, files in pages.items() if files}


def triton_page(index: str, target: InstallTarget, indexes: Indexes) -> dict[str, list[IndexFile]]:
    """Return what the resolver may see of Triton, if the public index lacks some of its Arm wheels.

    PyTorch published those of the older releases only on its own index.
    """
    is_arm_build = index == PYTORCH and target.platform == "linux/arm64"
    if not is_arm_build or indexes.wheelhouse is not None or indexes.home_of("triton") != PYPI:
        return {}

    public = [file._replace(home=PYPI) for file in indexes.files("triton", PYPI) if target.takes(file)]
    versions = {file.version for file in public}
    others = [
        file._replace(uploaded=None)
        for file in indexes.files("triton", PYTORCH)
        if target.takes(file) and file.version not in versions and not local_part(file.version)
    ]
    if not others:
        return {}
    return {"triton": [*public, *others]}


def with_locked_libraries(build: TorchBuild, versions: Mapping[str, str], own: Iterable[str]) -> TorchBuild:
    """Return the cuDNN and NCCL that torch really requires, in place of the catalog's."""
    for name in own:
        if name.startswith("nvidia-cudnn-cu"):
            build = build._replace(cudnn=versions[name])
        elif name.startswith("nvidia-nccl-cu"):
            build = build._replace(nccl=versions[name])
    return build


def _built_for(file: IndexFile) -> str | None:
    """Return the suffix of a torch wheel on disk whose name has none."""
    return _stated_suffix(file.url, Path(file.url).stat().st_mtime_ns)


@lru_cache
def _stated_suffix(path: str, _written: int) -> str | None:
    with open_wheel(path) as wheel:
        try:
            text = wheel.head("torch/version.py", 2**12).decode(errors="replace")
        except InputError:
            return None
    found = re.search(r"""(?m)^cuda\b[^=\n]*= *(?:None|['"]([0-9]{1,2}\.[0-9])['"])""", text)
    if not found:
        return None
    return suffix_of_cuda(Dotted(found[1])) if found[1] else "cpu"
