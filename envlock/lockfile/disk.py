"""`env.lock.toml` on disk."""

from collections.abc import Callable
from pathlib import Path

from envlock.lockfile.document import MAX_BYTES, Document, parse_document
from envlock.model.errors import EnvlockError, InputError
from envlock.system.files import exclusive, read_bytes, write_atomically

DEFAULT_FILE = "env.lock.toml"


def read_text(path: Path) -> str:
    """The file's exact text, BOM and line endings included."""
    if not path.exists():
        raise InputError("no such file", "run `envlock init`, or name the file with -f", file=str(path))
    data = read_bytes(path, MAX_BYTES)
    try:
        return data.decode()
    except UnicodeDecodeError as problem:
        cause = "is UTF-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "is not UTF-8"
        line = data.count(b"\n", 0, problem.start) + 1
        raise InputError(f"the file {cause}", "save it as UTF-8", file=str(path), line=line) from None


def read_document(path: Path) -> Document:
    return parse_document(read_text(path), str(path))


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
