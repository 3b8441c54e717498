"""Combine a requirement that `add` is given with the entry that the file already has for that package."""

from typing import NamedTuple

from packaging.requirements import Requirement

from envlock.model.direct import Direct, is_direct, parse_direct
from envlock.model.requirement import parse_requirement, requirement_name


class _Parts(NamedTuple):
    """A requirement, taken apart. It has `versions` or a `location`, and never both."""

    extras: frozenset[str]
    versions: str
    location: str
    marker: str


def is_update_of(entry: str, added: str) -> bool:
    """Return whether `added` changes this entry. With another marker, it is a second entry."""
    same_package = requirement_name(entry) == requirement_name(added)
    return same_package and _parts_of(added).marker in ("", _parts_of(entry).marker)


def updated(entry: str, added: str) -> str:
    """Return the entry with what `added` states. Its extras, limits and marker stay unless replaced."""
    old = _parts_of(entry)
    new = _parts_of(added)
    origin = new if new.versions or new.location else old

    extras = ",".join(sorted(old.extras | new.extras))
    brackets = f"[{extras}]" if extras else ""
    name = requirement_name(entry)
    if origin.location:
        stated_name = None if is_direct(name) else name
        return str(Direct(origin.location, stated_name, brackets, old.marker))

    marker = f"; {old.marker}" if old.marker else ""
    return parse_requirement(f"{name}{brackets}{origin.versions}{marker}")


def _parts_of(text: str) -> _Parts:
    if is_direct(text):
        direct = parse_direct(text)
        extras = filter(None, direct.extras.strip("[]").split(","))
        return _Parts(frozenset(extras), "", direct.location, direct.marker)

    requirement = Requirement(text)
    return _Parts(
        frozenset(requirement.extras), str(requirement.specifier), "", str(requirement.marker or "")
    )
