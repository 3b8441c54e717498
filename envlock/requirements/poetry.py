"""Poetry's own way of writing requirements."""

import re
from collections.abc import Iterator, Mapping
from typing import Any


def poetry_requirements(table: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return those of `[tool.poetry]` by extra. What is always required is under the empty name."""
    listed = table.get("dependencies", {})
    sections = {"": [text for name, value in listed.items() for text in required_by_poetry(name, value)]}
    for extra, names in table.get("extras", {}).items():
        sections[extra] = [_requirement(name, each) for name in names for each in _choices(listed.get(name))]
    return sections


def required_by_poetry(name: str, value: Any) -> Iterator[str]:
    """Yield one entry's requirements, unless it is optional."""
    for details in _choices(value) if name != "python" else ():
        if not details.get("optional"):
            yield _requirement(name, details)


def place_in(details: Mapping[str, Any]) -> str | None:
    """Return the URL or path in one of Poetry's dependencies, or in one of uv's sources."""
    place: str | None
    if repository := details.get("git"):
        revision = details.get("rev") or details.get("tag") or details.get("branch")
        place = f"git+{str(repository).removeprefix('git+')}" + (f"@{revision}" if revision else "")
    elif path := details.get("path"):
        place = str(path) if str(path).startswith((".", "/")) else f"./{path}"
    else:
        place = details.get("url")
    folder = details.get("subdirectory")
    return f"{place}#subdirectory={folder}" if place and folder else place


def _choices(value: Any) -> list[dict[str, Any]]:
    choices = value if isinstance(value, list) else [value or "*"]
    return [choice if isinstance(choice, dict) else {"version": choice} for choice in choices]


def _requirement(name: str, details: Mapping[str, Any]) -> str:
    extras = f"[{','.join(map(str, details['extras']))}]" if details.get("extras") else ""
    if place := place_in(details):
        text = f"{name}{extras} @ {place} "
    else:
        clauses = [_clause(part.strip()) for part in str(details.get("version", "*")).split(",")]
        text = name + extras + ",".join(clauses)

    marker = details.get("markers")
    if not marker and details.get("platform"):
        marker = f"sys_platform == '{details['platform']}'"
    return f"{text}; {marker}" if marker else text.strip()


def _clause(text: str) -> str:
    found = re.fullmatch(r"([~^])\s*([0-9]{1,9}(?:\.[0-9]{1,9})*)(?:\+\w+)?", text)
    if not found:
        if text == "*":
            return ""
        return f"=={text}" if text[:1].isdigit() else text
    numbers = [int(number) for number in found[2].split(".")]
    kept = 1 if found[1] == "~" else next((n for n, number in enumerate(numbers) if number), len(numbers))
    *start, last = numbers[: kept + 1]
    return f">={found[2]},<{'.'.join(map(str, (*start, last + 1)))}"
