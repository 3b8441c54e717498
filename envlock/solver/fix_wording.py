"""A fix for a conflict, in words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envlock.model.stack import Stack
from envlock.model.wording import listed
from envlock.solver.edits import Edit

_COUNTS = {2: "two", 3: "three", 4: "four"}


class Part(NamedTuple):
    """One image of a fix, and by pool, the GPUs that it is for."""

    gpus: Mapping[str, tuple[str, ...]]
    torch: str | None
    base_image: str | None


def part_of(stack: Stack) -> Part:
    """Return what a fix shows of one stack."""
    gpus: dict[str, tuple[str, ...]] = {}
    for host in stack.hosts:
        if host.pool and host.gpu:
            gpus[host.pool] = (*gpus.get(host.pool, ()), host.gpu.name)

    torch = stack.torch.label if stack.torch else None
    base_image = stack.base.image if stack.base else None
    return Part(gpus, torch, base_image)


def describe_fix(edits: Sequence[Edit], images: Sequence[Part]) -> str:
    """Say what to change, and what the pools then get."""
    steps = [*_describe_keys(edits), *_describe_drivers(edits)]
    if len(images) > 1:
        return ", and ".join([*steps, _describe_split(images)])
    if _pins_torch(edits):
        return ", ".join(steps)
    return f"{', '.join(steps)}: that gives {_name_of(images[0])}"


def _pins_torch(edits: Sequence[Edit]) -> bool:
    """Say whether the edits name both torch's version and its suffix."""
    given = {edit.key for edit in edits if edit.value}
    return "torch.version" in given and "torch.suffix" in given


def _describe_keys(edits: Sequence[Edit]) -> list[str]:
    values = {edit.key: edit.value for edit in edits if not edit.pool}
    steps = []
    if _pins_torch(edits):
        version = values.pop("torch.version")
        suffix = values.pop("torch.suffix")
        steps.append(f"pin torch to {version}+{suffix}")

    for key, value in values.items():
        if value:
            steps.append(f'set {key} = "{value}"')
        else:
            steps.append(f"remove {key}")
    return steps


def _describe_drivers(edits: Sequence[Edit]) -> list[str]:
    pools_by_driver: dict[str | None, list[str]] = {}
    for edit in edits:
        if edit.pool:
            pools_by_driver.setdefault(edit.value, []).append(edit.pool)

    steps = []
    for driver, pools in pools_by_driver.items():
        noun = "pools" if len(pools) > 1 else "pool"
        steps.append(f"move {noun} {listed(pools)} to driver {driver}")
    return steps


def _describe_split(images: Sequence[Part]) -> str:
    shares = [_describe_share(image, images) for image in images]

    # A share that is itself a list would run into the next one.
    separator = ", "
    if any(", " in share or " and " in share for share in shares):
        separator = "; "

    count = _COUNTS.get(len(images), len(images))
    return f"use {count} images: {separator.join(shares)}"


def _describe_share(image: Part, images: Sequence[Part]) -> str:
    """Say which pools get one image of a fix. A pool that is itself split is named by its GPUs."""
    names = []
    for pool, gpus in image.gpus.items():
        is_divided = sum(pool in other.gpus for other in images) > 1
        if is_divided:
            names += [f"{pool}'s {gpu}" for gpu in gpus]
        else:
            names.append(pool)

    # The word "torch" is said once, for the first image.
    gets = _name_of(image)
    if image.torch and image is not images[0]:
        gets = image.torch

    verb = "gets" if len(names) == 1 else "get"
    return f"{listed(names)} {verb} {gets}"


def _name_of(image: Part) -> str:
    if image.torch:
        return f"torch {image.torch}"
    return str(image.base_image)
