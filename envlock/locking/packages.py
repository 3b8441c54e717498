"""The Python packages of a solve: resolved, hashed and audited."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.catalog.update.torch_wheels import read_torch_build
from envlock.locking.options import SolveOptions
from envlock.model.errors import InputError, Refusal
from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, PackageFacts, release_of
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.packages.alternatives import with_tried_fix
from envlock.packages.attempt import Attempt
from envlock.packages.audit.listing import wheel_rows
from envlock.packages.audit.run import in_parallel
from envlock.packages.cache import remembered
from envlock.packages.choice import Chooser
from envlock.packages.family import FAMILY, family_files
from envlock.packages.index.client import Indexes
from envlock.packages.index.settings import PYPI
from envlock.packages.job import Job
from envlock.packages.outcomes import Fitting, Misfit, NoResolution
from envlock.packages.releases import by_release, read_package
from envlock.packages.source_only import stale_for_want_of_wheels
from envlock.packages.targets import target_of
from envlock.rules.packages.check import describe_package
from envlock.system.settings import Settings


class PackageChoice(NamedTuple):
    """`passed_over` says, a line for each cause, why the stacks before this one were not taken."""

    stack: Stack
    packages: Mapping[str, LockedPackage]
    findings: tuple[Finding, ...]
    passed_over: tuple[str, ...]


class Newest(NamedTuple):
    """`fitting` is the newest that resolves and passes the audit with the locked torch and Python."""

    newest: str
    fitting: str
    held_by: str | None = None


def choose_packages(
    spec: Spec, candidates: Iterable[Stack], facts: Facts, previous: Lock | None, options: SolveOptions
) -> PackageChoice:
    """The first candidate for which the packages resolve and pass the audit, or `Refusal`."""
    freed = options.upgrade
    locked = previous.packages if previous and "all" not in freed else {}
    dropped = {*freed, *(FAMILY if "torch" in freed else ())}
    kept = {name: package for name, package in locked.items() if name not in dropped}
    job = Job(spec, facts, Indexes(options.settings), kept, freed, options.resolver, options.progress)
    stacks = iter(candidates)
    first = next(stacks)
    chooser = Chooser(job)
    outcome = chooser.first_fitting(chain([first], stacks))
    if outcome is None:
        raise with_tried_fix(chooser, first) if chooser.failures.refusal else Refusal(chooser.no_wheel())
    if stale := tuple(stale_for_want_of_wheels(job, outcome)):
        raise Refusal(*stale)
    packages = {name: wheel.locked for name, wheel in outcome.files.items()}
    return PackageChoice(
        _with_torch_read(outcome, job), packages, outcome.findings, chooser.failures.reasons()
    )


def _with_torch_read(outcome: Fitting, job: Job) -> Stack:
    """The wheel tells what the catalog does not know of it."""
    torch = outcome.stack.torch
    if torch is None or (torch.sass is not None and torch.ptx is not None):
        return outcome.stack
    file = outcome.files["torch"].file
    job.progress(f"reading the arch list of {file.name}")
    try:
        read = remembered(TorchBuild, str(file.sha256), lambda: read_torch_build(file.url, job.indexes.http))
    except InputError:
        return outcome.stack
    if read.sass is not None:
        torch = torch._replace(sass=read.sass, ptx=read.ptx, evidence=read.evidence)
    return outcome.stack._replace(torch=torch._replace(glibc=torch.glibc or read.glibc))


def read_packages(
    requirements: Iterable[str], stack: Stack, facts: Catalog, settings: Settings
) -> tuple[Stack, Catalog, list[Finding]]:
    """The stack as the index shows it, the facts with its listing of wheels, and what it lacks."""
    indexes = Indexes(settings)
    absent: dict[str, tuple[Finding, ...]] = {}

    def read(requirement: str) -> PackageFacts:
        try:
            return read_package(requirement, stack, indexes, facts)
        except Refusal as refusal:
            absent[requirement] = refusal.findings
            return describe_package(requirement, facts)

    found = in_parallel(read, list(requirements))
    rows = []
    for name, version in ((each.name, each.version or "") for each in found.values()):
        if name not in FAMILY and "+" not in version:
            rows += wheel_rows(name, by_release(indexes.files(name, indexes.home_of(name)), version))
    lacking = [finding for requirement in found for finding in absent.get(requirement, ())]
    return stack._replace(packages=tuple(found.values())), facts.with_wheels(rows), lacking


def newest_versions(spec: Spec, lock: Lock, settings: Settings, facts: Facts) -> dict[str, Newest]:
    """For each locked package but torch: the newest release there is, and the newest that could be locked."""
    stack, indexes = lock.stack(spec), Indexes(settings, lock.suffix)
    torch = lock.packages.get("torch")
    job = Job(spec, facts, indexes, upgrade=frozenset(FAMILY))
    outcome = Attempt(job, stack, torch.index if torch else PYPI).run()
    if isinstance(outcome, Misfit | NoResolution):
        raise outcome.refusal
    assert isinstance(outcome, Fitting), "torch was not free to move"

    def look(name: str) -> Newest:
        locked, wheel = lock.packages[name], outcome.files.get(name)
        fitting = wheel.locked.version if wheel else locked.version
        files = indexes.files(name, locked.index)
        if name in FAMILY and stack.torch:
            files = family_files(name, stack.torch, locked.index, target_of(stack, facts), indexes)
        newest = max(next(iter(by_release(files)), fitting), fitting, key=release_of)
        if release_of(newest) == release_of(fitting):
            return Newest(fitting, fitting)
        asked = job.requested.get(name, name)
        holders = [f'"{asked}"'] if asked != name else []
        holders += wheel.locked.via if wheel else ()
        return Newest(newest, fitting, outcome.held_back.get(name) or ", ".join(holders) or "torch or Python")

    return in_parallel(look, [name for name in lock.packages if name != "torch"])
