"""The Dockerfile and the files beside it, from the lock alone."""

import json
import posixpath
import shlex
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from functools import partial
from typing import Any

from envlock.containers import labels
from envlock.containers.registry.hosts import with_host
from envlock.image.recipe import layers_seen_by, recipe
from envlock.image.render import steps
from envlock.image.render.environment import (
    compiler_variables,
    image_variables,
    needs_joined_toolkit,
    quoted,
    user_of,
    user_script,
    user_variables,
    workdir_of,
)
from envlock.image.render.origins import public_origins
from envlock.image.render.template import Override, render_dockerfile
from envlock.model.bases import Base, Reference
from envlock.model.build_inputs import INPUTS_FOLDER
from envlock.model.codec import EMPTY
from envlock.model.facts import Facts
from envlock.model.identity import image_manifest, lock_id, withhold_secrets
from envlock.model.lock import Lock
from envlock.model.rendered import HEADER, Layout
from envlock.model.spec import Spec
from envlock.model.spec.layers import Copy
from envlock.rules.capabilities.check import has_compiler
from envlock.system.files import shipped

EPOCH = 315532800  # 1980, the earliest time that a wheel can hold
_UNPINNED = "not-pinned-yet"


def render_files(
    spec: Spec,
    lock: Lock,
    facts: Facts,
    layout: Layout,
    override: Override | None = None,
    images: Mapping[str, str] = EMPTY,
    own_files: Mapping[str, str] = EMPTY,
) -> dict[str, str]:
    """Return each file's text, by its path.

    `images` renames the locked images, as a mirror does. `own_files` has the hashes of the team's files.
    """
    filters: dict[str, Callable[..., str]] = {"quoted": quoted, "json": json.dumps, "shell": shlex.join}
    scripts = shipped("templates") / "tools"
    own = {"lock.json": image_manifest(spec, lock)}
    own |= {f"{steps.TOOLS}/{path.name}": path.read_text() for path in sorted(scripts.glob("*.py"))}
    for step in steps.wheel_steps(lock):
        own[f"{step.name}/{steps.WHEELS_FILE}"] = steps.wheels_text(step.wheels)

    for stage in (lock.build.final, lock.build.builder):
        if stage.apt_wanted:
            own[f"{steps.apt_step(stage)}/debs.txt"] = steps.debs_text(stage)
            own[f"{steps.apt_step(stage)}/apt.sh"] = (scripts / "apt.sh").read_text()

    return {
        layout.dockerfile: render_dockerfile(
            _variables(spec, lock, facts, layout, images, own_files), filters, override
        ),
        layout.requirements: steps.requirements_text(lock),
        **{f"{layout.own}/{name}": text for name, text in own.items()},
    }


def pinned_name(base: Base) -> str:
    return str(Reference.parse(base.image)._replace(digest=base.digest)) if base.digest else base.image


def copy_path(number: int, copy: Copy) -> str:
    """Return where a prepared context holds one of image.copy."""
    name = copy.from_.rpartition("/")[2]
    return f"{INPUTS_FOLDER}/files/{number}/{name if name.strip('.') else 'project'}"


def _variables(
    spec: Spec,
    lock: Lock,
    facts: Facts,
    layout: Layout,
    images: Mapping[str, str],
    own_files: Mapping[str, str],
) -> dict[str, Any]:
    assert lock.python
    origins = public_origins(standalone_python=bool(lock.build.python or lock.build.builder_python))
    builder = lock.builder and _name_after_from(lock.builder, images, origins.registry)
    dockerfile = posixpath.join(layout.within, layout.dockerfile)
    python = str(lock.python.series)
    compiles = has_compiler(spec, lock, facts)
    return {
        "spec": withhold_secrets(spec),
        "lock": lock,
        "header": HEADER,
        "own": posixpath.join(layout.within, layout.own),
        "prepared": layout.prepared,
        "plain_command": "docker build ."
        if dockerfile == "Dockerfile"
        else f"docker build -f {dockerfile} .",
        "origins": origins,
        "indexes": [*steps.indexes_of(lock), *(source.index_name for source in lock.extensions.sources)],
        "links": " ".join(place for place in lock.find_links if "://" in place),
        "epoch": EPOCH,
        "snapshot": _snapshots_of(lock),
        "base": _name_after_from(lock.base_facts, images, origins.registry),
        "builder": builder or ("base" if lock.compiler_image else None),
        "python": python,
        "standalone": lock.build.python or lock.build.builder_python,
        "python_is_from_apt": steps.has_python_from_apt(lock),
        "venv": labels.VENV,
        "uv_version": lock.build.uv.version if lock.build.uv else _UNPINNED,
        "uv_sha256": lock.build.uv.sha256 if lock.build.uv else _UNPINNED,
        "unpinned": _UNPINNED,
        "layers": recipe(lock, spec.image),
        "extensions": lock.extensions.sources,
        "compiler_variables": compiler_variables(lock, facts),
        "compiles": compiles,
        "variables": image_variables(lock, has_compiler=compiles),
        "identity": user_variables(spec),
        "finish_arguments": finish_arguments(spec, lock),
        "apt_step": steps.apt_step,
        "source_step": steps.source_step,
        "source_arguments": steps.source_arguments,
        "mounted_for": partial(layers_seen_by, lock),
        "copy_path": copy_path,
        "workdir": workdir_of(spec),
        "user_script": user_script(spec),
        "user": user_of(spec),
        "manifest_path": labels.MANIFEST_PATH,
        "labels": image_labels(spec, lock, own_files),
    }


def _name_after_from(base: Base, images: Mapping[str, str], hub: str) -> str:
    """Return the name by which both Docker and Podman find a locked image."""
    if base.image in images:
        return images[base.image]
    if base.local_id:
        return pinned_name(base)
    return with_host(pinned_name(base), hub)


def _snapshots_of(lock: Lock) -> str:
    """Return the names of the snapshots of the apt archive that have the locked packages."""
    days = [date.fromisoformat(day) + timedelta(days=1) for day in lock.build.apt_days]
    return " ".join(f"{day:%Y%m%d}T000000Z" for day in days)


def finish_arguments(spec: Spec, lock: Lock) -> list[str]:
    """Return the arguments of templates/tools/finish.py."""
    words = []
    if compat_label(spec) == "kept":
        words.append("compat=keep")
    if needs_joined_toolkit(lock):
        words.append(f"nvcc={lock.runtime.nvcc or 'none'}")
    return [*words, *(f"writable={folder}" for folder in lock.runtime.writable)]


def compat_label(spec: Spec) -> str:
    """Say what becomes of the base's compat driver. The lock id does not tell."""
    return "kept" if spec.policy.compat == "forward" else "removed"


def image_labels(spec: Spec, lock: Lock, own_files: Mapping[str, str]) -> dict[str, str]:
    """Return the team's labels and envlock's own.

    Each of envlock's is written, even when empty, so that none is inherited from a base that envlock built.
    """
    values = {
        labels.LOCK_ID: lock_id(spec, lock),
        labels.FILES: own_files and json.dumps(dict(own_files), sort_keys=True),
        labels.COMPAT: compat_label(spec),
        labels.NAME: spec.name,
        labels.TORCH: lock.torch_build and lock.torch_build.label,
        labels.PYTHON: lock.python,
        labels.DRIVER_FLOOR: lock.driver_floor,
        labels.ARCH_LIST: lock.arch_list,
        labels.BASE_NAME: lock.base_image,
        labels.BASE_DIGEST: lock.base_digest,
    }
    return {**spec.image.labels, **{name: str(value or "") for name, value in values.items()}}
