"""A requirement by name, as PEP 508 writes it."""

# packaging's import is deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import re
from functools import cache

from envlock.model.errors import InputError
from envlock.model.packages import canonical_name

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
CLAUSE = r"(?:[<>!=]=|[<>])[0-9]+(?:\.[0-9]+)*"


@cache
def requirement_name(requirement: str) -> str:
    """Return the name in a parsed requirement. A URL or a path that states none stands for itself."""
    if requirement.startswith((".", "git+", "http://", "https://")):
        return requirement
    return re.split(r"[^a-z0-9-]", requirement, maxsplit=1)[0]


def without_stray_wildcards(requirement: str) -> str:
    """Return an old release's `torch>=1.7.*` as `torch>=1.7`, as the installers of its day read it."""
    return re.sub(r"([<>]=?\s*[0-9.]*[0-9])\.\*", r"\1", requirement)


def parse_requirement(text: str) -> str:
    """Read a PEP 508 requirement by name, in one spelling. Options, paths and URLs are refused."""
    # The common forms are read here because importing packaging's parser is a third of a `check`.
    if plain := re.fullmatch(rf"({NAME})({CLAUSE})?", text):
        return canonical_name(plain[1]) + (plain[2] or "")

    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text) if text.isprintable() else None
    except InvalidRequirement:
        requirement = None

    if requirement is None or re.search(r"\s-|\\|#|\$", text):
        raise InputError(f"{text!r} is not a requirement", 'write one package an item, such as "numpy>=2"')
    if requirement.url:
        message = f"{requirement.name} is given by URL, and only a name and versions can stand here"
        raise InputError(message, "list it under python.packages")
    requirement.name = canonical_name(requirement.name)
    return str(requirement)
