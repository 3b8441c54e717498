"""Solving again: what is locked stays for as long as it can."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import TypeVar

from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.solver.search import DEFAULT_PYTHON, HeldElements, solutions
from envlock.solver.wishes import platform_of

T = TypeVar("T")


def keeps(lock: Lock | None, upgrade: Collection[str], fixed: HeldElements) -> list[HeldElements]:
    """Return what to hold, most first. torch is the last to give way, as the most depends on it.

    `fixed` holds what is not the solver's to choose, such as a team's own base.
    """
    if lock is None:
        return [fixed]

    def held(element: str) -> bool:
        return element not in upgrade and "all" not in upgrade

    def choices_for(element: str, own: T | None, locked: T | None) -> list[T | None]:
        """Return the values to hold an element at, in turn. None leaves it free."""
        if own:
            return [own]
        return [locked, None] if locked and held(element) else [None]

    torch = lock.torch_build
    torches = choices_for("torch", fixed.torch, torch)
    pythons = [fixed.python] if fixed.python else _pythons(lock, upgrade)
    choices = product(
        torches,
        pythons,
        choices_for("image", fixed.base, lock.base_facts),
        choices_for("image", fixed.builder, lock.builder),
    )
    return [
        fixed._replace(torch=torch, python=python, base=base, builder=builder)
        for torch, python, base, builder in choices
    ]


def _pythons(lock: Lock, upgrade: Collection[str]) -> list[Dotted | None]:
    locked = lock.python
    if locked is None or ("all" in upgrade and locked < DEFAULT_PYTHON):
        return [None]
    offered = (lock.wheel.pythons if lock.wheel and "python" in upgrade else None) or ()
    return [*sorted((python for python in offered if python > locked), reverse=True), locked, None]


def candidates(
    spec: Spec,
    hosts: Sequence[Host],
    facts: Facts,
    lock: Lock | None,
    upgrade: Collection[str],
    fixed: HeldElements,
) -> Iterator[Stack]:
    """Yield the solutions, those nearest to the lock first, and one only for each set of wheels."""
    if lock and lock.platform != platform_of(spec, hosts):
        lock = None
    seen = set()
    for doubtful, keep in product((False, True), keeps(lock, upgrade, fixed)):
        for stack in solutions(spec, hosts, facts, keep, doubtful=doubtful):
            cuda = stack.base.cuda if stack.base else None
            wheels = stack.torch.label if stack.torch else cuda and cuda.major, stack.python
            if wheels not in seen:
                seen.add(wheels)
                yield stack
