"""The Python packages of a solve: resolved, hashed and audited."""

# Some imports are deferred, so that a solve starts its resolver sooner.
# ruff: noqa: PLC0415

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from envlock.locking.completion.wheels import wheels_to_add
from envlock.locking.stacks import StackSearch
from envlock.model.codec import EMPTY
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, gap, note, warning
from envlock.model.packages import LockedPackage, admits
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.wording import listed
from envlock.packages.alternatives import with_tried_fix
from envlock.packages.cache import recall_or_learn
from envlock.packages.choice import Chooser
from envlock.packages.job import PackageJob
from envlock.packages.outcomes import Fitting
from envlock.packages.resolvers.files import Chosen
from envlock.packages.targets import target_of
from envlock.packages.unbuilt import Unbuilt, pythons_with_wheels, unbuilt_among


class PackageChoice(NamedTuple):
    """`passed_over` says, a line for each cause, why the stacks before this one were not taken.

    `added` are the wheels that nothing requires, each with the packages that need it all the same.
    `lacking` are those that are needed, and were not added.
    """

    stack: Stack
    files: Mapping[str, Chosen]
    findings: tuple[Finding, ...]
    passed_over: tuple[str, ...]
    added: Mapping[str, tuple[str, ...]] = EMPTY
    lacking: tuple[str, ...] = ()

    @property
    def packages(self) -> dict[str, LockedPackage]:
        return {name: file.locked for name, file in self.files.items()}


class _Failed(NamedTuple):
    """`stack` is the best that was tried."""

    chooser: Chooser
    stack: Stack

    @property
    def refusal(self) -> Refusal:
        if self.chooser.failures.refusal:
            return with_tried_fix(self.chooser, self.stack)
        return Refusal(self.chooser.no_wheel())


def choose_packages(search: StackSearch, job: PackageJob) -> PackageChoice:
    """Return the best stack for which the packages resolve and pass the audit, or raise `Refusal`."""
    choice = _first_fitting(search.all(), job)
    unbuilt = [] if isinstance(choice, _Failed) else unbuilt_among(choice.packages, choice.stack, job)

    # Python follows the packages, unless the file names it.
    if isinstance(choice, _Failed):
        may_help = choice.chooser.failures.only_hope is not None
    else:
        is_the_bases = choice.stack.base and choice.stack.base.python == choice.stack.python
        may_help = not is_the_bases and any(
            each.for_others and not _was_locked(each, job) for each in unbuilt
        )
    if (
        may_help
        and not search.spec.python.version
        and (other := _on_another_python(choice.stack, search, job))
    ):
        return other

    if isinstance(choice, _Failed):
        raise choice.refusal
    return _with_wheels_instead(choice, unbuilt, job) if unbuilt else choice


def _first_fitting(candidates: Iterable[Stack], job: PackageJob) -> PackageChoice | _Failed:
    stacks = iter(candidates)
    first = next(stacks)
    chooser = Chooser(job)
    fitting = chooser.first_fitting(chain([first], stacks))
    if fitting is None:
        return _Failed(chooser, first)
    stack = _with_torch_read(fitting, job)
    return PackageChoice(
        stack=stack, files=fitting.files, findings=fitting.findings, passed_over=chooser.failures.reasons()
    )


def _was_locked(unbuilt: Unbuilt, job: PackageJob) -> bool:
    return unbuilt.name in job.kept and not job.kept[unbuilt.name].is_wheel


def _on_another_python(tried: Stack, search: StackSearch, job: PackageJob) -> PackageChoice | None:
    for python in pythons_with_wheels(tried, job):
        narrowed = search.holding(search.fixed._replace(python=python))
        if next(narrowed.possible(), None) and isinstance(
            choice := _first_fitting(narrowed.all(), job), PackageChoice
        ):
            message = f"took Python {python}, because some packages have no wheel for {tried.python}"
            told = note("python-follows-packages", "python", message, "set python.version to choose another")
            return choice._replace(findings=(*choice.findings, told))
    return None


