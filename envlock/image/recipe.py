"""An image as a value: its layers, from the lowest up.

This is the one place that states their order. A host fetches every layer above the first that changed, so
the steadiest come first.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from envlock.image.wheel_groups import WheelGroup, wheel_groups
from envlock.model.codec import EMPTY
from envlock.model.extensions import Extension
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.spec.image import ImageSpec
from envlock.model.spec.layers import Copy

Kind = Literal[
    "base",
    "wheels",
    "python",
    "apt",
    "source",
    "finish",
    "project",
    "workdir",
    "copy",
    "step",
    "user",
    "lock",
]

# A layer is compressed as a wheel is, but also holds bytecode. benchmarks/shipping.py measures these factors.
_GROWTH_OF_GROUP = {"pure": 2.2, "small": 2.2, "compiled": 1.15}
_GROWTH_OF_LARGE = 1.03
_GROWTH_OF_DEBS = 1.45  # They are packed with xz or zstd.
_STANDALONE_PYTHON = 40 * 10**6


class Layer(NamedTuple):
    """One part of an image.

    Two layers of a kind hold the same files if their `contents` are equal. `size` estimates the bytes to
    fetch, and is None where an index did not give one. `needs_engine` says that making the layer runs a
    program in a container, bytecode aside. The fields after it belong to one kind each.
    """

    name: str
    kind: Kind
    contents: object = None
    size: float | None = 0
    needs_engine: bool = False
    wheels: Mapping[str, LockedPackage] = EMPTY
    source: Extension | None = None
    copy: Copy | None = None
    script: str = ""
    number: int = 0  # of a copy or a step, from 1


def recipe(lock: Lock, image: ImageSpec) -> list[Layer]:
    """Return all layers of an image: the lock's, and then the team's own."""
    return [*locked_layers(lock), *_own_layers(lock, image)]


def locked_layers(lock: Lock) -> list[Layer]:
    """Return the layers that the lock alone decides."""
    groups = wheel_groups(lock)
    base = (lock.base_image, lock.base_digest, lock.base.local_id)
    layers = [Layer("base", "base", base, lock.base.size or 0)]

    # Large wheels lie below Python and the apt packages, so that no change of those disturbs them.
    layers += [_wheels(group, lock) for group in groups if group.is_large]
    layers.append(_python(lock))
    layers += [_wheels(group, lock) for group in groups if group.name == "compiled"]
    if lock.build.apt_wanted:
        layers.append(_apt(lock))
    layers += [_wheels(group, lock) for group in groups if group.name in ("pure", "small")]

    layers += [_source("source", source, lock) for source in lock.extensions.sources]
    layers.append(Layer("finish", "finish", needs_engine=True))
    return layers


def source_name(source: Extension) -> str:
    """Return the name of the layer that a source is built into."""
    return f"source-{source.name}"


def layers_seen_by(lock: Lock, source: Extension) -> list[str]:
    """Return the names of the layers whose packages a source's build may import."""
    names = []
    if source.imports_torch:
        names = [group.name for group in wheel_groups(lock) if group.is_torchs]
    for earlier in lock.extensions.all[: lock.extensions.all.index(source)]:
        if source.tools is None or earlier.name in source.tools:
            names.append(source_name(earlier))
    return names


def _own_layers(lock: Lock, image: ImageSpec) -> list[Layer]:
    layers = []
    if lock.extensions.project:
        layers.append(_source("project", lock.extensions.project, lock))
    layers.append(Layer("workdir", "workdir", image.workdir))

    for number, copy in enumerate(image.copy, 1):
        layers.append(Layer(f"copy-{number}", "copy", copy, copy=copy, number=number))
    for number, script in enumerate(image.steps, 1):
        layers.append(
            Layer(f"step-{number}", "step", script, needs_engine=True, script=script, number=number)
        )

    layers.append(Layer("user", "user", image.user))
    layers.append(Layer("lock", "lock"))
    return layers


def _wheels(group: WheelGroup, lock: Lock) -> Layer:
    wheels = group.packages.values()
    size = None
    if all(wheel.size is not None for wheel in wheels):
        size = sum(wheel.size or 0 for wheel in wheels) * _GROWTH_OF_GROUP.get(group.name, _GROWTH_OF_LARGE)

    contents = (lock.python, [wheel.sha256 for wheel in wheels])
    return Layer(group.name, "wheels", contents, size, wheels=group.packages)


def _python(lock: Lock) -> Layer:
    size = _STANDALONE_PYTHON if lock.build.python else 0
    return Layer("python", "python", (lock.python, lock.build.python, lock.build.uv), size)


def _apt(lock: Lock) -> Layer:
    size = sum(deb.size for deb in lock.build.apt) * _GROWTH_OF_DEBS
    return Layer("apt", "apt", (lock.build.apt_wanted, lock.build.apt), size, needs_engine=True)


def _source(kind: Kind, source: Extension, lock: Lock) -> Layer:
    size = 0
    if package := lock.packages.get(source.name):
        size = package.size or 0
    return Layer(source_name(source), kind, source, size, needs_engine=True, source=source)
