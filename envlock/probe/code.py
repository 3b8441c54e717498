"""The import lines of the team's code. Only other people's packages are imported."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Mapping, Sequence

from .installed import distributions
from .plan import ProbePlan
from .workers import Data

_KEPT_ERROR = 600


def sort_modules(plan: ProbePlan) -> Data:
    """Return the modules that other people's packages provide, and those that nothing does."""
    of_packages = set()
    of_the_team = set()
    for dist in distributions():
        names = {path.partition("/")[0].partition(".")[0] for path, _, _ in dist.files()}
        if dist.name in plan.teams_own:
            of_the_team |= names
        else:
            of_packages |= names

    provided = []
    absent = []
    for module in plan.code:
        outermost = module.partition(".")[0]
        if not _exists(module):
            absent.append(module)
        elif outermost in of_packages and outermost not in of_the_team:
            provided.append(module)
    return {"provided": provided, "absent": absent}


def _exists(module: str) -> bool:
    """Say whether a module's package is there, and import nothing. `google` alone is only a namespace."""
    outermost, *inner = module.split(".")
    specs = (finder.find_spec(outermost, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    for part in inner:
        if spec is None or spec.origin or not spec.submodule_search_locations:
            break
        folders = [str(Path(folder)) for folder in spec.submodule_search_locations]
        spec = PathFinder.find_spec(part, folders)
    return spec is not None


def statement(module: str, name: str) -> str:
    """Return the line that imports a name from a module, or with no name the module itself."""
    if name:
        return f"from {module} import {name}"
    return f"import {module}"


def try_lines(lines: Mapping[str, Sequence[str]], provided: Sequence[str]) -> Data:
    """Run the import lines of one package, and return the error of each that fails."""
    errors = {}
    for module, names in lines.items():
        if module not in provided:
            continue
        # A module that does not import fails all of its lines alike, and may be slow to say so.
        of_module = _error_of(statement(module, ""))
        for name in names:
            if problem := of_module or _error_of(statement(module, name)):
                errors[statement(module, name)] = problem
    return {"errors": errors}


def _error_of(line: str) -> str | None:
    try:
        exec(line, {})
    except (Exception, SystemExit) as problem:
        # Libraries that import lazily wrap the real error in one of their own.
        cause: BaseException = problem
        while cause.__cause__:
            cause = cause.__cause__
        return f"{type(cause).__name__}: {cause}"[:_KEPT_ERROR]
    return None
