"""The Python API: a function for each command, which prints nothing and returns what `--json` prints.

Only the names listed here are public. Each is imported when first used, so that commands start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envlock.model.codec import encode as encode
    from envlock.model.errors import CannotTell as CannotTell
    from envlock.model.errors import EnvlockError as EnvlockError
    from envlock.model.errors import InputError as InputError
    from envlock.model.errors import Refusal as Refusal
    from envlock.model.errors import SurroundingsError as SurroundingsError
    from envlock.model.findings import Finding as Finding
    from envlock.solver.conflicts import NoSolution as NoSolution
    from envlock.system.settings import Settings as Settings
    from envlock.workflows.add import add as add
    from envlock.workflows.add import remove as remove
    from envlock.workflows.audit.run import audit as audit
    from envlock.workflows.build import build as build
    from envlock.workflows.build import prepare as prepare
    from envlock.workflows.bundle import bundle as bundle
    from envlock.workflows.can import can as can
    from envlock.workflows.can import matrix as matrix
    from envlock.workflows.check import check as check
    from envlock.workflows.check_lock import check_lock as check_lock
    from envlock.workflows.clean import clean as clean
    from envlock.workflows.diff import diff as diff
    from envlock.workflows.drift import drift as drift
    from envlock.workflows.explain import explain as explain
    from envlock.workflows.history import history as history
    from envlock.workflows.init import init as init
    from envlock.workflows.inspect import inspect as inspect
    from envlock.workflows.outdated import outdated as outdated
    from envlock.workflows.pipeline import init_ci as init_ci
    from envlock.workflows.plan import plan as plan
    from envlock.workflows.promote import promote as promote
    from envlock.workflows.record import record as record
    from envlock.workflows.render import render as render
    from envlock.workflows.repair.run import repair as repair
    from envlock.workflows.report.page import report as report
    from envlock.workflows.rollback import rollback as rollback
    from envlock.workflows.run.start import run as run
    from envlock.workflows.sbom import sbom as sbom
    from envlock.workflows.snapshot import snapshot as snapshot
    from envlock.workflows.solve import solve as solve
    from envlock.workflows.sync import sync as sync
    from envlock.workflows.validate.run import job_specs as job_specs
    from envlock.workflows.validate.run import validate as validate
    from envlock.workflows.why import why as why
else:
    _HOMES = {
        "workflows.add": "add remove",
        "workflows.run.start": "run",
        "workflows.why": "why",
        "workflows.build": "build prepare",
        "workflows.audit.run": "audit",
        "workflows.bundle": "bundle",
        "workflows.can": "can matrix",
        "workflows.check": "check",
        "workflows.check_lock": "check_lock",
        "workflows.clean": "clean",
        "workflows.diff": "diff",
        "workflows.drift": "drift",
        "workflows.explain": "explain",
        "workflows.init": "init",
        "workflows.inspect": "inspect",
        "workflows.pipeline": "init_ci",
        "workflows.plan": "plan",
        "workflows.history": "history",
        "workflows.promote": "promote",
        "workflows.record": "record",
        "workflows.render": "render",
        "workflows.repair.run": "repair",
        "workflows.report.page": "report",
        "workflows.rollback": "rollback",
        "workflows.sbom": "sbom",
        "workflows.snapshot": "snapshot",
        "workflows.solve": "solve",
        "workflows.sync": "sync",
        "workflows.outdated": "outdated",
        "workflows.validate.run": "job_specs validate",
        "model.codec": "encode",
        "model.errors": "CannotTell EnvlockError InputError Refusal SurroundingsError",
        "model.findings": "Finding",
        "solver.conflicts": "NoSolution",
        "system.settings": "Settings",
    }
    __all__ = sorted(name for names in _HOMES.values() for name in names.split())

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"envlock.{module}"), name)
        raise AttributeError(f"module 'envlock.api' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
