"""Which file of the build context lies at a path in the image."""

import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path

from envlock.importers.reading import Text, text_on_disk

Opener = Callable[[str], Text | None]


def nothing(path: str) -> Text | None:
    return None


def likely_contexts(dockerfile: Path, sources: Iterable[str]) -> list[Path]:
    """Return the folders that may be a Dockerfile's build context.

    A Dockerfile names no context: it is the folder, here or above, with most of its sources.
    """
    folders = [dockerfile.parent]
    here = Path.cwd()
    for depth in range(1, 5):
        below = folders[-1].resolve()
        if (below / ".git").exists() or not (here in below.parents or _in_repository(below)):
            break
        folders.append(Path(posixpath.normpath(dockerfile.parent.joinpath(*[".."] * depth))))
    names = set(sources)
    scores = [sum(bool(_matches(folder, name)) for name in names) for folder in folders]
    return [folder for folder, score in zip(folders, scores, strict=True) if score == max(scores)]


def _in_repository(folder: Path) -> bool:
    return any((parent / ".git").exists() for parent in folder.parents)


def _matches(folder: Path, pattern: str) -> list[Path]:
    pattern = posixpath.normpath("/" + pattern).lstrip("/")
    try:
        return sorted(folder.glob(pattern)) if pattern else [folder]
    except (OSError, ValueError):
        return []


def copied(earlier: Opener, contexts: list[Path], sources: list[str], target: str) -> Opener:
    """Return the files after `COPY sources target`."""

    def open_(path: str) -> Text | None:
        inside = posixpath.relpath(path, target)
        if inside.startswith(".."):
            return earlier(path)
        for source in (match for folder in contexts for name in sources for match in _matches(folder, name)):
            if source.is_dir():
                file: Path | None = source / inside
            else:
                file = source if inside in (".", source.name) else None
            if file and (text := text_on_disk(file)):
                return text
        return earlier(path)

    return open_


def carried(earlier: Opener, stage: Opener, sources: list[str], target: str) -> Opener:
    """Return the files after `COPY --from=stage sources target`."""

    def open_(path: str) -> Text | None:
        inside = posixpath.relpath(path, target)
        for source in () if inside.startswith("..") else sources:
            whole = posixpath.normpath("/" + source.lstrip("/"))
            there = whole if inside == posixpath.basename(whole) else posixpath.join(whole, inside)
            if text := stage(posixpath.normpath(there)):
                return text
        return earlier(path)

    return open_


def written(earlier: Opener, target: str, text: Text) -> Opener:
    """Return the files after a heredoc is saved."""
    return lambda path: text if path == target else earlier(path)
