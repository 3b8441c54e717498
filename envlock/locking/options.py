"""How one solve is to be done."""

from typing import NamedTuple

from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings


class SolveOptions(NamedTuple):
    """`upgrade` holds the elements and packages that are free to move."""

    settings: Settings
    upgrade: frozenset[str] = frozenset()
    stack_only: bool = False
    no_registry: bool = False
    resolver: str = "uv"
    progress: Progress = silent

    def frees(self, name: str) -> bool:
        return name in self.upgrade or "all" in self.upgrade

    def freeing(self, *names: str) -> "SolveOptions":
        return self._replace(upgrade=frozenset(names))
