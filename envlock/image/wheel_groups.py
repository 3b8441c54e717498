"""Which wheels share a layer. The lock alone decides, so equal wheels give equal layers."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, is_torch_binary
from envlock.rules.packages.known import COMPANIONS

# Steadiest first, since a host fetches every layer above the first that changed.
_OF_TORCH = {
    "cuda-libraries": "",
    "cublas": r"nvidia-cublas.*",
    "cuda-extras": r"nvidia-(?:cusparselt|nvshmem|nvjitlink).*",
    "nccl": r"nvidia-nccl.*",
    "cudnn": r"nvidia-cudnn.*",
    "triton": r".*triton.*",
    "torch": r"torch",
}
_LARGE = 100 * 10**6  # bytes of a wheel
# Most wheels are smaller, and together they hold little. A change of one then leaves the bulk alone.
_SMALL = 10**6
_MOST_LARGE = 12  # Docker stops at 125 layers, some of which are the base's.


class WheelGroup(NamedTuple):
    """The wheels of one layer. A large group holds one big wheel, a part of torch, or its companions."""

    name: str
    packages: Mapping[str, LockedPackage]
    is_large: bool

    @property
    def is_torchs(self) -> bool:
        return self.name in _OF_TORCH


def wheel_groups(lock: Lock) -> list[WheelGroup]:
    """Return the groups that have any wheel, the steadiest first."""
    wheels = dict(sorted(lock.wheels.items()))
    sizes = {
        name: wheel.size
        for name, wheel in wheels.items()
        if wheel.size and wheel.size >= _LARGE and not is_torch_binary(name, wheel)
    }
    large = sorted(sorted(sizes, key=lambda name: -sizes[name])[:_MOST_LARGE])

    groups: dict[str, dict[str, LockedPackage]] = {name: {} for name in _OF_TORCH}
    groups["companions"] = {}
    groups |= {f"wheel-{name}": {} for name in large}
    large_groups = set(groups)
    groups |= {"compiled": {}, "pure": {}, "small": {}}
    for name, wheel in wheels.items():
        groups[f"wheel-{name}" if name in large else _group_of(name, wheel)][name] = wheel
    return [WheelGroup(name, packages, name in large_groups) for name, packages in groups.items() if packages]


def _group_of(name: str, wheel: LockedPackage) -> str:
    if is_torch_binary(name, wheel):
        return next(
            (group for group, pattern in _OF_TORCH.items() if re.fullmatch(pattern, name)), "cuda-libraries"
        )
    if name in COMPANIONS:
        # They move with torch, and would take all other compiled wheels along.
        return "companions"
    if wheel.size and wheel.size < _SMALL:
        return "small"
    return "pure" if wheel.file.endswith("-none-any.whl") else "compiled"
