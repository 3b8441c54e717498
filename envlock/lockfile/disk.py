"""`env.lock.toml` on disk."""

import os
from collections.abc import Callable
from pathlib import Path

from envlock.lockfile.document import MAX_BYTES, Document, ReadParent, parse_document
from envlock.model.errors import EnvlockError, InputError
from envlock.system.files import exclusive, read_bytes, write_atomically

DEFAULT_FILE = "env.lock.toml"


def read_text(path: Path) -> str:
    """Return the file's exact text, BOM and line endings included."""
    if not path.exists():
        raise InputError("no such file", "run `envlock init`, or name the file with -f", file=str(path))
    data = read_bytes(path, MAX_BYTES)
    try:
        return data.decode()
    except UnicodeDecodeError as problem:
        cause = "is UTF-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "is not UTF-8"
        line = data.count(b"\n", 0, problem.start) + 1
        raise InputError(f"the file {cause}", "save it as UTF-8", file=str(path), line=line) from None


def read_document(path: Path, children: tuple[str, ...] = ()) -> Document:
    return parse_document(read_text(path), str(path), parents_of(path, children))


def raw_text(path: Path) -> str | None:
    """Return the file whatever it holds, so that a broken one can be saved too. None if there is none."""
    return read_bytes(path, MAX_BYTES).decode(errors="surrogateescape") if path.exists() else None


def document_or_none(text: str | None, name: str, path: Path) -> Document | None:
    """Return the document for a text that stands at `path`, or None if it is not a valid one."""
    try:
        return None if text is None else parse_document(text, name, parents_of(path))
    except InputError:
        return None


def parents_of(path: Path, children: tuple[str, ...] = ()) -> ReadParent:
    """Return the way to read what a text extends, for a text that stands at `path`."""

    def read_parent(name: str) -> Document:
        parent = Path(os.path.normpath(path.parent / name))
        below = (*children, os.path.realpath(path))
        if os.path.realpath(parent) in below:
            raise InputError(f"{name} leads back to this file", "remove one of the `extends`")
        if not parent.is_file():
            raise InputError(f"there is no file {name}", "give the path from this file's folder")
        return read_document(parent, below)

    return read_parent


def replace_text(path: Path, old: str, new: str, before: Callable[[], object] | None = None) -> bool:
    """Write `new` if the file still holds `old`, and say whether that changed it.

    `before` runs first, while other envlock processes are kept out: the place to save what is replaced.
    """
    if new == old:
        return False
    with exclusive(path.resolve().parent):
        current = read_text(path)
        if current == new:
            return False
        if current != old:
            raise EnvlockError(
                f"{path} changed while envlock was working, and was left alone", "run it again"
            )
        if before:
            before()
        write_atomically(path, new)
    return True
