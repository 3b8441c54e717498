"""Sorting the changes between two locks into elements.

The elements are `gpu`, `driver`, `image`, `torch`, `python`, `arch`, and each other package by its name.
A change that only follows from an element's move is listed under that element, and is no move of its own.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from envlock.model.lock import Lock
from envlock.upgrade import changes as compare
from envlock.upgrade.changes import Change, LockedSpec, changed
from envlock.upgrade.package_changes import package_changes
from envlock.upgrade.pool_changes import pool_changes

STACK_ELEMENTS = ("gpu", "driver", "image", "torch", "python", "arch")


class Move(NamedTuple):
    """One element's own changes, and those that follow from them."""

    element: str
    changes: tuple[Change, ...]
    bound: tuple[Change, ...] = ()


class _Moves:
    """The changes that were found so far, by element."""

    def __init__(self) -> None:
        self.own: dict[str, list[Change]] = defaultdict(list)
        self.bound: dict[str, list[Change]] = defaultdict(list)

    def has_moved(self, element: str) -> bool:
        return bool(self.own.get(element))

    def add(self, element: str, changes: list[Change], *, unless_caused_by: Iterable[str] = ()) -> None:
        """Record changes as an element's own, or as following from the first cause that has moved."""
        cause = next(filter(self.has_moved, unless_caused_by), None)
        if cause:
            self.bound[cause] += changes
        else:
            self.own[element] += changes

    def in_order(self) -> tuple[Move, ...]:
        packages = sorted({*self.own, *self.bound} - set(STACK_ELEMENTS))
        every = [
            Move(name, tuple(self.own[name]), tuple(self.bound[name]))
            for name in (*STACK_ELEMENTS, *packages)
        ]
        return tuple(move for move in every if move.changes or move.bound)


def moves(old: LockedSpec, new: LockedSpec) -> tuple[Move, ...]:
    """Return the elements that moved: the stack's first, and then the packages by name."""
    found = _Moves()
    _add_stack(found, old, new)
    if not (old.lock.stack_only or new.lock.stack_only):
        _add_build_inputs(found, old.lock, new.lock)

    packages = package_changes(
        old, new, torch_moved=found.has_moved("torch"), python_moved=found.has_moved("python")
    )
    for change, cause in packages:
        if cause == change.name:
            found.own[cause].append(change)
        else:
            found.bound[cause].append(change)

    # Locks of different images must never compare as equal, even if no element covers their difference.
    if not found.in_order():
        found.add("image", compare.lock_id_changes(old, new))
    return found.in_order()


def torch_label(lock: Lock) -> str | None:
    return lock.torch_build.label if lock.torch_build else None


def _add_stack(found: _Moves, old: LockedSpec, new: LockedSpec) -> None:
    gpus, drivers = pool_changes(old, new)
    found.add("gpu", gpus)
    found.add("driver", drivers)
    found.add("image", compare.image_changes(old, new))
    found.add("torch", changed("torch", torch_label(old.lock), torch_label(new.lock)))
    found.add("python", changed("python", old.lock.python, new.lock.python))

    # The arch list follows the GPUs and torch, unless the file itself asks for another.
    arch_list = changed("arch list", old.lock.arch_list, new.lock.arch_list)
    before = old.spec.build
    after = new.spec.build
    if before.arch_list == after.arch_list and before.arch_policy == after.arch_policy:
        found.add("arch", arch_list, unless_caused_by=("gpu", "torch"))
    else:
        found.add("arch", arch_list)

    builder = compare.base_changes("build stage", old.lock.builder, new.lock.builder)
    found.add("image", builder, unless_caused_by=("torch", "image", "arch"))


def _add_build_inputs(found: _Moves, old: Lock, new: Lock) -> None:
    found.add("python", compare.standalone_python_changes(old, new), unless_caused_by=("python", "image"))
    found.add("image", compare.uv_and_apt_changes(old, new), unless_caused_by=("image", "python", "torch"))
    found.add("image", compare.extension_changes(old, new))
