"""The little that envlock asks of git."""

from collections.abc import Sequence
from pathlib import Path

from envlock.model.errors import SurroundingsError
from envlock.system.process import execute


def _ask(folder: Path, *arguments: str) -> bytes | None:
    try:
        ran = execute(["git", *arguments], cwd=folder, timeout=30)
    except (SurroundingsError, ValueError):
        return None
    return None if ran.code else ran.stdout


def _line(folder: Path, *arguments: str) -> str | None:
    return (_ask(folder, *arguments) or b"").decode(errors="replace").strip() or None


def commit_of(folder: Path, revision: str = "HEAD") -> str | None:
    if revision.startswith("-"):
        return None
    return _line(folder, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")


def last_commit_day(folder: Path, paths: Sequence[str]) -> str | None:
    """Return the day on which any of the paths last changed, as 2026-01-31."""
    return _line(folder, "log", "-1", "--format=%cs", "--", *paths)


def user_name(folder: Path) -> str | None:
    return _line(folder, "config", "user.name")


def file_at(folder: Path, commit: str, name: str) -> bytes | None:
    """Return a file as `commit` has it.

    A name that starts with ./ is relative to `folder`, others to the root.
    """
    return _ask(folder, "cat-file", "blob", f"{commit}:{name}")


def commits_that_changed(path: Path, limit: int) -> list[str]:
    """Return the last commits that changed a file, newest first."""
    return (_line(path.parent, "rev-list", f"--max-count={limit}", "HEAD", "--", path.name) or "").split()


def common_ancestor_of(path: Path) -> bytes | None:
    """Return a file as it was before the two sides of an unfinished merge changed it."""
    return file_at(path.parent, ":1", f"./{path.name}")
