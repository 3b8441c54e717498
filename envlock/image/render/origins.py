"""Where a Dockerfile downloads from unless it is told of a mirror: the places that uv itself knows."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from importlib.metadata import version
from typing import NamedTuple

from envlock.model.hardware import DEFAULT_PLATFORM
from envlock.packages.cache import remembered
from envlock.packages.index.settings import public_index, pytorch_root
from envlock.system.settings import Settings


class Origins(NamedTuple):
    index: str  # type: ignore[assignment]
    torch_index: str
    python: str


def public_origins() -> Origins:
    """No setting of this machine bears on them, so every machine renders the same Dockerfile."""

    def ask_uv() -> Origins:
        from envlock.image.inputs.pythons import python_home

        return Origins(public_index(), pytorch_root(Settings()), python_home(DEFAULT_PLATFORM))

    return remembered(Origins, version("uv"), ask_uv)
