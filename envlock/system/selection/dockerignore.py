"""Matching paths against a .dockerignore file, as Docker does."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from envlock.model.errors import InputError
from envlock.system.files import read_bytes

NAME = ".dockerignore"
_TOKEN = re.compile(r"\*\*/?|\[[^\]]*\]|\\.|.")
_WILDCARDS = {"**/": "(?:.*/)?", "**": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


class _Pattern(NamedTuple):
    """One line of the file. `brings_back` is true of a line that starts with `!`."""

    text: str
    brings_back: bool
    regex: re.Pattern[str]

    def may_match_below(self, folder: str) -> bool:
        for wanted, part in zip(self.text.split("/"), folder.split("/"), strict=False):
            if "**" in wanted:
                return True
            if not _compile(wanted).fullmatch(part):
                return False
        return True


class DockerIgnore(NamedTuple):
    """The patterns of one file, for the paths in one folder. `prefix` leads from the file to that folder."""

    patterns: tuple[_Pattern, ...]
    prefix: str = ""

    def ignores(self, name: str) -> bool:
        """Return whether the last pattern that matches the path, or a folder above it, leaves it out."""
        for pattern in reversed(self.patterns):
            if pattern.regex.fullmatch(self.prefix + name):
                return not pattern.brings_back
        return False

    def ignores_all_of(self, folder: str) -> bool:
        """Return whether a folder is left out, and no later `!` line can bring back a file in it."""
        path = self.prefix + folder
        for pattern in reversed(self.patterns):
            if pattern.brings_back and pattern.may_match_below(path):
                return False
            if pattern.regex.fullmatch(path):
                return True
        return False

    def without_patterns_for(self, name: str) -> "DockerIgnore":
        """Return the same file, less the patterns that match a path."""
        others = [each for each in self.patterns if not each.regex.fullmatch(self.prefix + name)]
        return self._replace(patterns=tuple(others))


def read_dockerignore(folder: Path, prefix: str = "") -> DockerIgnore:
    """Read a folder's .dockerignore. Where there is none, nothing is ignored."""
    path = folder / NAME
    if not path.is_file():
        return DockerIgnore((), prefix)

    patterns = []
    for line in read_bytes(path, 2**20).decode("utf-8-sig", errors="surrogateescape").splitlines():
        text = line.strip()
        if not text or line.startswith("#"):
            continue

        brings_back = text.startswith("!")
        text = posixpath.normpath(text.removeprefix("!").strip()).lstrip("/")
        try:
            patterns.append(_Pattern(text, brings_back, _compile(text)))
        except re.error:
            raise InputError(f"{line!r} is not a pattern", "correct or remove it", file=str(path)) from None
    return DockerIgnore(tuple(patterns), prefix)


def _compile(pattern: str) -> re.Pattern[str]:
    """Return a regular expression for the paths that a pattern names, and for everything below them."""
    tokens = _TOKEN.findall(pattern)
    parts = [_translate(token) for token in tokens]
    if tokens[-1:] == ["**"]:
        parts[-1] = ".*"
    elif tokens[:1] == ["**"] and not set(pattern[2:]) & set("*?[\\"):
        # Docker reads `**.key` as any path with that ending.
        parts[0] = ".*"
    return re.compile("".join(parts) + "(?:/.*)?", re.DOTALL)


def _translate(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token.startswith("["):
        return token
    return re.escape(token[-1])
