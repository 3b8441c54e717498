"""Where a Dockerfile downloads from unless it is told of a mirror: the places that uv and Docker know."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from importlib.metadata import version
from typing import NamedTuple

from envlock.containers.registry.hosts import hub_host
from envlock.model.hardware import DEFAULT_PLATFORM
from envlock.packages.cache import recall_or_learn
from envlock.packages.index.settings import public_index, pytorch_root
from envlock.system.settings import Settings


class Origins(NamedTuple):
    index: str  # type: ignore[assignment]
    torch_index: str
    python: str | None
    registry: str


def public_origins(*, standalone_python: bool) -> Origins:
    """Return the default download locations of a rendered Dockerfile.

    No setting of this machine bears on them, so every machine renders the same Dockerfile.
    """

    def ask_uv() -> Origins:
        from envlock.image.inputs.pythons import python_home

        python = python_home(DEFAULT_PLATFORM) if standalone_python else None
        return Origins(public_index(), pytorch_root(Settings()), python, hub_host())

    return recall_or_learn(Origins, f"{version('uv')} {standalone_python}", ask_uv)
