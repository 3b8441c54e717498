"""Whether the installed packages can be used: what they require, what they link, and whether they import."""

from __future__ import annotations

import ctypes
import re
from importlib import import_module
from typing import Sequence

from .installed import Distribution, distributions, head_of
from .workers import Data, Failed

_NOT_ITS_OWN = re.compile(r"_.*|tests?|testing|docs?|examples?|scripts?|benchmarks?|setup|conftest|tools|bin")
_MOST_GUESSES = 3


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


def import_package(name: str, modules: Sequence[str] | None) -> Data:
    """Import the given modules, or else the package's own. Of several guesses at that, one must import."""
    if modules is not None:
        for module in modules:
            import_module(module)
        return {"modules": list(modules)}

    found = next((dist for dist in distributions() if dist.name == name), None)
    guesses = modules_of(found) if found else []
    problems = []
    for module in guesses:
        try:
            import_module(module)
            return {"modules": [module]}
        except Exception as problem:
            problems.append(f"import {module}: {type(problem).__name__}: {problem}")

    if problems:
        raise Failed(problems[0][:2000])
    return {"modules": []}


def modules_of(dist: Distribution) -> list[str]:
    """Return, from its own files, the module that is named like the package, or else the outermost ones."""
    found = set()
    for path, _, _ in dist.files():
        match = re.fullmatch(r"((?:\w+/)*\w+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)", path)
        if match and not any(map(_NOT_ITS_OWN.fullmatch, match[1].split("/"))):
            is_library = path.endswith(".so") and match[1].rpartition("/")[2].startswith("lib")
            found |= set() if is_library else {match[1].replace("/", ".")}

    bare = re.sub(r"^(?:python|py)-|-(?:python|py|gpu|headless|cu(?:da)?\d+x?)\b", "", dist.name)
    for name in (dist.name, bare):
        for module in sorted(found, key=len):
            if re.sub(r"[._]", "-", module.lower()) == name:
                return [module]
    depth = min((module.count(".") for module in found), default=0)
    return sorted(module for module in found if module.count(".") == depth)[:_MOST_GUESSES]
