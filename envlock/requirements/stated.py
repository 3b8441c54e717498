"""All that a file requires of Python packages: its own keys, and the files that those name."""

from typing import NamedTuple

from envlock.model.direct import without_credentials
from envlock.model.findings import Finding
from envlock.model.identity import canonical_json, digest_of


class Stated(NamedTuple):
    """`from_source` names the packages whose wheels are not to be used. `remarks` tell what was ignored.

    `project_tools` are the name of the team's own project, and what its build requires or imports.
    `inherited` are the versions that the parent file has locked.
    `requirement_files` and `project_files` are where all this was read, as paths from the lock file's folder.
    """

    packages: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    from_source: tuple[str, ...] = ()
    project_tools: tuple[str, ...] = ()
    inherited: tuple[str, ...] = ()
    remarks: tuple[Finding, ...] = ()
    requirement_files: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()

    def plus(self, other: "Stated") -> "Stated":
        pairs = zip(self, other, strict=True)
        return Stated._make(tuple(dict.fromkeys((*own, *more))) for own, more in pairs)

    @property
    def digest(self) -> str | None:
        """A hash of what it means, whatever its order and comments; None if it states nothing."""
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
        return digest_of(canonical_json(meaning)) if any(meaning) else None
