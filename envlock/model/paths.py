"""Paths as the file gives them."""

import re

from envlock.model.errors import InputError


def parse_relative_path(text: str) -> str:
    """Read a path from the lock file's folder, in one spelling: `ops` for `./ops/`."""
    if not re.fullmatch(r"[\w.][\w .,+@=()/-]{0,1024}", text):
        raise InputError(
            f"{text!r} is not a plain relative path", 'give it from the lock file\'s folder, such as "./src"'
        )
    return "/".join(part for part in text.split("/") if part not in ("", ".")) or "."
