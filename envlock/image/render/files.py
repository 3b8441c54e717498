"""The Dockerfile and the files beside it, from the lock alone."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, get_args

from envlock.containers import labels
from envlock.image.render.layers import (
    HEADER,
    OWN_FOLDER,
    REQUIREMENTS,
    LayerName,
    install_steps,
    requirements_text,
    whole_requirements,
)
from envlock.image.render.template import Override, render_dockerfile
from envlock.model.bases import Base, Reference
from envlock.model.build_inputs import INPUTS_FOLDER, UV_PATH
from envlock.model.codec import EMPTY
from envlock.model.extensions import Extension
from envlock.model.facts import Facts
from envlock.model.identity import image_manifest, lock_id
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.spec.layers import Copy
from envlock.rules import arch_list
from envlock.rules.capabilities.check import needs_compiler
from envlock.system.files import shipped

EPOCH = 315532800  # 1980, the earliest time that a wheel can hold
DRIVER_FOLDERS = ("/usr/local/nvidia/lib", "/usr/local/nvidia/lib64")
_UID = 10001
_UNPINNED = "not-pinned-yet"


def render_files(
    spec: Spec, lock: Lock, facts: Facts, override: Override | None = None, images: Mapping[str, str] = EMPTY
) -> dict[str, str]:
    """Each file's text, by its path. `images` renames the locked images, as a mirror or a bundle does."""
    filters: dict[str, Callable[..., str]] = {"quoted": quoted, "json": json.dumps}
    files = {
        "Dockerfile": render_dockerfile(_variables(spec, lock, facts, images), filters, override),
        REQUIREMENTS: whole_requirements(lock),
        f"{OWN_FOLDER}/lock.json": image_manifest(spec, lock),
        f"{OWN_FOLDER}/install.py": (shipped("templates") / "install.py").read_text(),
    }
    files |= {step.file: requirements_text(step.packages) for step in install_steps(lock) if not step.is_last}
    for stage in (lock.build.final, lock.build.builder):
        if stage.apt_wanted:
            sums = sorted((package.name, package.sha256) for package in stage.apt)
            files[f"{OWN_FOLDER}/apt-{stage.name}.sha256"] = "".join(f"{h}  {name}.deb\n" for name, h in sums)
    return files


def pinned_name(base: Base) -> str:
    return str(Reference.parse(base.image)._replace(digest=base.digest)) if base.digest else base.image


def copy_path(number: int, copy: Copy) -> str:
    """Where a context holds one of image.copy."""
    name = copy.from_.rpartition("/")[2]
    return f"{INPUTS_FOLDER}/files/{number}/{name if name.strip('.') else 'project'}"


def source_path(extension: Extension) -> str:
    return f"{INPUTS_FOLDER}/sources/{extension.name}"


def quoted(text: str) -> str:
    """A Dockerfile's word for one line of text, in which nothing is expanded."""
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def _variables(spec: Spec, lock: Lock, facts: Facts, images: Mapping[str, str]) -> dict[str, Any]:
    assert lock.python
    steps, builder = install_steps(lock), lock.builder or lock.base_facts
    compiled = lock.arch_list and lock.extensions.sources
    code = arch_list.expand(lock.arch_list, lock.torch, facts) if lock.arch_list and compiled else None
    return {
        "spec": spec,
        "lock": lock,
        "header": HEADER,
        "own": OWN_FOLDER,
        "epoch": EPOCH,
        "base": images.get(lock.base_image) or pinned_name(lock.base_facts),
        "builder": images.get(builder.image) or pinned_name(builder),
        "python": str(lock.python.series),
        "venv": labels.VENV,
        "uv_path": UV_PATH,
        "uv_sha256": lock.build.uv.sha256 if lock.build.uv else _UNPINNED,
        "unpinned": _UNPINNED,
        "driver_folders": ":".join(DRIVER_FOLDERS),
        "steps": {layer: [step for step in steps if step.layer == layer] for layer in get_args(LayerName)},
        "extensions": lock.extensions.sources,
        "cmake_architectures": code and arch_list.cmake_architectures(code),
        "gencode_flags": code and arch_list.gencode_flags(code),
        "compiles": spec.build.torch_compile or needs_compiler(spec, facts),
        "copy_path": copy_path,
        "source_path": source_path,
        "workdir": spec.image.workdir or "/workspace",
        "uid": _UID,
        "user": spec.image.user or f"{_UID}:{_UID}",
        "manifest_path": labels.MANIFEST_PATH,
        "labels": {**spec.image.labels, **_own_labels(spec, lock)},
    }


def _own_labels(spec: Spec, lock: Lock) -> dict[str, str]:
    """Every one is written, even when empty, so that none is inherited from a base that envlock built."""
    values = {
        labels.LOCK_ID: lock_id(spec, lock),
        labels.NAME: spec.name,
        labels.TORCH: lock.torch_build and lock.torch_build.label,
        labels.PYTHON: lock.python,
        labels.DRIVER_FLOOR: lock.driver_floor,
        labels.ARCH_LIST: lock.arch_list,
        labels.BASE_NAME: lock.base_image,
        labels.BASE_DIGEST: lock.base_digest,
    }
    return {name: str(value or "") for name, value in values.items()}
