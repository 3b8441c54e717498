"""Compute capabilities, compile targets and the GPU code that a binary holds."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from envlock.model.errors import InputError
from envlock.model.versions import Dotted

_ARCH = re.compile(r"(?:(?:sm|compute)[_-]?)?([1-9][0-9]?)\.?([0-9])([af]?)")


class Arch(NamedTuple):
    """A capability (8.6) or a target: `a` is for that capability alone, `f` for its family."""

    major: int
    minor: int
    kind: str = ""

    @classmethod
    def parse(cls, text: str) -> "Arch":
        """Read 8.6, 86, sm_86, compute_90a or 10.0f."""
        if arch := cls.match(text):
            return arch
        raise InputError(f"{text!r} is not a GPU architecture", 'use a form such as "8.6" or "sm_86"')

    @classmethod
    def match(cls, text: str) -> "Arch | None":
        return _arch_in(text)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.kind}"

    @property
    def sm(self) -> str:
        return f"sm_{self.major}{self.minor}{self.kind}"

    @property
    def compute(self) -> str:
        return f"compute_{self.major}{self.minor}{self.kind}"

    @property
    def capability(self) -> "Arch":
        return Arch(self.major, self.minor) if self.kind else self


@lru_cache(maxsize=512)
def _arch_in(text: str) -> Arch | None:
    found = _ARCH.fullmatch(text.strip().lower())
    return Arch(int(found[1]), int(found[2]), found[3]) if found else None


class GpuCode(NamedTuple):
    """Machine code and PTX by target, with the toolkit that made them and the PTX version where known."""

    sass: tuple[Arch, ...] = ()
    ptx: tuple[Arch, ...] = ()
    cuda: Dotted | None = None
    ptx_isa: Dotted | None = None


RunMode = Literal["native", "earlier-minor", "ptx", "ptx-too-new", "none", "unknown"]


class Run(NamedTuple):
    """How some GPU code runs on one GPU, and which of its targets is used."""

    mode: RunMode
    target: Arch | None = None

    @property
    def runs(self) -> bool:
        return self.mode in ("native", "earlier-minor", "ptx")
