"""What a project says of itself. Its files are read and never run: `setup.py` needs the image's torch."""

import ast
import configparser
import re
import tomllib
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.parser import Parser
from pathlib import Path
from typing import Any, NamedTuple

from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.spec.python import parse_requirement
from envlock.system.files import decode_pasted, read_bytes

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt", "Makefile", "meson.build")


class Metadata(NamedTuple):
    """`scripts` holds the text of its build files."""

    name: str | None
    version: str | None
    requires: tuple[str, ...]
    build_requires: tuple[str, ...]
    scripts: Mapping[str, str]


def read_metadata(folder: Path, shown: str) -> Metadata:
    texts = {
        name: decode_pasted(read_bytes(folder / name, 2**24))
        for name in (*_BUILD_FILES, "PKG-INFO")
        if (folder / name).is_file()
    }
    if not texts.keys() & {"pyproject.toml", "setup.py"}:
        raise InputError(f"{shown} has no pyproject.toml or setup.py", "name the project's own folder")
    try:
        return _merged(texts)
    except (tomllib.TOMLDecodeError, configparser.Error, AttributeError, TypeError) as problem:
        raise InputError(f"the project files of {shown} cannot be read: {problem}", "mend them") from None


def _merged(texts: dict[str, str]) -> Metadata:
    info = Parser().parsestr(texts.pop("PKG-INFO", ""), headersonly=True)
    pyproject = tomllib.loads(texts.get("pyproject.toml", ""))
    project, script = pyproject.get("project", {}), texts.get("setup.py", "")
    setup = _setup_cfg(texts.get("setup.cfg", "")) | _setup_arguments(script)
    name = info["Name"] or project.get("name") or setup.get("name")
    version = str(info["Version"] or project.get("version") or setup.get("version"))
    build = [*pyproject.get("build-system", {}).get("requires", ["setuptools"])]
    build += [*_lines(setup.get("setup_requires")), *re.findall(r"(?m)^\s*(?:from|import) (wheel)\b", script)]
    needs = info.get_all("Requires-Dist") or project.get("dependencies") or setup.get("install_requires")
    return Metadata(
        canonical_name(name) if name else None,
        version if re.fullmatch(r"[0-9][0-9A-Za-z.+!]*", version) else None,
        _requirements(text for text in _lines(needs) if not re.search(r";.*\bextra\s*==", text)),
        _requirements(build),
        texts,
    )


def _lines(value: Any) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value or ()
    return [
        text for line in lines if (text := line.partition("#")[0].strip()) and not line.startswith("file:")
    ]


def _requirements(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({parse_requirement(text.strip()) for text in texts}))


def _setup_cfg(text: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    sections = (parser[name] for name in ("metadata", "options") if name in parser)
    return {key: value for section in sections for key, value in section.items()}


def _setup_arguments(script: str) -> dict[str, Any]:
    """The arguments of `setup()` that are literals, or names given a literal."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    named = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            for keyword in node.keywords:
                value = keyword.value
                with suppress(ValueError, TypeError):
                    literal = named.get(value.id, value) if isinstance(value, ast.Name) else value
                    found[str(keyword.arg)] = ast.literal_eval(literal)
    return found
