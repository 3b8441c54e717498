"""Where things stand in a TOML text: the line of a key, and the span of a table."""

import re
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

from envlock.model.codec import KeyPath

_TOKEN = r'''(?xs)
    (?P<skip>[ \t\r\ufeff]+|\#[^\n]*) | (?P<newline>\n) | (?P<open>[\[{]) | (?P<close>[\]}]) | (?P<sign>[=,])
  | """(?:\\.|[^\\])*?"{3,5} | \'\'\'.*?\'{3,5} | "(?:\\.|[^"\\])*" | \'[^\']*\' | [^\s\[\]{}=,\#"\']+
'''


class Statement(NamedTuple):
    """A table header or a key with its value. The span covers whole lines; `items` start a list's items."""

    path: KeyPath
    start: int
    end: int
    is_header: bool
    items: tuple[int, ...]


def statements(text: str) -> Iterator[Statement]:
    """Yield the statements of a text that is known to be valid TOML."""
    table: KeyPath = ()
    counts: dict[KeyPath, int] = {}
    for start, end, tokens, items in _logical_lines(text):
        if tokens[0] != "[":
            yield Statement(
                path=(*table, *_keys(tokens[: tokens.index("=")])),
                start=start,
                end=end,
                is_header=False,
                items=items,
            )
            continue
        repeated = tokens[1] == "["
        keys = _keys(tokens[2:-2] if repeated else tokens[1:-1])
        table = ()
        for position, key in enumerate(keys, 1):
            table = (*table, key)
            if repeated and position == len(keys):
                counts[table] = counts.get(table, -1) + 1
            if table in counts:
                table = (*table, counts[table])
        yield Statement(path=table, start=start, end=end, is_header=True, items=())


def _logical_lines(text: str) -> Iterator[tuple[int, int, list[str], tuple[int, ...]]]:
    start = 1 if text.startswith("\ufeff") else 0
    depth = 0
    tokens: list[str] = []
    items: list[int] = []
    for token in re.finditer(_TOKEN, text + "\n"):
        kind = token.lastgroup
        if kind == "newline" and not depth:
            if tokens:
                yield start, min(token.end(), len(text)), tokens, tuple(items)
            start = token.end()
            tokens = []
            items = []
        elif kind not in ("skip", "newline"):
            if depth == 1 and tokens[-1] in "[," and kind != "close":
                items.append(token.start())
            depth += (kind == "open") - (kind == "close")
            tokens.append(token[0])


def _keys(tokens: list[str]) -> list[str]:
    text = "".join(tokens)
    if "'" not in text and '"' not in text:
        return text.split(".")
    keys = []
    nested = tomllib.loads(f"{text} = 0")
    while nested:
        ((key, nested),) = nested.items()
        keys.append(key)
    return keys


def line_of(text: str, path: KeyPath) -> int | None:
    """Return the line of a key, or of the nearest table or list item around it."""
    wanted = _folded(path)
    best = 0
    offset = None
    for statement in statements(text):
        here = _folded(statement.path)
        if len(here) > best and wanted[: len(here)] == here:
            best = len(here)
            offset = statement.start
            item = path[best] if best < len(path) else None
            if isinstance(item, int) and item < len(statement.items):
                offset = statement.items[item]
        elif len(wanted) > best and here[: len(wanted)] == wanted:
            best = len(wanted)
            offset = statement.start
    return None if offset is None else text.count("\n", 0, offset) + 1


def _folded(path: KeyPath) -> KeyPath:
    """Return keys as the codec matches them. `[pools]` stands for the first of `[[pools]]`."""
    folded = tuple(part.lower().replace("-", "_") if isinstance(part, str) else part for part in path)
    if folded[:1] == ("pools",) and len(folded) > 1 and not isinstance(folded[1], int):
        return ("pools", 0, *folded[1:])
    return folded


def replace_table(text: str, name: str, replacement: str) -> str:
    """Swap a top-level table and its subtables for new text, or append it. Every other byte stays."""
    spans: list[list[int]] = []
    place = None
    inside = False
    for statement in statements(text):
        if statement.path[0] != name:
            inside = False
        elif inside:
            spans[-1][1] = statement.end
        else:
            if statement.is_header and place is None:
                place = len(spans)
            spans.append([statement.start, statement.end])
            inside = statement.is_header

    newline = "\r\n" if "\r\n" in text else "\n"
    replacement = replacement.replace("\n", newline)
    for number, (start, end) in reversed(list(enumerate(spans))):
        text = text[:start] + (replacement if number == place else "") + text[end:]

    if place is not None or not replacement:
        return text
    if not text.endswith("\n"):
        text += newline
    return text + ("" if text.endswith(newline * 2) else newline) + replacement
