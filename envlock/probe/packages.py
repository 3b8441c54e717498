"""Whether the installed packages can be used: what they require, what they link, and whether they import."""

from __future__ import annotations

import ctypes
import re
from importlib import import_module
from importlib.util import find_spec
from typing import Sequence

from .installed import distributions, head_of
from .plan import ProbePlan
from .top_level import TopLevel, top_level
from .workers import Data, Failed, ProbeStep, Results, run_lanes


def requirements() -> Data:
    return {
        "requires": {
            dist.name: re.findall(r"(?mi)^Requires-Dist: *(.+?)\s*$", head_of(dist.info / "METADATA"))
            for dist in distributions()
        }
    }


def libraries(sonames: Sequence[str]) -> Data:
    """Return why each of the system's libraries that does not load fails to."""
    failures = {}
    for soname in sonames:
        try:
            ctypes.CDLL(soname)
        except OSError as problem:
            failures[soname] = str(problem)
    return {"failures": failures}


def import_package(name: str, plan: ProbePlan) -> Data:
    """Import the modules that the plan gives for a package, or else its top level, and return their names."""
    modules, any_will_do = modules_to_import(name, plan)
    if len(modules) == 1:
        import_module(modules[0])
        return {"modules": modules}

    problems = []
    for module in modules:
        problem = _import_apart(module, plan.timeout)
        if problem:
            problems.append(f"import {module}: {problem}")
        elif any_will_do:
            return {"modules": [module]}

    if problems:
        raise Failed("; ".join(problems)[:2000])
    return {"modules": modules}


def modules_to_import(name: str, plan: ProbePlan) -> TopLevel:
    chosen = plan.imports[name]
    if chosen is not None:
        return TopLevel(list(chosen))

    dist = next((dist for dist in distributions() if dist.name == name), None)
    if dist is None:
        raise Failed("it is not installed")
    found = top_level(dist, is_the_teams=name in plan.teams_own)

    # A package with no code of its own may get the module of its name from one that it requires.
    namesake = name.replace("-", "_")
    spec = None if found.modules else find_spec(namesake)
    if spec and spec.origin:
        return TopLevel([namesake])
    return found


def _import_apart(module: str, timeout: float) -> str | None:
    """Import a module in a process of its own, and return what went wrong.

    An import leaves modules behind even when it fails, and those can make the next one succeed.
    """

    def attempt(_: Results) -> Data:
        import_module(module)
        return {}

    result = run_lanes([[ProbeStep(module, attempt, timeout)]])[module]
    print(result.get("output", ""), end="")
    return result.get("error")
