"""Edits to the top of the file, applied to its meaning so that they can be tried before they are offered."""

from collections.abc import Sequence
from typing import NamedTuple

from envlock.model.codec import decode, encode
from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.solver.search import HeldElements, solutions

_OWN_BASE = ("image.cuda", "image.distro", "image.variant", "image.cudnn")
_WISHES = (
    *("torch.suffix", "torch.version", "torch.source", "python.version", *_OWN_BASE, "image.base"),
    *("image.platform", "build.arch_list", "build.arch_policy", "build.builder", "build.extensions"),
    *("policy.compat", "policy.capabilities"),
)


class Edit(NamedTuple):
    """Set a key such as `torch.suffix`, or a pool's `driver`; with no value, remove it."""

    key: str
    value: str | None = None
    pool: str | None = None


class Problem(NamedTuple):
    spec: Spec
    hosts: tuple[Host, ...]
    facts: Facts
    fixed: HeldElements

    def best(self, *, doubtful: bool = False) -> Stack | None:
        return next(solutions(self.spec, self.hosts, self.facts, self.fixed, doubtful=doubtful), None)

    def value(self, key: str) -> object:
        table, name = key.split(".")
        return getattr(getattr(self.spec, table), name)

    def wishes(self) -> list[str]:
        """Return the keys that narrow the choice.

        Beside `image.base`, the others of its table only describe it.
        """
        default = self._replace(spec=Spec(()))
        return [
            key
            for key in _WISHES
            if (self.spec.torch or not key.startswith("torch."))
            and self.value(key) not in (default.value(key), "forward", "fleet")
            and not (self.spec.image.base and key in _OWN_BASE)
        ]

    def edited(self, edits: Sequence[Edit]) -> "Problem":
        spec = self.spec
        fixed = self.fixed
        for edit in (edit for edit in edits if edit.pool is None):
            table, name = edit.key.split(".")
            section = getattr(spec, table)
            value = decode(type(section), {} if edit.value is None else {name: edit.value})
            spec = spec._replace(**{table: section._replace(**{name: getattr(value, name)})})

        fixed = fixed._replace(
            base=fixed.base if spec.image.base else None,
            builder=fixed.builder if spec.build.builder else None,
        )
        drivers = {edit.pool: Dotted(edit.value) for edit in edits if edit.pool and edit.value}
        hosts = tuple(host._replace(driver=drivers.get(host.pool or "", host.driver)) for host in self.hosts)
        return self._replace(spec=spec, hosts=hosts, fixed=fixed)

    def shown(self, key: str) -> str:
        """Return the key's value, for a message."""
        value = encode(self.value(key))
        if isinstance(value, list):
            return ", ".join(value)
        return "true" if value is True else str(value)
