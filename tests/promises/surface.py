"""The public interface of the running code, and its comparison with a pinned one.

To pin a release, run this in its checkout:

    python -m tests.promises.surface > tests/promises/released-2.json

A pinned file is never written again. The tests hold the code against every one of them.
"""

import argparse
import inspect
import json
from collections import defaultdict
from pathlib import Path

from envlock import api
from envlock.cli.main import COMMANDS, parser_for
from scripts.finding_codes import read_codes

ROOT = Path(__file__).parents[2]
BY_POSITION = ("positional_only", "positional_or_keyword")
OPTIONAL_KINDS = ("var_positional", "var_keyword")


def current_surface():
    """Return the interface as sections, each of which maps a name to plain data."""
    commands = dict(_parsers())
    return {
        "commands": {name: _positionals(parser) for name, parser in commands.items()},
        "flags": dict(flag for name, parser in commands.items() for flag in _flags(name, parser)),
        "fields": _all_fields(),
        "findings": dict.fromkeys(sorted(each.code for each in read_codes()), True),
        "api": {name: _parameters(getattr(api, name)) for name in api.__all__},
    }


def _parsers():
    """Yield the name and parser of each command and subcommand."""
    waiting = [(name, parser_for(name)) for name in COMMANDS]
    while waiting:
        name, parser = waiting.pop(0)
        yield name, parser

        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                waiting += [(f"{name} {word}", child) for word, child in action.choices.items()]


def _argument(action):
    """Describe a flag or a positional argument. `values` is argparse's `nargs`."""
    described = {"values": 1 if action.nargs is None else action.nargs}
    if action.required and action.nargs not in ("?", "*"):
        described["required"] = True
    if action.choices is not None:
        described["choices"] = sorted(action.choices)
    if isinstance(action, argparse._AppendAction):
        described["repeats"] = True
    return described


def _positionals(parser):
    return [_argument(action) for action in parser._actions if not action.option_strings]


def _flags(command, parser):
    """Yield each spelling of each flag. `aliases` holds its other spellings."""
    for action in parser._actions:
        for spelling in action.option_strings:
            described = _argument(action)
            others = sorted(set(action.option_strings) - {spelling})
            if others:
                described["aliases"] = others
            yield f"{command} {spelling}", described


def _all_fields():
    """Map the path of each field in each schema to its types."""
    found = defaultdict(set)
    for file in sorted((ROOT / "schemas").glob("*.schema.json")):
        schema = json.loads(file.read_text())
        for path, kind in fields_of(schema, file.name.removesuffix(".schema.json") + ":"):
            found[path].add(kind)
    return {path: sorted(kinds) for path, kinds in sorted(found.items())}


def fields_of(schema, path, node=None, inside=()):
    """Yield (path, type) for a schema. `[]` is any item, `*` any key, and `="x"` one value of an enum."""
    node = schema if node is None else node
    if not isinstance(node, dict):
        return

    # A definition that holds itself is followed once.
    reference = node.get("$ref")
    if reference and reference not in inside:
        target = schema["$defs"][reference.rpartition("/")[2]]
        yield from fields_of(schema, path, target, (*inside, reference))

    kinds = node.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        yield path, kind

    values = [node["const"]] if "const" in node else node.get("enum", [])
    for value in values:
        yield path, "=" + (value if isinstance(value, str) else json.dumps(value))

    children = [(path, child) for key in ("anyOf", "oneOf", "allOf") for child in node.get(key, [])]
    children += [(f"{path}.{name}", child) for name, child in node.get("properties", {}).items()]
    children.append((f"{path}[]", node.get("items", False)))
    children.append((f"{path}.*", node.get("additionalProperties", False)))
    for child_path, child in children:
        yield from fields_of(schema, child_path, child, inside)


def _parameters(function):
    """Return [name, kind] for each parameter, followed by the default where there is one."""
    if inspect.isclass(function) and issubclass(function, Exception):
        parameters = list(inspect.signature(function.__init__).parameters.values())[1:]
    else:
        parameters = inspect.signature(function).parameters.values()

    described = []
    for parameter in parameters:
        row = [parameter.name, parameter.kind.name.lower()]
        if parameter.default is not parameter.empty:
            row.append(_default(parameter.default))
        described.append(row)
    return described


def _default(value):
    """Show a default without the module, address or private name of a function."""
    return "<function>" if inspect.isfunction(value) else repr(value)


def broken_promises(released, current):
    """Return a sentence for each thing in `released` that `current` no longer offers."""
    comparisons = {
        "commands": _positional_breaks,
        "flags": _argument_breaks,
        "fields": _type_breaks,
        "findings": lambda old, new: (),
        "api": _parameter_breaks,
    }
    broken = []
    for section, compare in comparisons.items():
        for name, old in released[section].items():
            if name not in current[section]:
                broken.append(f"{section}: {name} is gone")
                continue
            broken += [f"{section}: {name} {how}" for how in compare(old, current[section][name])]

    for name, flag in current["flags"].items():
        command = name.rpartition(" ")[0]
        is_new = command in released["commands"] and name not in released["flags"]
        if is_new and flag.get("required"):
            broken.append(f"flags: {name} is new and required")
    return broken


def _argument_breaks(old, new):
    wider = {0: ("?",), 1: ("?", "+", "*"), "?": ("*",), "+": ("*",)}
    if new["values"] not in (old["values"], *wider.get(old["values"], ())):
        yield f"takes {new['values']} values, and took {old['values']}"
    if new.get("required") and not old.get("required"):
        yield "is now required"
    if old.get("repeats") and not new.get("repeats"):
        yield "can no longer be repeated"
    if "choices" in new and "choices" not in old:
        yield "took any value, and now has choices"

    for choice in old.get("choices", ()):
        if "choices" in new and choice not in new["choices"]:
            yield f"lost the choice {choice}"
    for alias in old.get("aliases", ()):
        if alias not in new.get("aliases", ()):
            yield f"is no longer the same as {alias}"


def _positional_breaks(old, new):
    if len(new) < len(old):
        yield "lost a positional argument"
    for before, after in zip(old, new, strict=False):
        yield from _argument_breaks(before, after)
    if any(argument.get("required") for argument in new[len(old) :]):
        yield "has a new required argument"


def _type_breaks(old, new):
    for kind in old:
        is_any_string_now = kind.startswith("=") and "string" in new
        if kind not in new and not is_any_string_now:
            yield f"lost the type {kind}"


def _parameter_breaks(old, new):
    """Order counts only for the parameters that a caller can pass by position."""
    places = {row[0]: place for place, row in enumerate(new)}
    for place, (name, kind, *default) in enumerate(old):
        if name not in places:
            yield f"lost the parameter {name}"
            continue

        _, new_kind, *new_default = new[places[name]]
        is_looser = new_kind == "positional_or_keyword" and kind not in OPTIONAL_KINDS
        if new_kind != kind and not is_looser:
            yield f"made {name} {new_kind}"
        if kind in (*BY_POSITION, "var_positional") and places[name] != place:
            yield f"moved {name}"
        if default and new_default != default:
            yield f"changed the default of {name}"

    known = {row[0] for row in old}
    for name, kind, *default in new:
        if name not in known and not default and kind not in OPTIONAL_KINDS:
            yield f"has a new parameter {name} with no default"


def as_text(surface):
    """Return JSON with one entry a line, so that two releases can be compared with diff."""
    sections = []
    for section, entries in surface.items():
        lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()]
        sections.append(f'"{section}": {{\n' + ",\n".join(lines) + "\n}")
    return "{\n" + ",\n".join(sections) + "\n}"


if __name__ == "__main__":
    print(as_text(current_surface()))
