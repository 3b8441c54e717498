"""Paths and URLs in requirements, as other tools write them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envlock.model.direct import is_direct, parse_direct, source_kind
from envlock.model.spec.python import parse_links


def rebased(package: str, folder: Path, home: Path) -> str:
    """Return a requirement that was written in `folder` as it would be written in `home`."""
    if not is_direct(package):
        return package
    direct = parse_direct(package)
    if source_kind(direct.location) != "path":
        return package

    path = os.path.relpath(folder / direct.location, home)
    if path.split("/")[0] not in (".", ".."):
        path = f"./{path}"
    return str(direct._replace(location=path))


def links_place(place: str, folder: Path, home: Path) -> str:
    """Return a find-links URL, or a folder that was named in `folder` as it would be named in `home`."""
    if "://" in place:
        return parse_links(place)
    return parse_links(os.path.relpath(folder / place, home))


def place_in(details: Mapping[str, Any]) -> str | None:
    """Return the URL or path in a dependency's table, as uv, Poetry and pixi write it."""
    place: str | None
    if repository := details.get("git"):
        # Poetry takes git@host:path, for which pip needs a URL.
        url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", str(repository).removeprefix("git+"))
        place = f"git+{url}"
        if revision := details.get("rev") or details.get("tag") or details.get("branch"):
            place += f"@{revision}"
    elif path := details.get("path") or details.get("file"):
        place = str(path)
        if not place.startswith((".", "/")):
            place = f"./{place}"
    else:
        place = details.get("url")

    if place and (folder := details.get("subdirectory")):
        return f"{place}#subdirectory={folder}"
    return place
