"""A file that git has left with conflict markers in its `[lock]`."""

import re
from pathlib import Path

from packaging.version import Version

from envlock.lockfile.disk import parents_of
from envlock.lockfile.document import Document, parse_document
from envlock.lockfile.positions import replace_table
from envlock.model.errors import InputError
from envlock.model.lock import Lock

_CONFLICT = re.compile(
    r"^<{7}(?: [^\n]*)?\r?\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\r?\n(?P<theirs>.*?)^>{7}[^\n]*(?:\n|\Z)",
    re.MULTILINE | re.DOTALL,
)
# No lock has this seal, so the merged one counts as edited: its versions stay, and its facts are read again.
_BROKEN_SEAL = "merged"


def merged_document(text: str, path: Path) -> Document:
    """Return the file without the markers, and with the later of the two sides' choices."""
    ours, theirs = (_CONFLICT.sub(rf"\g<{side}>", text) for side in ("ours", "theirs"))
    first_table = re.search(r"(?m)^\[lock\]", text)
    for conflict in _CONFLICT.finditer(text):
        if not first_table or conflict.end() <= first_table.start():
            raise _in_the_top(text, conflict.start(), path)

    one, other = (parse_document(side, str(path), parents_of(path)) for side in (ours, theirs))
    if replace_table(ours, "lock", "").split() != replace_table(theirs, "lock", "").split():
        raise _in_the_top(text, text.rindex("<<<<<<<"), path)
    lock = _later_of(one.lock, other.lock) if one.lock and other.lock else one.lock or other.lock
    return one._replace(lock=lock and lock._replace(seal=_BROKEN_SEAL))


def _in_the_top(text: str, offset: int, path: Path) -> InputError:
    fix = "settle that one by hand; `envlock solve` then settles those in [lock]"
    line = text.count("\n", 0, offset) + 1
    return InputError("the file holds merge conflict markers outside [lock]", fix, file=str(path), line=line)


def _later_of(one: Lock, other: Lock) -> Lock:
    packages = dict(one.packages)
    for name, package in other.packages.items():
        if name not in packages or Version(package.version) > Version(packages[name].version):
            packages[name] = package

    lock = max(one, other, key=lambda each: each.torch or ())
    base = max(one, other, key=lambda each: each.base.cuda or ()).base_facts
    python = max(one, other, key=lambda each: each.python or ()).python
    return lock.with_base(base)._replace(python=python, packages=packages)
