"""Apply a project's uv, Poetry, PDM and pixi tables to the packages that it requires."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError
from envlock.model.hardware import DEFAULT_PLATFORM
from envlock.model.packages import canonical_name
from envlock.model.requirement import parse_requirement, requirement_name
from envlock.requirements import pixi
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.markers import applies
from envlock.requirements.metadata import read_toml
from envlock.requirements.places import place_in, rebased
from envlock.requirements.poetry import choices, marker_of, requirement_of
from envlock.requirements.remarks import refused
from envlock.requirements.stated import Stated, joined
from envlock.requirements.tables import items, table, texts
from envlock.requirements.tool_settings import (
    SettingsFile,
    declared_index,
    for_each_package,
    index_remarks,
    pdm_settings,
    pixi_settings,
    poetry_settings,
    uv_settings,
)

_SOURCE_KEYS = re.compile(
    r"git|rev|tag|branch|subdirectory|url|path|file|index|source|workspace|editable|develop|package"
    r"|markers?|python|platform|extra|group|version|extras|optional|allow[-s_]+prereleases"
)


class _Source(NamedTuple):
    """One table that says where a package comes from. `refines` is set if its version adds a limit."""

    details: dict[str, Any]
    file: SettingsFile
    refines: bool = False


class _Declared(NamedTuple):
    """An index, with the table that declares it."""

    named: NamedIndex
    entry: dict[str, Any]
    file: SettingsFile


class ProjectTools:
    """The tool tables of the project in `folder`. Paths come back as from `home`."""

    def __init__(
        self, folder: Path, home: Path, extras: Collection[str] = (), groups: Collection[str] = ()
    ) -> None:
        self._extras = extras
        self._groups = groups
        self._file = _settings_file(folder / "pyproject.toml", home)
        self._pyproject = read_toml(folder / "pyproject.toml")
        self._poetry = table(self._pyproject, "tool", "poetry")
        self._pixi = table(self._pyproject, "tool", "pixi")
        self._pixi_tables = pixi.tables_in_use(self._pixi, (*extras, *groups), DEFAULT_PLATFORM)

        # A member of a uv workspace has the settings of the workspace's root, and its sources too.
        self._root = _workspace_root(folder)
        self._root_file = _settings_file(self._root / "pyproject.toml", home)
        self._root_uv = table(read_toml(self._root / "pyproject.toml"), "tool", "uv")
        self._uv_file = _settings_file(self._root / "uv.toml", home)
        self._uv_toml = read_toml(self._root / "uv.toml")

        self._sources = self._read_sources()
        self._declared = self._read_indexes()

    def settings(self) -> Stated:
        """Return what holds for all packages. Only the team's own project has a say in that."""
        parts = [
            *uv_settings(self._root_uv, self._root_file, "tool.uv."),
            *uv_settings(self._uv_toml, self._uv_file, ""),
            *poetry_settings(self._poetry, self._file),
            *pdm_settings(table(self._pyproject, "tool", "pdm"), self._file, "tool.pdm."),
        ]
        workspace = pixi.workspace_of(self._pixi)
        for each in (workspace, *self._pixi_tables):
            parts += pixi_settings(table(each, "pypi-options"), self._file)
        parts.append(Stated(cutoffs=tuple(texts(workspace.get("exclude-newer")))))
        parts.append(for_each_package("exclude-newer-package", table(self._pixi, "pypi-exclude-newer")))

        for declared in self._declared:
            if not declared.named.explicit:
                parts += self._use(declared)
        return joined(parts)

    def pixi_packages(self) -> tuple[list[str], list[str]]:
        """Return the names of the PyPI packages and of the conda packages that pixi adds to the project."""

        def names(key: str) -> list[str]:
            return [canonical_name(name) for each in self._pixi_tables for name in table(each, key)]

        return names("pypi-dependencies"), names("dependencies")

    def sourced(self, requirements: Sequence[str]) -> Stated:
        """Return the requirements, each with the place or the index that the tools give it."""
        return joined(part for text in dict.fromkeys(requirements) for part in self._sourced(text))

    def _sourced(self, text: str) -> Iterator[Stated]:
        file = self._file
        name = requirement_name(text)
        if is_direct(text):
            yield Stated(packages=(rebased(text, file.folder, file.home),))
            return

        needs_name = True
        for source in self._sources.get(name, ()):
            marker = self._marker_of(source)
            certainty = applies(marker)
            if certainty is False or not self._is_chosen(source):
                continue

            for key in source.details:
                if not _SOURCE_KEYS.fullmatch(key):
                    instead = f"remove it, or give {name} by URL or path in python.packages"
                    yield refused(source.file.name, f"{key} for {name}", instead)

            if place := self._place_of(name, source):
                placed = _placed(text, place, "" if certainty else marker)
                yield Stated(packages=(rebased(placed, source.file.folder, file.home),))
                needs_name = needs_name and not certainty
            else:
                yield from self._from_index(name, source)

        if needs_name:
            yield Stated(packages=(text,))
        for declared in self._declared:
            patterns = map(canonical_name, texts(declared.entry.get("include_packages")))
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                yield from self._use(declared, name)

    def _from_index(self, name: str, source: _Source) -> Iterator[Stated]:
        details = source.details
        if source.refines and details.get("version", "*") != "*":
            yield Stated(constraints=(parse_requirement(requirement_of(name, details | {"extras": ()})),))
        if details.get("allow-prereleases") or details.get("allows-prereleases"):
            yield for_each_package("prerelease-package", {name: "allow"})

        wanted = str(details.get("index") or details.get("source") or "")
        declared = next((each for each in self._declared if each.named.name.lower() == wanted.lower()), None)
        if "://" in wanted:
            yield Stated(indexes=(NamedIndex(wanted, source.file.name, packages=(name,), explicit=True),))
        elif wanted and declared:
            yield from self._use(declared, name)
        elif wanted.lower() not in ("", "pypi"):
            message = f"{source.file.name} takes {name} from the index {wanted!r}, which it does not declare"
            raise InputError(message, "declare that index, or remove the source")

    def _use(self, declared: _Declared, *packages: str) -> Iterator[Stated]:
        index = declared.named._replace(packages=packages)
        # Poetry names PyPI with no URL, only to give it a priority.
        if not index.url:
            return
        yield Stated(indexes=(index,))
        if index.is_page:
            yield declared.file.links([index.url])
        if not index.is_for_torch:
            yield from index_remarks(declared.entry, index)

    def _is_chosen(self, source: _Source) -> bool:
        """Return whether the extra and the group that a source is limited to are installed."""
        for key, chosen in (("extra", self._extras), ("group", self._groups)):
            if key in source.details and canonical_name(str(source.details[key])) not in chosen:
                return False
        return True

    def _marker_of(self, source: _Source) -> str:
        return settle_extras(marker_of(source.details), self._extras)

    def _place_of(self, name: str, source: _Source) -> str | None:
        if not source.details.get("workspace"):
            return place_in(source.details)

        for member in _members(self._root):
            own_name = table(read_toml(member / "pyproject.toml"), "project").get("name", "")
            if canonical_name(str(own_name)) == name:
                return f"./{os.path.relpath(member, source.file.folder)}"
        message = f"{source.file.name} takes {name} from its workspace, which has no member of that name"
        raise InputError(message, "add its folder to tool.uv.workspace.members")

    def _read_sources(self) -> dict[str, list[_Source]]:
        # Poetry's versions are the requirements themselves, unless [project] lists those.
        project = table(self._pyproject, "project")
        refines = bool(project) and "dependencies" not in items(project.get("dynamic"))
        of_groups = [
            table(group, "dependencies")
            for name, group in table(self._poetry, "group").items()
            if canonical_name(name) in self._groups
        ]
        if "dev" in self._groups:
            of_groups.append(table(self._poetry, "dev-dependencies"))

        # A later table replaces an earlier one's source for the same package.
        tables = [
            *((table(each, "pypi-dependencies"), self._file, True) for each in self._pixi_tables),
            *((listed, self._file, False) for listed in of_groups),
            (table(self._poetry, "dependencies"), self._file, refines),
            (table(self._root_uv, "sources"), self._root_file, False),
            (table(self._pyproject, "tool", "uv", "sources"), self._file, False),
        ]
        return {
            canonical_name(name): [_Source(details, file, adds_limit) for details in choices(value)]
            for listed, file, adds_limit in tables
            for name, value in listed.items()
        }

    def _read_indexes(self) -> list[_Declared]:
        lists = [
            (table(self._pyproject, "tool", "uv").get("index"), self._file),
            (self._root_uv.get("index"), self._root_file),
            (self._uv_toml.get("index"), self._uv_file),
            (self._poetry.get("source"), self._file),
            (table(self._pyproject, "tool", "pdm").get("source"), self._file),
        ]
        return [
            _Declared(declared_index(entry, file), entry, file)
            for entries, file in lists
            for entry in map(table, items(entries))
        ]


