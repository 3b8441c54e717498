"""Evaluate PEP 508 markers before the image's Python, or even its platform, is known."""

from collections.abc import Iterable

from packaging.markers import Marker

from envlock.model.hardware import MACHINES, Platform

_PYTHONS = tuple(f"3.{minor}" for minor in range(8, 17))
_LINUX = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
}


def applies(
    marker: str | None, platforms: Iterable[Platform] = tuple(MACHINES), python: str | None = None
) -> bool | None:
    """Return whether a marker holds in an image. None means that it depends, or cannot be read."""
    if not marker:
        return True

    environments = [
        _LINUX
        | {"platform_machine": MACHINES[platform]}
        | {"python_version": version, "python_full_version": f"{version}.99"}
        for platform in platforms
        for version in ([python] if python else _PYTHONS)
    ]
    try:
        outcomes = set(map(Marker(marker).evaluate, environments))
    except (ValueError, KeyError):
        return None
    return outcomes.pop() if len(outcomes) == 1 else None
