"""The dependencies of the team's own project: `python.project`, with its extras and groups."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError, suggest
from envlock.model.findings import Finding, warning
from envlock.model.packages import canonical_name
from envlock.model.requirement import parse_requirement, requirement_name
from envlock.model.spec.python import PythonSpec, parse_package
from envlock.requirements.metadata import Metadata, read_metadata
from envlock.requirements.pip_files import rebased
from envlock.requirements.poetry import place_in, required_by_poetry
from envlock.requirements.stated import Stated

_EXTRA_TEST = r"""extra\s*==\s*['"]([^'"]+)['"]"""


def read_own_project(python: PythonSpec, home: Path) -> Stated:
    """Read what the team's own project requires.

    `home` is the lock file's folder.
    """
    assert python.project
    folder = home / python.project
    metadata = read_metadata(folder, python.project)
    pyproject = tomllib.loads(metadata.scripts.get("pyproject.toml", ""))
    uv = pyproject.get("tool", {}).get("uv", {})

    for extra in python.extras:
        if extra not in metadata.extras:
            raise InputError(f"the project has no extra {extra!r}", _choose_from(extra, metadata.extras))
    groups = _groups(pyproject)
    wanted = [text for name in python.groups for text in _group(name, groups)]
    wanted = [*for_extras(metadata, python.extras), *map(parse_package, wanted)]
    wanted = [text for each in wanted for text in _without_itself(each, metadata)]

    sources = {canonical_name(name): source for name, source in uv.get("sources", {}).items()}
    return Stated(
        packages=tuple(rebased(_sourced(text, sources), folder, home) for text in dict.fromkeys(wanted)),
        constraints=tuple(map(parse_requirement, uv.get("constraint-dependencies", ()))),
        overrides=tuple(map(parse_requirement, uv.get("override-dependencies", ()))),
        project_tools=(metadata.name or "", *metadata.build_requires, *metadata.setup_imports),
        remarks=() if metadata.is_certain else (uncertain(python.project),),
        project_files=tuple(os.path.relpath(path, home) for path in _describing_files(folder)),
    )


def _describing_files(folder: Path) -> list[Path]:
    """Return the files in which a project may state its requirements."""
    patterns = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements/*.txt")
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
    """Return the groups of PEP 735, with those that uv and Poetry keep in their own tables."""
    tools = pyproject.get("tool", {})
    groups = {canonical_name(name): items for name, items in pyproject.get("dependency-groups", {}).items()}
    if legacy := tools.get("uv", {}).get("dev-dependencies"):
        groups["dev"] = [*groups.get("dev", ()), *legacy]
    for name, group in tools.get("poetry", {}).get("group", {}).items():
        listed = group.get("dependencies", {}).items()
        groups[canonical_name(name)] = [text for entry in listed for text in required_by_poetry(*entry)]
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
            yield item


def _sourced(text: str, sources: Mapping[str, Any]) -> str:
    """Return the requirement with the place that `[tool.uv.sources]` gives it, if any."""
    choices = sources.get(requirement_name(text), [])
    places = filter(None, map(place_in, choices if isinstance(choices, list) else [choices]))
    place = next(places, None)
    if place is None or is_direct(text):
        return text
    requirement = Requirement(text)
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    marker = str(requirement.marker or "")
    return str(parse_direct(place)._replace(name=requirement.name, extras=extras, marker=marker))


def _choose_from(word: str, choices: Iterable[str]) -> str:
    return suggest(word, choices) if choices else "it has none: remove the key"
