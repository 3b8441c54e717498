"""Load other tools' TOML and YAML, and find the line on which a value stands."""

import re
import tomllib
from functools import lru_cache
from typing import Any

from envlock.importers.reading import Text
from envlock.model.errors import InputError
from envlock.requirements.tables import table

# Each alias can double the size of a document.
_MOST_ALIASES = 12


def load_toml(file: Text) -> dict[str, Any]:
    try:
        return tomllib.loads(file.text)
    except (ValueError, RecursionError) as problem:
        raise InputError(f"not valid TOML: {problem}", file=file.name) from None


def load_yaml(file: Text) -> dict[str, Any]:
    """Load a YAML file.

    Every scalar stays text, so 3.10 is not 3.1, and no tag makes an object.
    """
    # Most sources are not YAML, and this library is slow to load.
    import yaml  # noqa: PLC0415

    try:
        events = yaml.parse(file.text, yaml.BaseLoader)
        if sum(isinstance(event, yaml.AliasEvent) for event in events) > _MOST_ALIASES:
            raise InputError("it has too many aliases to be expanded safely", file=file.name)
        return table(yaml.load(file.text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as problem:
        mark = getattr(problem, "problem_mark", None)
        cause = getattr(problem, "problem", None) or "it nests too deep, or holds control characters"
        raise InputError(f"not valid YAML: {cause}", file=file.name, line=mark and mark.line + 1) from None


def origin_of(file: Text, value: str) -> str:
    """Return the file, with the first line that holds the value as a whole item or as a key."""
    line = _lines_by_item(file.text).get(value.strip())
    return f"{file.name}:{line}" if line else file.name


@lru_cache(maxsize=4)
def _lines_by_item(text: str) -> dict[str, int]:
    lines: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        bare = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip().removeprefix("- ").strip()
        quoted = [a or b for a, b in re.findall(r""""([^"]*)"|'([^']*)'""", bare)]
        for item in (bare, *quoted, *re.findall(r"^([\w.-]+)\s?[:=]\s", bare)):
            lines.setdefault(item, number)
    return lines
