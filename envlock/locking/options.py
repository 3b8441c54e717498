"""How one solve is to be done."""

from typing import NamedTuple

from envlock.model.spec import Spec
from envlock.model.versions import Dotted
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings


class SolveOptions(NamedTuple):
    """`upgrade` holds the elements and packages that are free to move.

    `constraints`, `python` and `exclude_newer` hold for this solve only, as if the file stated them.
    """

    settings: Settings
    upgrade: frozenset[str] = frozenset()
    stack_only: bool = False
    no_registry: bool = False
    resolver: str = "uv"
    progress: Progress = silent
    constraints: tuple[str, ...] = ()
    python: Dotted | None = None
    exclude_newer: str | None = None

    def frees(self, name: str) -> bool:
        return name in self.upgrade or "all" in self.upgrade

    def freeing(self, *names: str) -> "SolveOptions":
        return self._replace(upgrade=frozenset(names))

    def applied_to(self, spec: Spec) -> Spec:
        """Return the spec with this solve's Python and date in place of its own."""
        python = spec.python._replace(
            version=self.python or spec.python.version,
            exclude_newer=self.exclude_newer or spec.python.exclude_newer,
        )
        return spec._replace(python=python)
