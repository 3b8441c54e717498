"""Read values from other tools' TOML and YAML, which may be of any shape."""

from typing import Any


def table(data: Any, *path: str) -> dict[str, Any]:
    """Return the table at a path of keys, or an empty one if there is none."""
    for key in path:
        if not isinstance(data, dict):
            return {}
        data = data.get(key)
    return data if isinstance(data, dict) else {}


def items(data: Any) -> list[Any]:
    """Return a value as a list. A single value becomes its only item."""
    if isinstance(data, list):
        return data
    return [data] if data else []


def texts(data: Any) -> list[str]:
    """Return a value as a list of strings."""
    return [str(item) for item in items(data)]
