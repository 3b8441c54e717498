"""Plain data to typed values and back, driven by the annotations of the model's named tuples.

One declaration thus gives the validation (with the path to a bad value), the TOML and JSON forms, and the
JSON Schema. A class with a `parse` method is written as text. A trailing underscore is dropped from a key.
"""

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from envlock.model.errors import InputError, suggest

T = TypeVar("T")
KeyPath = tuple[str | int, ...]
EMPTY: Mapping[str, Any] = MappingProxyType({})


class Key(NamedTuple):
    """`Annotated` metadata: what a key means, and how its text is read (each item's, in a list)."""

    doc: str
    parse: Callable[[str], object] | None = None
    keeps_spaces: bool = False


class Unquoted(str):
    """A TOML float as it was typed, so that 3.10 is not read as 3.1."""


class Invalid(InputError):
    """A bad value, with the path to it."""

    def __init__(self, path: KeyPath, message: str, fix: str | None = None) -> None:
        super().__init__(message, fix, key=dotted_path(path) or None)
        self.path = path


class UnknownKey(Invalid):
    """A key that its table does not have."""


def dotted_path(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


@cache
def fields_of(record: type) -> dict[str, Any]:
    return get_type_hints(record, include_extras=True)


def is_record(kind: Any) -> bool:
    return hasattr(kind, "_fields") and not hasattr(kind, "parse")


def is_union(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType)


def encode(value: Any, *, defaults: bool = True) -> Any:
    """Return plain JSON data. With `defaults=False`, fields that hold their default are left out."""
    if value is None or isinstance(value, str | int | float):
        return value
    if is_record(type(value)):
        omitted = {} if defaults else value._field_defaults
        return {
            name.removesuffix("_"): encode(item, defaults=defaults)
            for name, item in zip(value._fields, value, strict=True)
            if name not in omitted or item != omitted[name]
        }
    if isinstance(value, Mapping):
        return {str(name): encode(item, defaults=defaults) for name, item in value.items()}
    if isinstance(value, tuple | list) and not hasattr(value, "parse"):
        return [encode(item, defaults=defaults) for item in value]
    return str(value)


def decode(kind: type[T], data: object, path: KeyPath = ()) -> T:
    """Return the typed value for plain data, or `Invalid`."""
    value: T = _decode(kind, data, path, None)
    return value


def _decode(kind: Any, data: Any, path: KeyPath, parse: Callable[[str], object] | None) -> Any:
    if kind is type(data) and kind in (str, int) and parse is None:
        return data
    origin = get_origin(kind)
    args = get_args(kind)
    if origin is Annotated and args[1].keeps_spaces:
        return _text(data, path, kind)
    if origin is Annotated:
        return _decode(args[0], data, path, args[1].parse)
    if origin in (Union, UnionType):
        return None if data is None and NoneType in args else _decode(_member(args, data), data, path, parse)
    if origin is tuple:
        if not isinstance(data, list):
            return (_decode(args[0], data, path, parse),)
        return tuple(_decode(args[0], item, (*path, n), parse) for n, item in enumerate(data))
    if origin in (Mapping, dict):
        items = _table(data, path).items()
        return {_text(k, (*path, k), args[0]): _decode(args[1], v, (*path, k), parse) for k, v in items}
    if is_record(kind):
        return _record(kind, _table(data, path), path)
    if kind is Any or kind is object:
        return data
    if kind in (bool, int, float):
        return _plain(kind, data, path)
    if origin is Literal and parse is None:
        return _choice(args, data, path)
    return _text(data, path, kind, parse)


def _member(members: tuple[Any, ...], data: object) -> Any:
    """Return the member of a union that the data's shape asks for."""
    given = [member for member in members if member is not NoneType]
    for member in given:
        if member is type(data) or (isinstance(data, bool) and get_args(member) == (data,)):
            return member
        if isinstance(data, dict) and is_record(member):
            return member
    return given[0]


def _table(data: object, path: KeyPath) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise Invalid(path, f"expected a table, found {_describe(data)}", "write it as a [table] of keys")
    return data


def _record(kind: Any, data: dict[str, Any], path: KeyPath) -> Any:
    fields = fields_of(kind)
    values = {}
    for key, item in data.items():
        name = next((n for n in (key, f"{key}_", key.lower().replace("-", "_")) if n in fields), None)
        if name is None:
            raise UnknownKey((*path, key), "unknown key", suggest(key, (n.removesuffix("_") for n in fields)))
        if name in values:
            raise Invalid((*path, key), "this key is given twice", "remove one of them")
        values[name] = _decode(fields[name], item, (*path, key), None)

    for name in fields:
        if name not in values and name not in kind._field_defaults:
            raise Invalid(path, f"`{name}` is missing", f"add `{name}`")
    return kind(**values)


def _plain(kind: type, data: object, path: KeyPath) -> object:
    if kind is float and (isinstance(data, Unquoted) or type(data) is int):
        return float(data)
    if type(data) is not kind:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise Invalid(path, f"expected {wanted}, found {_describe(data)}", f"write {wanted}, without quotes")
    return data


def _choice(choices: tuple[Any, ...], data: object, path: KeyPath) -> object:
    word = data.strip().lower() if isinstance(data, str) else data
    for choice in choices:
        if choice == word:
            return choice
    raise Invalid(path, f"{_describe(data)} is not allowed here", suggest(str(data), map(str, choices)))


def _text(data: object, path: KeyPath, kind: Any, parse: Callable[[str], object] | None = None) -> Any:
    is_toml_date = hasattr(data, "isoformat") and parse is not None
    if isinstance(data, bool) or not (isinstance(data, str | int) or is_toml_date):
        raise Invalid(path, f"expected text, found {_describe(data)}", "write one value in quotes")
    text = str(data).strip()
    if get_origin(kind) is Annotated:
        key = get_args(kind)[1]
        parse = key.parse
        text = str(data) if key.keeps_spaces else text

    parse = parse or getattr(kind, "parse", None)
    try:
        return parse(text) if parse else str(data)
    except InputError as problem:
        raise Invalid(path, problem.message, problem.fix) from None


def _describe(data: object) -> str:
    if isinstance(data, dict | list):
        return "a table" if isinstance(data, dict) else "a list"
    return str(data).lower() if isinstance(data, bool) else repr(data)[:80]
