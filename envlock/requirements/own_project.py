"""Read what the team's own code requires: `python.project`, and the packages that are given by path."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from envlock.model.direct import Direct, file_name_in, is_direct, parse_direct, source_kind
from envlock.model.errors import InputError, suggest
from envlock.model.findings import Finding, warning
from envlock.model.packages import canonical_name
from envlock.model.requirement import requirement_name
from envlock.model.spec.python import PythonSpec, parse_package
from envlock.model.wording import listed
from envlock.requirements.metadata import Metadata, is_project, read_metadata, read_toml
from envlock.requirements.poetry import required_by_poetry
from envlock.requirements.project_tools import ProjectTools
from envlock.requirements.remarks import unused
from envlock.requirements.stated import PythonRange, Stated, joined
from envlock.requirements.tables import items, table

_EXTRA_TEST = r"""extra\s*==\s*['"]([^'"]+)['"]"""


def read_own_project(python: PythonSpec, home: Path) -> Stated:
    """Read what the team's own project requires. `home` is the lock file's folder."""
    assert python.project
    folder = home / python.project
    metadata = read_metadata(folder, python.project)
    for extra in python.extras:
        if extra not in metadata.extras:
            raise InputError(f"the project has no extra {extra!r}", _choose_from(extra, metadata.extras))

    groups = _groups(read_toml(folder / "pyproject.toml"))
    of_groups = [parse_package(text) for name in python.groups for text in _group(name, groups)]
    wanted = [*for_extras(metadata, python.extras), *of_groups]
    wanted = [text for each in wanted for text in _without_itself(each, metadata)]

    tools = ProjectTools(folder, home, python.extras, python.groups)
    own = Stated(
        project_tools=(metadata.name or "", *metadata.build_requires, *metadata.setup_imports),
        remarks=() if metadata.is_certain else (uncertain(python.project),),
        project_files=tuple(os.path.relpath(path, home) for path in _describing_files(folder)),
    )
    return joined(
        [
            tools.sourced(wanted),
            tools.settings(),
            own,
            _python_range(metadata, "the project"),
            _only_for_pixi(tools, [*wanted, *python.packages, metadata.name or "", "python"]),
        ]
    )


def read_path_packages(requirements: Iterable[str], home: Path) -> Stated:
    """Read the Python, the places and the indexes that the folders among these requirements ask for.

    A folder's other requirements reach the resolver through its metadata. By name alone, a package that the
    folder takes from a path or from the team's index would come from PyPI.
    """
    pending = [parse_direct(text) for text in requirements if is_direct(text)]
    # A place that the file itself gives to a package comes before one that a folder gives it.
    placed = {_name_of(direct, home) for direct in pending}

    parts = []
    while pending:
        direct = pending.pop()
        if not _is_folder(direct, home):
            continue
        metadata = read_metadata(home / direct.location, direct.location)
        extras = [canonical_name(extra) for extra in direct.extras.strip("[]").split(",")]
        wanted = [text for each in for_extras(metadata, extras) for text in _without_itself(each, metadata)]
        stated = ProjectTools(home / direct.location, home, extras).sourced(wanted)
        parts.append(stated._replace(packages=()))
        if not direct.marker:
            parts.append(_python_range(metadata, direct.location))

        for text in filter(is_direct, stated.packages):
            inner = parse_direct(text)
            # A URL in the folder's own metadata is pinned with the folder.
            is_pinned_anyway = text in wanted and source_kind(inner.location) != "path"
            if not is_pinned_anyway and (name := _name_of(inner, home)) not in placed:
                placed.add(name)
                pending.append(inner)
                parts.append(Stated(packages=(text,)))
    return joined(parts)


def _is_folder(direct: Direct, home: Path) -> bool:
    return source_kind(direct.location) == "path" and is_project(home / direct.location)


def _name_of(direct: Direct, home: Path) -> str:
    """Return the name of the package at a place, or the place itself if that does not tell."""
    if direct.name:
        return direct.name
    if _is_folder(direct, home):
        return read_metadata(home / direct.location, direct.location).name or direct.location
    file = file_name_in(direct.location)
    if file.endswith(".whl"):
        return canonical_name(file.partition("-")[0])
    return direct.location


def _describing_files(folder: Path) -> list[Path]:
    """Return the files in which a project may state its requirements."""
    patterns = (
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "uv.toml",
        "requirements*.txt",
        "requirements/*.txt",
    )
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())


def uncertain(name: str) -> Finding:
    message = f"{name} computes its requirements when it is built, so they could only be guessed"
    fix = "list any that are missing under python.packages; `envlock build` checks them"
    return warning("source-requirements-guessed", "python", message, fix)


def for_extras(metadata: Metadata, extras: Iterable[str]) -> Iterator[str]:
    """Yield what is required with these extras, each without its test of the extra."""
    chosen = set(extras)
    for text in metadata.requires:
        wanted, _, marker = text.partition(";")
        tested = set(map(canonical_name, re.findall(_EXTRA_TEST, marker)))
        if not tested or tested & chosen:
            rest = re.sub(rf"(?:\s+and\s+)?{_EXTRA_TEST}(?:\s+(?:and|or)\s+)?", "", marker).strip()
            yield parse_package(f"{wanted.strip()} ; {rest}" if rest else wanted.strip())


def _python_range(metadata: Metadata, origin: str) -> Stated:
    if not metadata.requires_python:
        return Stated()
    return Stated(pythons=(PythonRange(metadata.requires_python, origin),))


def _only_for_pixi(tools: ProjectTools, requirements: Iterable[str]) -> Stated:
    """Name what pixi installs beside the project, where nothing else asks for it."""
    known = set(map(requirement_name, requirements))
    of_pypi, of_conda = tools.pixi_packages()
    missing = sorted({*of_pypi, *of_conda} - known)
    if not missing:
        return Stated()
    setting = f"{listed(missing, 8)} under [tool.pixi]"
    return unused("pyproject.toml", setting, "list what the image needs of these in python.packages")


def _without_itself(text: str, metadata: Metadata, seen: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield a requirement, or what it stands for if it names the project itself.

    An extra may ask for the project itself with other extras, as `all = ["app[a,b]"]` does.
    """
    if requirement_name(text) != metadata.name:
        yield text
    elif text not in seen and not is_direct(text):
        for inner in for_extras(metadata, map(canonical_name, Requirement(text).extras)):
            yield from _without_itself(inner, metadata, seen | {text})


