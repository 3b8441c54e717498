"""All that a file requires of Python packages: its own keys, and the files that those name."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envlock.model.findings import Finding
from envlock.model.identity import canonical_json, digest_of
from envlock.model.secrets import without_credentials
from envlock.requirements.indexes import NamedIndex

ALL_PACKAGES = ":all:"


class Hashed(NamedTuple):
    """A requirement whose file must have one of these SHA-256 hashes."""

    requirement: str
    sha256s: tuple[str, ...]
    origin: str


class PythonRange(NamedTuple):
    """A `requires-python`. As in Poetry, `||` may stand between alternatives."""

    specifier: str
    origin: str


class Stated(NamedTuple):
    """`from_source` names the packages whose wheels are not to be used, and `wheels_only` the opposite.

    `project_tools` are the name of the team's own project, and what its build requires or imports.
    `inherited` are the versions that the parent file has locked.
    `cutoffs` are days or spans, as uv's `exclude-newer` takes them. `uv_options` go to the resolver.
    `remarks` name what is not used. An error among them stops `solve`.
    `requirement_files` and `project_files` are where all this was read, as paths from the lock file's folder.
    """

    packages: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    from_source: tuple[str, ...] = ()
    project_tools: tuple[str, ...] = ()
    inherited: tuple[str, ...] = ()
    wheels_only: tuple[str, ...] = ()
    cutoffs: tuple[str, ...] = ()
    uv_options: tuple[str, ...] = ()
    indexes: tuple[NamedIndex, ...] = ()
    hashes: tuple[Hashed, ...] = ()
    pythons: tuple[PythonRange, ...] = ()
    remarks: tuple[Finding, ...] = ()
    requirement_files: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()

    def plus(self, other: "Stated") -> "Stated":
        return joined((self, other))

    @property
    def digest(self) -> str | None:
        """A hash of what it means, whatever its order and comments; None if it states nothing.

        What can be checked against a lock directly is left to `terms.broken_term`.
        """
        lists = (
            self.packages,
            self.constraints,
            self.overrides,
            self.find_links,
            self.from_source,
            self.project_tools,
            self.inherited,
        )
        meaning = [sorted(map(without_credentials, lines)) for lines in lists]
        if days := sorted(cutoff for cutoff in self.cutoffs if re.match(r"[0-9]{4}-", cutoff)):
            meaning.append(days)
        return digest_of(canonical_json(meaning)) if any(meaning) else None


def joined(parts: Iterable[Stated]) -> Stated:
    """Return all that the parts state, in order and without repeats."""
    fields = zip(Stated(), *parts, strict=True)
    return Stated._make(tuple(dict.fromkeys(item for part in field for item in part)) for field in fields)
