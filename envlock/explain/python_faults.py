"""The exception that ended a Python program, where its cause lies in what is installed.

These are told by their kind, so a package that breaks tomorrow needs no row in the catalog.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from envlock.explain.breakage import Breakage, breakage_in
from envlock.explain.text import Passage
from envlock.model.facts import Facts
from envlock.model.tables.image import ModuleHome, SystemProgram

API_CHANGED = "package-api-changed"
TORCH_CHANGED = "package-torch-mismatch"
MODULE_MISSING = "package-not-installed"
PROGRAM_MISSING = "system-program-missing"
PROTOBUF_MISMATCH = "protobuf-mismatch"

_LONGEST_LINE = 1000
# A launcher's prefix leaves spaces behind, and the reader of tracebacks takes an indented line for code.
_SHIFTED = re.compile(r" +(?:[\w.]*(?:Error|Exception): |Traceback \(|The above exception|During handling)")
_PROGRAM_ABSENT = re.compile(r"([\w+-]+) (?:was not found|is not installed|not found)")
_PATH_OF_MODULE = re.compile(r"from '[\w.]+' \((.+\.py)\)")
_INSTALLED = re.compile(r"(?:site|dist)-packages|[/\\]lib[/\\]python3", re.IGNORECASE)


class PythonFault(NamedTuple):
    """`code` names a row of the catalog's causes. `line` and `text` are where the log shows it."""

    code: str
    breakage: Breakage
    line: int
    text: str


def python_fault(passage: Passage, own_modules: Collection[str], facts: Facts) -> PythonFault | None:
    """Return the fault that the last exception shows, or None if no package is to blame for it."""
    lines = [line[:_LONGEST_LINE].rstrip() for line in passage.text.split("\n")]
    lines = [line.lstrip() if _SHIFTED.match(line) else line for line in lines]
    breakage = _with_known_program(breakage_in("\n".join(lines)), facts)
    code = _code_of(breakage, own_modules, facts)
    if code is None:
        return None

    words = breakage.name or breakage.module or ""
    if breakage.traceback:
        words = f"{breakage.traceback.type}: {breakage.traceback.message}".strip()
    start = max(passage.text.rfind(words), 0)
    return PythonFault(code, breakage, passage.line_at(start), passage.quote(start, start + len(words[:80])))


def home_of(module: str, facts: Facts) -> ModuleHome | None:
    """Return the catalog's row for a module, or for the package that it is part of."""
    return next((row for row in facts.table(ModuleHome) if f"{module}.".startswith(f"{row.module}.")), None)


def package_of_program(program: str | None, facts: Facts) -> str | None:
    """Return the apt package that holds a program, if the catalog has it."""
    return next((row.package for row in facts.table(SystemProgram) if row.program == program), None)


def _with_known_program(breakage: Breakage, facts: Facts) -> Breakage:
    """Take a missing file or thing for a program, if the catalog has a program of that name."""
    name = None
    if breakage.kind == "missing-file":
        name = breakage.name
    elif breakage.kind == "other" and breakage.traceback:
        found = _PROGRAM_ABSENT.match(breakage.traceback.message)
        name = found[1] if found else None

    if package_of_program(name, facts):
        return breakage._replace(kind="missing-program", name=name)
    return breakage


def _code_of(breakage: Breakage, own_modules: Collection[str], facts: Facts) -> str | None:
    if breakage.kind == "protobuf":
        return PROTOBUF_MISMATCH
    if breakage.kind == "numpy":
        return API_CHANGED
    if breakage.kind == "missing-program":
        # A shell says "not found" of a typing error too, and the team's own scripts are named by a path.
        was_started = breakage.traceback is not None and "/" not in (breakage.name or "")
        return PROGRAM_MISSING if was_started or package_of_program(breakage.name, facts) else None

    module = breakage.module
    top = (module or "").partition(".")[0]
    if module is None or _is_the_teams(breakage, top, own_modules):
        return None

    changed = TORCH_CHANGED if top in ("torch", "triton") else API_CHANGED
    if breakage.kind == "missing-name":
        return changed

    home = home_of(module, facts)
    if home and home.module == module:
        return MODULE_MISSING
    # Python names a submodule only after it has found the package.
    return changed if "." in module else None


def _is_the_teams(breakage: Breakage, top: str, own_modules: Collection[str]) -> bool:
    """Say whether a top-level module is the team's own code, or is hidden by a file of theirs."""
    if top in own_modules or top == "__main__":
        return True
    traceback = breakage.traceback
    if traceback is None:
        return False
    if traceback.message.endswith("is not a package"):
        return True

    paths = _PATH_OF_MODULE.findall(traceback.message)
    paths += [frame.file for frame in traceback.frames if re.search(rf"(?:^|/){top}(?:/|\.py$)", frame.file)]
    return bool(paths) and not any(_INSTALLED.search(path) for path in paths)
