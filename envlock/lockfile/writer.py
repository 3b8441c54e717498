"""Plain data as TOML text, laid out for readable diffs: a record a line."""

import json
import re
from collections.abc import Iterator
from typing import Any

_as_json = json.JSONEncoder(ensure_ascii=False).encode


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return _as_json(value).replace("\x7f", "\\u007f")


def toml_table(name: str, data: dict[str, Any], comment: str) -> str:
    """Return a table whose own tables become sections, as do tables of records in those.

    The rest is inline.
    """
    sections = {key: value for key, value in data.items() if isinstance(value, dict)}
    lines = [f"[{name}]  # {comment}", *_pairs({k: v for k, v in data.items() if k not in sections})]
    for key, section in sections.items():
        inner = {k: v for k, v in section.items() if _holds_records(v)}
        lines += [
            "",
            f"[{name}.{toml_key(key)}]",
            *_pairs({k: v for k, v in section.items() if k not in inner}),
        ]
        for inner_key, records in inner.items():
            lines += ["", f"[{name}.{toml_key(key)}.{toml_key(inner_key)}]", *_pairs(records)]
    return "\n".join(lines) + "\n"


def _holds_records(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(isinstance(item, dict) for item in value.values())


def _pairs(data: dict[str, Any]) -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (f"{toml_key(key)} = [", *(f"    {toml_value(item)}," for item in value), "]")
        else:
            yield f"{toml_key(key)} = {toml_value(value)}"


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)
