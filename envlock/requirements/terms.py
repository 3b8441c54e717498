"""Hold a lock to the Python, the hashes and the indexes that the team's files ask for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError
from envlock.model.findings import Finding, error
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, admits
from envlock.model.requirement import requirement_name
from envlock.model.secrets import without_credentials
from envlock.model.spec.python import parse_instant
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.model.wording import all_of
from envlock.requirements.stated import ALL_PACKAGES, Hashed, PythonRange, Stated

_PYTHONS = tuple(Dotted(f"3.{minor}") for minor in range(6, 20))
_HOURS_IN = {"w": 7 * 24, "d": 24, "h": 1}


def broken_term(stated: Stated, lock: Lock) -> Finding | None:
    """Return the first way in which the lock goes against what is stated, if there is one."""
    return next(_broken_terms(stated, lock), None)


def allowed_pythons(
    ranges: Sequence[PythonRange], asked: Dotted | None, lock: Lock | None
) -> tuple[Dotted, ...] | None:
    """Return the series, such as 3.12, that `solve` may choose from; None if no range limits them.

    A range may end within a series, as <=3.11 does. The image would most likely have a later release of it,
    so such a series counts only if the file asks for it, if it is locked and fits, or if there is no other.
    """
    if not ranges:
        return None
    in_part = [series for series in _PYTHONS if all(_allows_series(each, series) for each in ranges)]
    safe = {series for series in in_part if all(_allows(each, f"{series}.99") for each in ranges)}
    if not safe:
        return tuple(in_part)

    locked = lock.python if lock and not any(_wrong_pythons(ranges, lock)) else None
    return tuple(series for series in in_part if series in safe or series in (asked, locked))


def no_python(ranges: Iterable[PythonRange], asked: Dotted | None, otherwise: Stack) -> Finding:
    """Explain that no stack has an allowed Python. `otherwise` is the best stack with any Python."""
    demands = all_of([f"{each.origin} requires Python {each.specifier}" for each in ranges])
    if asked:
        message = f"{demands}, and python.version is {asked}"
        fix = "change or remove python.version"
    else:
        message = f"{demands}, and no such Python fits the rest of the file"
        fix = f"allow Python {otherwise.python} there, or another torch here"
    return error("python-unsupported", "python", message, fix)


def _wrong_python(wanted: PythonRange, python: Dotted, fix: str) -> Finding:
    message = f"{wanted.origin} requires Python {wanted.specifier}, and the image has {python}"
    return error("python-unsupported", "python", message, fix)


def latest_upload(stated: Stated) -> str | None:
    """Return the earliest of the stated cutoffs, as a day or a moment."""
    return min(map(_moment, stated.cutoffs), default=None)


def hashes_by_name(stated: Stated) -> dict[str, set[str]]:
    by_name: dict[str, set[str]] = {}
    for hashed in stated.hashes:
        by_name.setdefault(requirement_name(hashed.requirement), set()).update(hashed.sha256s)
    return by_name


def _wrong_pythons(ranges: Iterable[PythonRange], lock: Lock) -> Iterator[Finding]:
    for wanted in ranges:
        if lock.python and not _allows_series(wanted, lock.python):
            yield _wrong_python(wanted, lock.python, "run `envlock solve`")
        elif (release := _python_release(lock)) and not _allows(wanted, str(release)):
            fix = "run `envlock solve`; if that finds no other Python, allow this release"
            yield _wrong_python(wanted, release, fix)


def _broken_terms(stated: Stated, lock: Lock) -> Iterator[Finding]:
    yield from _wrong_pythons(stated.pythons, lock)

    for hashed in stated.hashes:
        for package in _locked_for(hashed, lock):
            if package.sha256 not in hashed.sha256s:
                yield _wrong_hash(package, hashed.origin)

    for package in lock.packages.values():
        in_url = re.search(r"#sha256=(\w+)", package.url or "")
        if in_url and in_url[1].lower() != package.sha256:
            yield _wrong_hash(package, "its URL")

    for index in stated.indexes:
        for name in index.packages:
            if index.is_teams_own and name in lock.packages and lock.packages[name].index == "pypi":
                message = f"{index.origin} takes {name} from another index, and the lock has it from PyPI"
                yield error("lock-stale", "python", message, "run `envlock solve`")

    for name, package in lock.packages.items():
        must_be_wheel = {name, ALL_PACKAGES} & set(stated.wheels_only) and name not in stated.from_source
        if must_be_wheel and not (package.is_wheel or package.url):
            message = f"only a wheel of {name} may be installed, and the lock has its source"
            yield error("lock-stale", "python", message, "run `envlock solve`")


def _wrong_hash(package: LockedPackage, origin: str) -> Finding:
    message = f"{package.file} has the hash {package.sha256}, which is not one that {origin} allows"
    fix = "check the index that serves it; if this file is right, add its hash there and run `envlock solve`"
    return error("hash-mismatch", "python", message, fix)


def _locked_for(hashed: Hashed, lock: Lock) -> list[LockedPackage]:
    """Return the locked package that a hashed requirement is about, if there is one."""
    if is_direct(hashed.requirement):
        location = without_credentials(parse_direct(hashed.requirement).location)
        return [package for package in lock.packages.values() if package.url == location]

    name = requirement_name(hashed.requirement)
    requirement, _, marker = hashed.requirement.partition(";")
    specifier = requirement.removeprefix(name).rpartition("]")[2].strip()
    package = lock.packages.get(name)
    # A file may list another version of the package, with its own hashes, for another platform or Python.
    if package is None or (marker and not admits(specifier, package.version)):
        return []
    return [package]


def _python_release(lock: Lock) -> Dotted | None:
    """Return the image's Python with its patch number, where the lock has that."""
    if lock.build.python:
        return lock.build.python.version
    own = lock.base_facts.python
    if own and len(own) > 2 and own.series == lock.python:
        return own
    return None


def _allows_series(wanted: PythonRange, series: Dotted) -> bool:
    named = re.findall(rf"(?<![0-9.]){re.escape(str(series))}\.[0-9]+", wanted.specifier)
    return any(_allows(wanted, release) for release in (f"{series}.0", f"{series}.99", *named))


def _allows(wanted: PythonRange, release: str) -> bool:
    for alternative in wanted.specifier.split("||"):
        # Installers read the ">=3.6.*" and ">= 3.6, " of old projects as ">=3.6".
        specifier = re.sub(r"([<>]=?[0-9.]*[0-9])\.?\*", r"\1", re.sub(r"\s", "", alternative))
        try:
            if admits(specifier, release):
                return True
        except ValueError:
            message = f"{wanted.origin} requires Python {wanted.specifier!r}, which is not a valid range"
            raise InputError(message, 'write it as ">=3.10"') from None
    return False


def _moment(cutoff: str) -> str:
    """Return a date as it is, and a span such as "7 days" or "P1W" as the moment that long ago."""
    span = re.fullmatch(r"(?:pt?)?([0-9]{1,4}) ?([wdh])[a-z]*", cutoff.lower())
    if not span:
        return parse_instant(cutoff)
    ago = timedelta(hours=int(span[1]) * _HOURS_IN[span[2]])
    return parse_instant((datetime.now(UTC) - ago).isoformat())
