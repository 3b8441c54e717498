"""JSON Schemas from the model's annotations: for the file as people write it, and for what commands print."""

from collections.abc import Mapping
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from envlock.cli.main import load_command
from envlock.cli.output import ErrorReport
from envlock.model.codec import encode, is_record, is_union
from envlock.model.lock import Lock
from envlock.model.spec import Spec

Schema = dict[str, Any]
_DRAFT = "https://json-schema.org/draft/2020-12/schema"
_PLAIN = {bool: "boolean", int: "integer", float: "number", NoneType: "null"}


def hints(owner: Any) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


def description(record: type) -> str | None:
    """Its docstring, unless that is the signature that Python makes up for a named tuple."""
    text = record.__doc__ or ""
    return None if text.startswith(f"{record.__name__}(") else " ".join(text.split())


class _Writer:
    """`typed` schemas are for a file that people type: keys may be left out, and no others are allowed."""

    def __init__(self, *, typed: bool) -> None:
        self.typed = typed
        self.definitions: dict[str, Schema] = {}
        self._names: dict[type, str] = {}

    def of(self, kind: Any) -> Schema:
        origin, args = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return {"description": args[1].doc} | self.of(args[0])
        if is_union(kind):
            members = [self.of(each) for each in args if not (self.typed and each is NoneType)]
            return members[0] if len(members) == 1 else {"anyOf": members}
        if origin is Literal:
            return {"enum": list(args)}
        if origin in (tuple, list):
            item = self.of(args[0]) if origin is list or args[-1] is ... else {}
            listed = {"type": "array", "items": item}
            return {"anyOf": [listed, item]} if self.typed else listed
        if origin in (Mapping, dict):
            return {"type": "object", "additionalProperties": self.of(args[1])}
        if is_record(kind):
            return {"$ref": f"#/$defs/{self._define(kind)}"}
        if kind in (Any, object):
            return {}
        text = ["string", "number"] if self.typed or issubclass(kind, float) else "string"
        return {"type": _PLAIN.get(kind, text)}

    def _define(self, record: Any) -> str:
        if record not in self._names:
            taken = sum(other.__name__ == record.__name__ for other in self._names)
            self._names[record] = record.__name__ + (str(taken + 1) if taken else "")
            self.definitions[self._names[record]] = self.record(record)
        return self._names[record]

    def record(self, record: Any) -> Schema:
        defaults, properties = record._field_defaults if self.typed else {}, {}
        for name, kind in hints(record).items():
            default = encode(defaults.get(name), defaults=False)
            shown = {} if default in (None, "", [], {}) else {"default": default}
            properties[name.removesuffix("_")] = self.of(kind) | shown
        required = [name.removesuffix("_") for name in record._fields if name not in defaults]
        schema = {"description": description(record), "type": "object", "properties": properties}
        schema |= {"required": required} | ({"additionalProperties": False} if self.typed else {})
        return {key: value for key, value in schema.items() if value not in (None, [])}


def file_schema() -> Schema:
    writer = _Writer(typed=True)
    root = writer.record(Spec)
    root["properties"]["lock"] = writer.of(Lock)
    return {"$schema": _DRAFT, "title": "env.lock.toml", **root, "$defs": writer.definitions}


def output_schema(command: str) -> Schema:
    """Later releases may add fields, so others are allowed."""
    writer = _Writer(typed=False)
    root = writer.of(hints(load_command(command).run)["return"] | ErrorReport)
    return {"$schema": _DRAFT, "title": f"envlock {command} --json", **root, "$defs": writer.definitions}