def settle_extras(marker: str, extras: Collection[str]) -> str:
    """Replace each test of an extra in a marker by one that is plainly true or false.

    Poetry writes `extra == "cpu"`, and uv.lock writes `extra == 'extra-3-app-cpu'`.
    """

    def settle(test: re.Match[str]) -> str:
        is_chosen = any(f"-{test['extra']}".endswith(f"-{canonical_name(extra)}") for extra in extras)
        if is_chosen == (test["operator"] == "=="):
            return "os_name == 'posix'"
        return "os_name != 'posix'"

    return re.sub(r"""extra\s*(?P<operator>==|!=)\s*['"](?P<extra>[^'"]*)['"]""", settle, marker)


def _placed(text: str, place: str, marker: str) -> str:
    """Return a requirement by name as one for a place, under one more marker."""
    requirement = Requirement(text)
    extras = ",".join(sorted(requirement.extras))
    if marker and requirement.marker:
        marker = f"({marker}) and ({requirement.marker})"
    direct = parse_direct(place)._replace(
        name=requirement.name, extras=extras and f"[{extras}]", marker=marker or str(requirement.marker or "")
    )
    return str(direct)


def _settings_file(path: Path, home: Path) -> SettingsFile:
    return SettingsFile(os.path.relpath(path, home), path.parent, home)


def _workspace_root(folder: Path) -> Path:
    """Return the root of the uv workspace that a project is a member of, or else its own folder."""
    own = folder.resolve()
    for depth, parent in enumerate(own.parents, 1):
        if (parent / "pyproject.toml").is_file():
            # As in uv, the nearest project above decides.
            if own in map(Path.resolve, _members(parent)):
                return Path(os.path.normpath(folder.joinpath(*[".."] * depth)))
            break
    return folder


def _members(root: Path) -> list[Path]:
    """Return the folders of a workspace's projects, with its root."""
    workspace = table(read_toml(root / "pyproject.toml"), "tool", "uv", "workspace")

    def matches(key: str) -> set[Path]:
        patterns = (os.path.normpath(pattern) for pattern in texts(workspace.get(key)))
        return {path for each in patterns if each != "." and each[0] != "/" for path in root.glob(each)}

    return [root, *sorted(matches("members") - matches("exclude"))]