def _with_wheels_instead(choice: PackageChoice, unbuilt: list[Unbuilt], job: PackageJob) -> PackageChoice:
    """Take another release of each package that has no wheel here, where one with a wheel is allowed."""
    target = target_of(choice.stack, job.facts)
    told = []
    for each in unbuilt:
        lack = f"{each.name} {each.version} has no wheel for {target}"
        wanted = job.wanted._replace(
            constraints=(*job.wanted.constraints, f"{each.name}>={each.oldest_with_wheel}"),
            wheels_only=(*job.wanted.wheels_only, each.name),
        )
        may_move = each.oldest_with_wheel and not _was_locked(each, job)
        other = (
            _first_fitting([choice.stack._replace(packages=())], job._replace(wanted=wanted))
            if may_move
            else None
        )
        if isinstance(other, PackageChoice) and each.name in other.files:
            choice = other._replace(passed_over=choice.passed_over)
            job = job._replace(wanted=wanted)
            message = f"took {each.name} {choice.files[each.name].locked.version}, because {lack}"
            told.append(note("package-repaired", "python", message))
        elif each.for_others:
            message = f"{lack}, though it has others; it will be compiled, which may well fail"
            fix = f'use another python.version, or put "{each.name}" in build.extensions if it does compile'
            # If it took a later release to serve this Python, this one is unlikely to compile for it.
            kind = gap if each.oldest_with_wheel else warning
            told.append(kind("source-build-doubtful", "python", message, fix))
    return choice._replace(findings=(*choice.findings, *told))


def with_needed_wheels(choice: PackageChoice, job: PackageJob) -> PackageChoice:
    """Add the wheels that the chosen packages need at run time, and move as little else as may be."""
    needed = wheels_to_add(job.spec, choice.stack, job.wanted.in_image(choice.packages), job.facts)
    unmet = [text for text in needed if not _is_met(text, choice.packages)]
    if not unmet:
        return choice

    lacking = tuple(map(requirement_name, unmet))
    users = listed(sorted({user for text in unmet for user in needed[text]}))
    lack = f"the image lacks {listed(unmet)}, which {users} needs"
    if job.spec.image.system == "manual":
        missing = gap("system-missing", "python", lack, "add that to python.packages")
        return choice._replace(findings=(*choice.findings, missing), lacking=lacking)

    pins = [f"{name}==={pin.version}" for name, pin in choice.packages.items() if name in job.requested]
    wanted = job.wanted._replace(
        requirements=(*job.wanted.requirements, *needed), constraints=(*job.wanted.constraints, *pins)
    )
    kept = {
        **job.kept,
        **{name: pin for name, pin in choice.packages.items() if name not in map(requirement_name, unmet)},
    }
    fuller = _first_fitting([choice.stack._replace(packages=())], job._replace(wanted=wanted, kept=kept))
    if isinstance(fuller, _Failed):
        cause = fuller.chooser.failures.reasons()[:1]
        missing = gap("system-missing", "python", f"{lack}, and cannot have it: {''.join(cause)}")
        return choice._replace(findings=(*choice.findings, missing), lacking=lacking)

    added = {requirement_name(text): needed[text] for text in unmet}
    told = note("system-added", "python", f"the image gets {listed(list(added))} for {users}")
    return fuller._replace(findings=(*choice.findings, told), passed_over=choice.passed_over, added=added)


def _is_met(requirement: str, packages: Mapping[str, LockedPackage]) -> bool:
    name = requirement_name(requirement)
    return name in packages and admits(requirement.removeprefix(name), packages[name].version)


def _with_torch_read(outcome: Fitting, job: PackageJob) -> Stack:
    """Return the stack with the facts of its torch wheel.

    The wheel tells what the catalog does not know of it.
    """
    torch = outcome.stack.torch
    if torch is None or (torch.sass is not None and torch.ptx is not None):
        return outcome.stack
    from envlock.catalog.update.torch_wheels import read_torch_build

    file = outcome.files["torch"].file
    job.progress(f"reading the arch list of {file.name}")
    try:
        read = recall_or_learn(
            TorchBuild, str(file.sha256), lambda: read_torch_build(file.url, job.indexes.http)
        )
    except InputError:
        return outcome.stack

    if read.sass is not None:
        torch = torch._replace(sass=read.sass, ptx=read.ptx, evidence=read.evidence)
    return outcome.stack._replace(torch=torch._replace(glibc=torch.glibc or read.glibc))
