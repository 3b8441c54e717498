"""Write what is derived from the code: `schemas/`, and the file, command and finding references."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from envlock.cli.main import COMMANDS, load_command, parser_for
from envlock.model.codec import encode, is_record, is_union
from envlock.model.spec import Spec
from scripts.finding_codes import TOPICS, read_codes
from scripts.json_schemas import file_schema, hints, output_schema

ROOT = Path(__file__).parent.parent
MARK = "<!-- The rest of this page is written by `make generate`. -->"


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def _unwrapped(kind: Any) -> tuple[Any, str]:
    """A field's type without its None, and what it means."""
    kind, doc = (get_args(kind)[0], get_args(kind)[1].doc) if get_origin(kind) is Annotated else (kind, "")
    return (get_args(kind)[0] if is_union(kind) else kind), doc


def _type_name(kind: Any) -> str:
    origin = get_origin(kind)
    if origin is Literal:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in get_args(kind))
    return {tuple: "list", Mapping: "table"}.get(origin) or {
        bool: "boolean",
        int: "integer",
        float: "number",
    }.get(kind, "text")


def _tables(record: Any, title: str, path: str, about: str = "") -> Iterator[str]:
    rows, nested = [], []
    for name, annotation in hints(record).items():
        kind, doc = _unwrapped(annotation)
        key, inner = f"{path}.{name}".strip("._"), next(filter(is_record, (kind, *get_args(kind))), None)
        if inner:
            header = {tuple: f"[[{key}]]", Mapping: f"[{key}.NAME]"}.get(get_origin(kind), f"[{key}]")
            nested.append((inner, f"`{header}`", key, doc))
            continue
        default = encode(record._field_defaults.get(name))
        shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
        given = shown if name in record._field_defaults else "required"
        rows.append(_row(f"`{name.removesuffix('_')}`", _type_name(kind), given, doc))
    header = _row("key", "type", "default", "meaning") + "\n" + _row(*["---"] * 4)
    yield "\n\n".join(filter(None, [f"### {title}", about, "\n".join([header, *rows])]))
    for table in nested:
        yield from _tables(*table)


def _commands() -> Iterator[str]:
    for name in COMMANDS:
        command, rows = load_command(name), []
        for action in parser_for(name)._actions:
            if action.dest not in ("help", "json", "verbose"):
                value = "|".join(map(str, action.choices or ())) or str(action.metavar or action.dest.upper())
                usage = [", ".join(action.option_strings), value if action.nargs != 0 else ""]
                rows.append(_row(f"`{' '.join(filter(None, usage))}`", (action.help or "") % vars(action)))
        table = "\n".join([_row("argument", "meaning"), _row("---", "---"), *rows])
        example = f"<!-- not run: examples need a project -->\n```sh\n{command.EXAMPLE.strip()}\n```"
        yield "\n\n".join([f"## {name}", str(command.__doc__).strip(), example, table])


def _findings() -> Iterator[str]:
    header = [_row("code", "severity", "meaning"), _row("---", "---", "---")]
    codes = sorted(read_codes())
    for topic, title in TOPICS.items():
        rows = [
            _row(f"`{each.code}`", ", ".join(each.severities), each.meaning)
            for each in codes
            if each.topic == topic
        ]
        yield f"## {title}"
        yield "\n".join([*header, *rows])


def generated() -> dict[Path, str]:
    schemas = {"env.lock": file_schema(), **{name: output_schema(name) for name in COMMANDS}}
    files = {
        ROOT / f"schemas/{name}.schema.json": json.dumps(each, indent=1) + "\n"
        for name, each in schemas.items()
    }
    pages = {"file": _tables(Spec, "Top level", ""), "commands": _commands(), "findings": _findings()}
    for name, sections in pages.items():
        path = ROOT / f"docs/reference/{name}.md"
        files[path] = "\n\n".join([path.read_text().partition(MARK)[0] + MARK, *sections]) + "\n"
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
