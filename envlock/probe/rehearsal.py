"""validate's imports and smoke commands, one after another until one fails. This is what `repair` tries."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import traceback
from functools import partial
from importlib import import_module
from typing import Callable, Iterator

from .code import statement
from .packages import modules_to_import
from .plan import NEEDS_THE_DRIVER, STAGE_MARKER, ProbePlan


def rehearse(plan: ProbePlan) -> int:
    """Return the exit code. Each check first prints a line, so the output tells how far it got."""
    for label, check in _imports(plan):
        print(f"\n{STAGE_MARKER}{label}", file=sys.stderr, flush=True)
        try:
            check()
        except (Exception, SystemExit):
            said = traceback.format_exc()
            if plan.device == "none" and re.search(NEEDS_THE_DRIVER, said):
                continue
            print(said, file=sys.stderr)
            return 1

    for _, command in plan.commands if plan.device != "none" else ():
        print(f"\n{STAGE_MARKER}{' '.join(command.split())}", file=sys.stderr, flush=True)
        if code := subprocess.call(["/bin/sh", "-c", command], timeout=plan.command_timeout):
            return code if code > 0 else 128 - code
    return 0


def _imports(plan: ProbePlan) -> Iterator[tuple[str, Callable[[], object]]]:
    for module, names in plan.code.items():
        for line in (statement(module, name) for name in names):
            yield line, partial(exec, line, {})
    if plan.torch:
        yield "import torch", partial(import_module, "torch")
    for package in plan.imports:
        yield f"import {package}", partial(_import_package, package, plan)


def _import_package(name: str, plan: ProbePlan) -> None:
    modules, any_will_do = modules_to_import(name, plan)
    for module in modules:
        try:
            import_module(module)
        except Exception:
            if not any_will_do or module == modules[-1]:
                raise
        else:
            if any_will_do:
                return


def main(plan: ProbePlan) -> None:
    code = rehearse(plan)
    sys.stdout.flush()
    sys.stderr.flush()
    # A thread that some import has started must not keep the trial waiting.
    os._exit(code)