def _groups(pyproject: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the groups of PEP 735, with those that uv, PDM and Poetry keep in their own tables."""
    poetry = table(pyproject, "tool", "poetry")
    of_poetry = {name: table(group, "dependencies") for name, group in table(poetry, "group").items()}
    of_poetry.setdefault("dev", table(poetry, "dev-dependencies"))

    declared = [
        *table(pyproject, "dependency-groups").items(),
        *table(pyproject, "tool", "pdm", "dev-dependencies").items(),
    ]
    if of_uv := table(pyproject, "tool", "uv").get("dev-dependencies"):
        declared.append(("dev", of_uv))
    for name, dependencies in of_poetry.items():
        if dependencies or name in table(poetry, "group"):
            required = [text for entry in dependencies.items() for text in required_by_poetry(*entry)]
            declared.append((name, required))

    groups: dict[str, list[Any]] = {}
    for name, entries in declared:
        groups.setdefault(canonical_name(name), []).extend(items(entries))
    return groups


def _group(name: str, groups: Mapping[str, list[Any]], within: tuple[str, ...] = ()) -> Iterator[str]:
    if name not in groups:
        raise InputError(f"the project has no dependency group {name!r}", _choose_from(name, groups))
    if name in within:
        raise InputError(f"the dependency group {name!r} includes itself")
    for item in groups[name]:
        if isinstance(item, dict):
            yield from _group(canonical_name(str(item.get("include-group"))), groups, (*within, name))
        else:
            yield str(item)


def _choose_from(word: str, choices: Iterable[str]) -> str:
    return suggest(word, choices) if choices else "it has none: remove the key"
