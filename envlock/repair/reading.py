"""What a release's files tell about its modules, without running them."""

import ast
import re
import warnings
from collections.abc import Sequence


def has_module(members: Sequence[str], path: str) -> bool:
    """Say whether a wheel's members hold the module at a path, which is given with no ending."""
    pattern = re.compile(rf"{re.escape(path)}(?:/.+|\.py|(?:\.[\w-]+)?\.so)")
    return any(map(pattern.fullmatch, members))


def defines(source: bytes, module: str, name: str) -> bool:
    """Say whether a module binds a name, or lists it as a string, as modules that import lazily do."""
    tree = _parse(source)
    optional = _optional_imports(tree, module.partition(".")[0])
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(bound) | ast.AsyncFunctionDef(bound) | ast.ClassDef(bound):
                pass
            case ast.Name(bound, ast.Store()) | ast.Constant(str(bound)):
                pass
            case ast.alias(imported, renamed) if node not in optional:
                bound = renamed or imported
            case _:
                continue
        if bound == name:
            return True
    return False


def _optional_imports(tree: ast.Module, package: str) -> set[ast.alias]:
    """Return the names that a module tries to import from another package, and may well not get."""
    tried = [line for node in ast.walk(tree) if isinstance(node, ast.Try) for line in node.body]
    return {
        name
        for line in tried
        if isinstance(line, ast.ImportFrom) and line.module and not line.level
        if line.module.partition(".")[0] != package
        for name in line.names
    }


def imports_used(source: bytes, line: int) -> list[str]:
    """Return the modules from which a line's names were imported."""
    origins: dict[str, str] = {}
    used = []
    for node in ast.walk(_parse(source)):
        match node:
            case ast.Import(names):
                origins |= {each.asname or each.name.partition(".")[0]: each.name for each in names}
            case ast.ImportFrom(str(module), names, 0):
                origins |= {each.asname or each.name: module for each in names}
            case ast.Name(name) if node.lineno == line:
                used.append(name)
    return [origins[name] for name in used if name in origins]


def _parse(source: bytes) -> ast.Module:
    """Return a module's tree, or an empty one if this Python cannot read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
