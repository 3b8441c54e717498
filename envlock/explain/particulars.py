"""Rewording a cause with the names that the log and the lock give: the module, the package, its versions."""

import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

from envlock.explain.breakage import Breakage
from envlock.explain.causes import Cause
from envlock.explain.python_faults import (
    API_CHANGED,
    MODULE_MISSING,
    PROGRAM_MISSING,
    PROTOBUF_MISMATCH,
    TORCH_CHANGED,
    PythonFault,
    home_of,
    package_of_program,
)
from envlock.model.facts import Facts
from envlock.model.packages import canonical_name
from envlock.model.requirement import requirement_name

_MODULE_OF_CAUSE = {"numpy-too-new": "numpy", PROTOBUF_MISMATCH: "google.protobuf"}


class Earlier(NamedTuple):
    """The version that a package had at a rollback point."""

    version: str
    point: str


class LockedVersions(NamedTuple):
    """The lock's versions by package. `earlier` finds the last other version that a package had."""

    versions: Mapping[str, str]
    earlier: Callable[[str], Earlier | None]


def with_particulars(cause: Cause, fault: PythonFault | None, locked: LockedVersions, facts: Facts) -> Cause:
    """Return the cause with what is missing, and with the locked package that is to blame."""
    module = _MODULE_OF_CAUSE.get(cause.code)
    if fault and fault.code == cause.code:
        cause = _naming_what_is_missing(cause, fault.breakage, facts)
        module = fault.breakage.module

    package = _package_of(module, locked.versions, facts) if module else None
    if package is None:
        return cause

    message = f"{cause.message}; the lock has {package} {locked.versions[package]}"
    fix = cause.fix
    if earlier := locked.earlier(package):
        message += f", and had {earlier.version} at the point {earlier.point}"
        fix = f"if it ran then, `envlock repair --since {earlier.point} -- COMMAND` finds the limit; or {fix}"
    return cause._replace(message=message, fix=fix, subject=package)


def _naming_what_is_missing(cause: Cause, breakage: Breakage, facts: Facts) -> Cause:
    module = breakage.module or ""
    if cause.code == PROGRAM_MISSING:
        cause = cause._replace(message=f"the program {breakage.name} is not installed")
        if package := package_of_program(breakage.name, facts):
            return cause._replace(fix=f'add "{package}" to image.apt; `envlock repair -- COMMAND` does that')
    elif cause.code == MODULE_MISSING and (home := home_of(module, facts)):
        return cause._replace(
            message=f'no installed package provides {module}; "{home.requirement}" does',
            fix=f'run `envlock add "{home.requirement}"`; `envlock repair -- COMMAND` adds it too',
        )
    elif cause.code in (API_CHANGED, TORCH_CHANGED):
        return _naming_the_change(cause, breakage)
    return cause


def _naming_the_change(cause: Cause, breakage: Breakage) -> Cause:
    if breakage.kind == "numpy":
        return cause._replace(
            message="a package was made for another release of NumPy than the installed one"
        )

    module = breakage.module or ""
    top = module.partition(".")[0]
    missing = f"the module {module}"
    if breakage.name:
        missing = f"{module}.{breakage.name}"

    frames = breakage.traceback.frames if breakage.traceback else ()
    callers = [(frame.module or "").partition(".")[0] for frame in reversed(frames)]
    caller = next((name for name in callers if name != top), "") or "the code"
    if top in sys.stdlib_module_names:
        return cause._replace(
            message=f"{caller} needs {missing}, and this version of Python lacks it",
            look_first="`python --version`, against the Python that the code was written for",
            fix=f"set python.version to that one, or update {caller}",
        )
    return cause._replace(
        message=f"{caller} needs {missing}, and the installed release of {top} lacks it",
        look_first=f"the version of {top} in `pip list`, against the one that {caller} was written for",
        fix="run `envlock repair -- COMMAND`, which finds the newest release that has it",
    )


def _package_of(module: str, versions: Mapping[str, str], facts: Facts) -> str | None:
    """Return the locked package that holds a module, by the catalog or else by its name."""
    parts = module.split(".")
    names = [canonical_name("-".join(parts[:2])), canonical_name(parts[0])]
    if home := home_of(module, facts):
        names.insert(0, requirement_name(home.requirement))
    return next((name for name in names if name in versions), None)
