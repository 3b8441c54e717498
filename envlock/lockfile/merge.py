"""Settle the conflict markers that git has left in a file's `[lock]`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packaging.version import Version

from envlock.lockfile.disk import parents_of
from envlock.lockfile.document import Document, parse_document
from envlock.lockfile.positions import replace_table
from envlock.model.errors import InputError
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage

_CONFLICT = re.compile(
    r"^<{7}(?: [^\n]*)?\r?\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\r?\n(?P<theirs>.*?)^>{7}[^\n]*(?:\n|\Z)",
    re.MULTILINE | re.DOTALL,
)
# No lock has this seal, so the merged one counts as edited: its versions stay, and its facts are read again.
_BROKEN_SEAL = "merged"


def merged_document(text: str, path: Path, ancestor: Lock | None) -> Document:
    """Return the file without the markers, and with what each side changed in its lock.

    `ancestor` is the lock from which both sides started, where git knows it.
    """
    first_table = re.search(r"(?m)^\[lock\]", text)
    for conflict in _CONFLICT.finditer(text):
        if not first_table or conflict.end() <= first_table.start():
            raise _in_the_top(text, conflict.start(), path)

    ours, theirs = (_CONFLICT.sub(rf"\g<{side}>", text) for side in ("ours", "theirs"))
    one, other = (parse_document(side, str(path), parents_of(path)) for side in (ours, theirs))
    if replace_table(ours, "lock", "").split() != replace_table(theirs, "lock", "").split():
        raise _in_the_top(text, text.rindex("<<<<<<<"), path)

    lock = one.lock or other.lock
    if one.lock and other.lock:
        lock = _merge_locks(one.lock, other.lock, ancestor)
    return one._replace(lock=lock and lock._replace(seal=_BROKEN_SEAL))


def _in_the_top(text: str, offset: int, path: Path) -> InputError:
    fix = "settle that one by hand; `envlock solve` then settles those in [lock]"
    line = text.count("\n", 0, offset) + 1
    return InputError("the file holds merge conflict markers outside [lock]", fix, file=str(path), line=line)


def _merge_locks(one: Lock, other: Lock, ancestor: Lock | None) -> Lock:
    """Take each choice from the side that changed it, or the later one if both did."""

    def side_for(choice: Callable[[Lock], tuple[Any, ...]]) -> Lock:
        if ancestor and choice(one) == choice(ancestor):
            return other
        if ancestor and choice(other) == choice(ancestor):
            return one
        return max(one, other, key=choice)

    with_torch = side_for(lambda lock: (lock.torch or (), lock.suffix or ""))
    with_base = side_for(lambda lock: (lock.base.cuda or (), lock.base_image, lock.base_digest or ""))
    with_python = side_for(lambda lock: (lock.python or (),))

    packages = {**other.packages, **one.packages}
    for name in one.packages.keys() & other.packages.keys():
        before = ancestor.packages.get(name) if ancestor else None
        if merged := _merge_pins(one.packages[name], other.packages[name], before):
            packages[name] = merged
        else:
            del packages[name]

    return with_torch.with_base(with_base.base_facts)._replace(python=with_python.python, packages=packages)


def _merge_pins(
    one: LockedPackage, other: LockedPackage, before: LockedPackage | None
) -> LockedPackage | None:
    """Return the pin that a merge keeps, or None if the package must be resolved again."""
    if _release(one) == _release(other):
        return one
    if before and _release(one) == _release(before):
        return other
    if before and _release(other) == _release(before):
        return one

    # Nothing here says which of two commits is the later. The head of their branch has both.
    if Version(one.version) == Version(other.version):
        return None
    return max(one, other, key=lambda pin: Version(pin.version))


def _release(pin: LockedPackage) -> tuple[str, str | None, str | None]:
    return pin.version, pin.url, pin.commit
