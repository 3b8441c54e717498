"""Reading a row's cells as the types that its record declares."""

from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from envlock.model.archs import Arch
from envlock.model.errors import InputError, suggest
from envlock.model.versions import Dotted

T = TypeVar("T")
_PLAIN: dict[type, Callable[[str], object]] = {
    str: str,
    bool: lambda cell: cell == "yes",
    Dotted: Dotted,
    Arch: Arch.parse,
}


def read_row(kind: type[T], row: Mapping[str, str]) -> T:
    record: type = kind
    return kind(*(read(row[column]) for column, read in _readers(record)))


@cache
def _readers(kind: type) -> list[tuple[str, Callable[[str], object]]]:
    """Return each field's column and reader. A field called `name` is the column named after the record."""
    columns = {"name": kind.__name__.lower()}
    return [(columns.get(field, field), _reader(hint)) for field, hint in kind.__annotations__.items()]


def _reader(hint: Any) -> Callable[[str], object]:
    """Return the function that reads one type. A list is written as words, and None as an empty cell."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is tuple:
        read_word = _reader(arguments[0])
        return lambda cell: tuple(map(read_word, cell.split()))
    if origin is UnionType:
        read_value = _reader(arguments[0])
        return lambda cell: read_value(cell) if cell else None
    if origin is Literal:
        return lambda cell: _one_of(arguments, cell)
    return _PLAIN[hint]


def _one_of(choices: tuple[str, ...], cell: str) -> str:
    if cell not in choices:
        raise InputError(f"{cell!r} is not allowed here", suggest(cell, choices))
    return cell
