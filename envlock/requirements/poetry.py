"""Translate Poetry's way of writing requirements into pip's."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from envlock.requirements.places import place_in

# One limit of a version. Poetry takes a comma or a space between two.
_LIMIT = re.compile(r"(===|[<>!~=]=|[<>^~=])?\s*([^\s,<>!~=^]+)")


def poetry_requirements(table: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the requirements of `[tool.poetry]` by extra. What is always required is under ""."""
    listed = table.get("dependencies", {})
    sections = {"": [text for name, value in listed.items() for text in required_by_poetry(name, value)]}
    for extra, names in table.get("extras", {}).items():
        sections[extra] = [requirement_of(name, each) for name in names for each in choices(listed.get(name))]
    return sections


def required_by_poetry(name: str, value: Any) -> Iterator[str]:
    """Yield one entry's requirements, unless it is optional."""
    if name == "python":
        return
    for details in choices(value):
        if not details.get("optional"):
            yield requirement_of(name, details)


def choices(value: Any) -> list[dict[str, Any]]:
    """Return a dependency's tables. It may be written as a version, as a table, or as a list of tables."""
    if not isinstance(value, list):
        value = [value or "*"]
    return [choice if isinstance(choice, dict) else {"version": choice} for choice in value]


def requirement_of(name: str, details: Mapping[str, Any]) -> str:
    """Return the requirement that one of a dependency's tables stands for."""
    text = name
    if extras := details.get("extras"):
        text += f"[{','.join(map(str, extras))}]"
    if place := place_in(details):
        text += f" @ {place} "
    else:
        text += specifier_of(str(details.get("version", "*")))

    if marker := marker_of(details):
        return f"{text}; {marker}"
    return text.strip()


def marker_of(details: Mapping[str, Any]) -> str:
    """Return the marker under which a dependency's table applies, or "" if it always does."""
    markers = [str(details[key]) for key in ("markers", "marker") if details.get(key)]
    if platform := details.get("platform"):
        markers.append(f"sys_platform == '{platform}'")
    if python := _python_marker(str(details.get("python", "*"))):
        markers.append(python)

    if len(markers) == 1:
        return markers[0]
    return " and ".join(f"({marker})" for marker in markers)


def specifier_of(version: str) -> str:
    """Return pip's specifier for one of Poetry's, such as ">=1.2,<2" for "^1.2"."""
    return " || ".join(
        ",".join(filter(None, (_clause(operator, value) for operator, value in _LIMIT.findall(alternative))))
        for alternative in re.split(r"\|\|?", version)
    )


def _clause(operator: str, version: str) -> str:
    if version == "*":
        return ""
    if operator in ("", "="):
        return f"=={version}"
    release = re.match(r"[0-9]{1,9}(?:\.[0-9]{1,9})*", version)
    if operator not in ("^", "~") or not release:
        return operator + version

    # A tilde holds the first two numbers, and a caret those up to the first that is not zero.
    numbers = [int(number) for number in release[0].split(".")]
    last_held = 1
    if operator == "^":
        last_held = next((at for at, number in enumerate(numbers) if number), len(numbers))
    *start, last = numbers[: last_held + 1]
    lowest = version.partition("+")[0].removesuffix(".*")
    return f">={lowest},<{'.'.join(map(str, (*start, last + 1)))}"


def _python_marker(version: str) -> str:
    alternatives = []
    for specifier in specifier_of(version).split("||"):
        tests = []
        for operator, value in _LIMIT.findall(specifier):
            variable = "python_full_version" if value.count(".") > 1 else "python_version"
            tests.append(f"{variable} {operator} '{value}'")
        alternatives.append(" and ".join(tests))
    return " or ".join(filter(None, alternatives))
