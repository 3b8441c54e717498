"""In a plain `docker build`, reduce a copy of the team's folder to what `envlock build` would take.

    tidy.py PATH LIST

`envlock render` wrote LIST. A file that is neither listed nor ignored stops the build: it may be new code or
a new secret, and only git could tell. Standard library only; Python 3.7 and later.
"""

from __future__ import annotations

import fnmatch
import json
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from layer import level


def tidy(root: Path, listing: Path) -> None:
    rules = json.loads(listing.read_text())
    files = {root / name for name in rules["files"]}
    folders = {parent for path in files for parent in path.parents}
    ignored = re.compile("|".join(map(fnmatch.translate, rules["ignored"])))

    def unknown_in(path: Path) -> Iterator[str]:
        name = path.relative_to(root).as_posix()
        if ignored.match(f"/{name}"):
            return
        if _is_folder(path):
            for child in path.iterdir():
                yield from unknown_in(child)
        else:
            yield name

    unknown: list[str] = []
    pending = [root] if _is_folder(root) else []
    while pending:
        for path in pending.pop().iterdir():
            if path in folders and _is_folder(path):
                pending.append(path)
            elif path not in files or _is_folder(path):
                unknown += unknown_in(path)
                _remove(path)

    if unknown:
        sys.exit(
            f"These files are new since `envlock render`: {', '.join(sorted(unknown)[:10])}. "
            "Run `envlock render` again, or list them in .dockerignore if they do not belong in the image."
        )
    level(root)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink()


if __name__ == "__main__":
    tidy(Path(sys.argv[1]), Path(sys.argv[2]))
