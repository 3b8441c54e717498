"""What a failure suggests: which packages to suspect, and how far back to look."""

import re
from datetime import date, timedelta
from functools import partial

from envlock.repair.attempts import Attempt
from envlock.repair.lab import Lab
from envlock.repair.releases import Age, public, release_at
from envlock.system.parallel import in_parallel

# No other release of a package mends these.
OWN_KINDS = ("network", "missing-file", "no-gpu", "out-of-memory", "usage")
# These come from what is installed, so a second run would end in the same way.
_STEADY_KINDS = ("missing-name", "missing-module", "missing-library", "missing-program", "numpy", "protobuf")
_CHANGED_CALL = re.compile(r"TypeError: .*(?:unexpected keyword|positional) argument|ImportError: ")
# A changed library can raise these in its caller's own line, with no frame of its own.
_OF_A_CHANGED_API = ("TypeError", "AttributeError", "RuntimeError", "ImportError", "ModuleNotFoundError")
# Days before the lock's newest release, and the minor releases that stand for them where there are no dates.
_LOOKING_BACK = ((180, 1), (2 * 365, 4), (4 * 365, 16))


def packages_in_traceback(attempt: Attempt) -> list[str]:
    """Return the locked packages that the traceback passes through, the innermost first."""
    outcome = attempt.outcome
    traceback = outcome.breakage.traceback
    if traceback is None:
        return []
    owners = (outcome.owner_of(frame.module) for frame in reversed(traceback.frames))
    return [name for name in dict.fromkeys(owners) if name and name in attempt.packages.versions]


def named_package(attempt: Attempt) -> str | None:
    """Return the locked package whose module the error is about."""
    owner = attempt.outcome.owner_of(attempt.outcome.breakage.module)
    if owner in attempt.packages.versions:
        return owner
    return None


def suspects(attempt: Attempt) -> list[str]:
    """Return the locked packages that a failure points at, the likeliest first."""
    outcome = attempt.outcome
    words = re.findall(r"[a-z_]\w+", outcome.error.lower())
    mentioned = [outcome.modules[word] for word in words if word in outcome.modules]
    names = [named_package(attempt), *packages_in_traceback(attempt)[:1], *mentioned]
    return [name for name in dict.fromkeys(names) if name and name in attempt.packages.versions]


def former_holder(attempt: Attempt, lab: Lab) -> str | None:
    """Return the locked package whose earlier releases held a module that no package has now."""
    module = attempt.outcome.breakage.module
    if attempt.outcome.breakage.kind != "missing-module" or not module or attempt.outcome.owner_of(module):
        return None

    def held_it(age: Age, name: str) -> bool:
        version = release_at(age, attempt.packages.versions[name], lab.releases(name))
        return version is not None and lab.provides(name, version, module, None)

    ages = ages_to_try(attempt, lab)
    for age in (ages[0], ages[-2]):
        found = in_parallel(partial(held_it, age), list(attempt.packages.versions))
        if any(found.values()):
            return next(name for name in found if found[name])
    return None


def packages_in_failing_line(attempt: Attempt, lab: Lab) -> list[str]:
    """Return the packages that the failing line of another package uses. They may have no frame."""
    outcome = attempt.outcome
    traceback = outcome.breakage.traceback
    if not (traceback and traceback.frames and traceback.type in _OF_A_CHANGED_API):
        return []

    versions = attempt.packages.versions
    frame = traceback.frames[-1]
    caller = outcome.owner_of(frame.module)
    if not (frame.module and caller and caller in versions):
        return []
    modules = lab.modules_used(caller, public(versions[caller]), frame.module, frame.line)
    owners = dict.fromkeys(map(outcome.owner_of, modules))
    return [name for name in owners if name and name in versions and name != caller]


def is_surely_own(attempt: Attempt) -> bool:
    """Say whether the command fails for a reason that no release of any package mends."""
    kind = attempt.outcome.breakage.kind
    in_a_package = bool(packages_in_traceback(attempt))
    if kind == "syntax":
        return not in_a_package
    if kind == "missing-file":
        # A package may have stopped shipping one of its files.
        return "site-packages/" not in attempt.outcome.error
    return kind in OWN_KINDS


def may_be_chance(attempt: Attempt) -> bool:
    """Say whether a second run on the same packages might pass."""
    outcome = attempt.outcome
    if outcome.breakage.kind in _STEADY_KINDS or _CHANGED_CALL.match(outcome.error):
        return False
    return not is_surely_own(attempt)


def is_likely_own(attempt: Attempt) -> bool:
    """Say whether the failure has nothing of a package about it, so that only a short search is due."""
    breakage = attempt.outcome.breakage
    if breakage.kind in ("missing-program", "missing-module"):
        return named_package(attempt) is None and not packages_in_traceback(attempt)
    if breakage.traceback is None or breakage.kind != "other" or packages_in_traceback(attempt):
        return False
    return breakage.traceback.type not in _OF_A_CHANGED_API


def ages_to_try(attempt: Attempt, lab: Lab) -> list[Age]:
    """Return the times at which the command may have passed, the likeliest first.

    Code ran with the packages of the day on which it was released or committed.
    """
    days = {name: _day_of(name, attempt, lab) for name in attempt.packages.versions}
    newest = max(filter(None, days.values()), default=None)
    if newest is None:
        return [Age(None, series) for _, series in _LOOKING_BACK]

    def before(number: int) -> str:
        return (date.fromisoformat(newest) - timedelta(days=number)).isoformat()

    callers = [name for name in packages_in_traceback(attempt) if name != named_package(attempt)]
    written = [*(days[name] for name in callers), lab.code_day]
    hints = [Age(day, 1) for day in dict.fromkeys(written) if day and day < before(30)]
    return [*hints[:2], *(Age(before(number), series) for number, series in _LOOKING_BACK)]


def _day_of(name: str, attempt: Attempt, lab: Lab) -> str | None:
    version = public(attempt.packages.versions[name])
    return next((each.day for each in lab.releases(name) if each.version == version), None)
