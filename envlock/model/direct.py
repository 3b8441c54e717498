"""Parse the requirements that name a git repository, a URL or a path."""

import re
from typing import Literal, NamedTuple

from envlock.model.assignments import assignments
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.paths import parse_relative_path
from envlock.model.secrets import without_credentials

ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
_NAMED = r"([A-Za-z0-9][\w.-]*)\s*(\[[\w.,\s-]*\])?\s*@\s*"
_GIT = (
    r"git\+(?P<url>(?:(?:https?|ssh|git)://(?:[^/@\s]+@)?\w[\w.-]*(?::[0-9]+)?|file://)/[\w./~+%-]+)"
    r"(?:@(?P<ref>\w[\w./+-]*))?(?:#subdirectory=(?P<folder>\w[\w./-]*))?"
)

SourceKind = Literal["path", "git", "url", "index"]


class GitSource(NamedTuple):
    url: str
    ref: str | None
    folder: str | None


class Direct(NamedTuple):
    """`extras` has its brackets. A `location` that is a path starts with a dot."""

    location: str
    name: str | None = None
    extras: str = ""
    marker: str = ""

    def __str__(self) -> str:
        text = f"{self.name}{self.extras} @ {self.location}" if self.name else self.location + self.extras
        return f"{text} ; {self.marker}" if self.marker else text


def is_direct(text: str) -> bool:
    place = text.partition(";")[0].strip()
    return bool(re.search(r"^[.~]|[@/]", place)) or place.endswith((".whl", *ARCHIVES))


def parse_direct(text: str) -> Direct:
    """Read any of pip's spellings: `name @ URL`, `URL#egg=name`, `./folder[extra]` and `-e` before them."""
    place, _, marker = (part.strip() for part in re.sub(r"^(?:-e|--editable)[ =]+", "", text).partition(";"))
    name = None
    extras = ""
    if named := re.match(_NAMED + r"(?=[\w+]+:|[./])", place):
        name = named[1]
        extras = named[2] or ""
        place = place[named.end() :]
    if trailing := re.search(r"\[[\w.,\s-]*\]$", place):
        extras = trailing[0]
        place = place[: trailing.start()]

    place, _, fragment = place.partition("#")
    options = assignments(fragment.split("&"))
    name = name or options.get("egg")
    kept = [f"#{key}={options[key]}" for key in ("subdirectory", "sha256") if options.get(key)]
    return Direct(
        location=_checked_location(place + "".join(kept[:1])),
        name=canonical_name(name) if name else None,
        extras=re.sub(r"\s", "", extras),
        marker=marker,
    )


def _checked_location(place: str) -> str:
    if place.startswith("git+"):
        git_source(place)
        return place
    if re.fullmatch(r"https?://[^\s\"'\\]+", place) and place.isprintable():
        if not file_name_in(place).endswith((".whl", *ARCHIVES)):
            fix = 'give the URL of a wheel or of an archive, or put "git+" before that of a repository'
            raise InputError(f"{without_credentials(place)} names no wheel or archive", fix)
        return place
    if re.match(r"[\w+]+:(?://|/)", place):
        fix = 'use an http(s) or git+ URL, or a path from the lock file\'s folder, such as "./vendor/thing"'
        raise InputError(f"envlock cannot lock {without_credentials(place)}", fix)
    path = parse_relative_path(place.removeprefix("file:"))
    return path if path.split("/")[0] in (".", "..") else f"./{path}"


def file_name_in(location: str) -> str:
    """Return the last part of a URL or a path."""
    return re.split("[?#]", location)[0].rpartition("/")[2].replace("%2B", "+").replace("%2b", "+")


def git_source(location: str) -> GitSource:
    match = re.fullmatch(_GIT, location, re.ASCII)
    if not match or ".." in (match["folder"] or "").split("/"):
        raise InputError("this is not a git source", 'write "git+https://host/repo@COMMIT"')
    return GitSource(*match.group("url", "ref", "folder"))


def source_kind(source: str) -> SourceKind:
    """Return whether a source is a path, a git repository, a URL or a name on an index."""
    if source.startswith("git+"):
        return "git"
    if source.startswith("."):
        return "path"
    return "url" if "://" in source else "index"
