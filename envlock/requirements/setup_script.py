"""Work out the arguments of `setup()` in a setup.py, without running it."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envlock.system.files import decode_pasted, read_bytes

_MOST_DEPTH = 8


class SetupScript(NamedTuple):
    """`arguments` are those of `setup()` whose values could be worked out, and `computed` the others.

    `imports` are the modules without which the script cannot start.
    """

    arguments: dict[str, Any]
    computed: frozenset[str]
    imports: frozenset[str]


class _Unknown(Exception):
    """The value is only known when the script runs."""


def read_setup_script(text: str, folder: Path) -> SetupScript:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return SetupScript({}, frozenset({"install_requires"}), frozenset())

    values = _Values(tree, folder)
    arguments: dict[str, Any] = {}
    computed = set()
    for keyword in _setup_keywords(tree):
        try:
            value = values.of(keyword.value)
            arguments |= {keyword.arg: value} if keyword.arg else dict(value)
        except (_Unknown, TypeError, ValueError):
            computed.add(keyword.arg or "install_requires")
            if keyword.arg == "install_requires":
                arguments[keyword.arg] = values.guess_of(keyword.value)
    return SetupScript(arguments, frozenset(computed), frozenset(_imports(tree.body)))


def _setup_keywords(tree: ast.Module) -> Iterator[ast.keyword]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            yield from node.keywords


def _imports(statements: list[ast.stmt]) -> Iterator[str]:
    """Return the modules that a setup script always imports.

    An import under `try`, under `if` or in a function may never run, and is left out.
    """
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            yield from _imports(node.body)


class _Values:
    """Works out literals, the names that are given them, and the reading of a requirements file."""

    def __init__(self, tree: ast.Module, folder: Path) -> None:
        self._folder = folder
        self._definitions: dict[str, list[ast.AST]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign):
                self._define(node.targets[0], node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                self._define(node.target, node.value)
            elif isinstance(node, ast.AugAssign):
                self._define(node.target, node)
            elif isinstance(node, ast.withitem) and node.optional_vars:
                self._define(node.optional_vars, node.context_expr)
            elif isinstance(node, ast.FunctionDef):
                self._definitions.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Attribute) and node.attr in ("append", "extend"):
                self._define(node.value, node)

    def _define(self, target: ast.AST, value: ast.AST) -> None:
        if isinstance(target, ast.Name):
            self._definitions.setdefault(target.id, []).append(value)

    def of(self, node: ast.AST, depth: int = 0) -> Any:
        if depth > _MOST_DEPTH:
            raise _Unknown
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [self.of(item, depth + 1) for item in items]
            case ast.Dict(keys, items):
                return dict(self._known_pairs(zip(keys, items, strict=True), depth))
            case ast.BinOp(left, ast.Add(), right):
                return self.of(left, depth + 1) + self.of(right, depth + 1)
            case ast.Name(name) if len(self._definitions.get(name, ())) == 1:
                return self.of(self._definitions[name][0], depth + 1)
        raise _Unknown

    def _known_pairs(
        self, pairs: "zip[tuple[ast.expr | None, ast.expr]]", depth: int
    ) -> Iterator[tuple[Any, Any]]:
        for key, item in pairs:
            with suppress(_Unknown):
                yield self.of(key or item, depth + 1), self.of(item, depth + 1)

    def guess_of(self, node: ast.AST) -> list[str]:
        """Return the lines of the requirements file that a value is read from, else its first assignment."""
        texts = [each.value for each in self._reached(node) if isinstance(each, ast.Constant)]
        for text in texts:
            if isinstance(text, str) and re.fullmatch(r"[\w./-]+\.(?:txt|in)", text) and ".." not in text:
                for path in (
                    self._folder / text.lstrip("/"),
                    self._folder / "requirements" / text.lstrip("/"),
                ):
                    if path.is_file():
                        return decode_pasted(read_bytes(path, 2**20)).splitlines()

        with suppress(_Unknown, KeyError, TypeError):
            return list(self.of(self._definitions[ast.unparse(node)][0]))
        return []

    def _reached(self, start: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes of an expression, then those of all that it names."""
        pending = [start]
        seen = set()
        while pending:
            for node in ast.walk(pending.pop(0)):
                yield node
                if isinstance(node, ast.Name) and node.id not in seen:
                    seen.add(node.id)
                    pending += self._definitions.get(node.id, ())
