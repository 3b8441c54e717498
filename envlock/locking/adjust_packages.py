"""Improve a first choice of packages: another Python, wheels for sdists, and wheels needed at run time."""

from collections.abc import Mapping

from envlock.locking.avoidable_sdists import AvoidableSdist, avoidable_sdists, pythons_with_wheels
from envlock.locking.choose_stack import NoFit, PackageChoice, choose_stack
from envlock.locking.completion.wheels import wheels_to_add
from envlock.locking.package_job import PackageJob
from envlock.locking.stacks import StackSearch
from envlock.model.findings import Finding, gap, note, warning
from envlock.model.packages import LockedPackage, admits
from envlock.model.requirement import requirement_name
from envlock.model.wording import listed
from envlock.packages.targets import target_of


def try_other_pythons(
    choice: PackageChoice | NoFit, search: StackSearch, job: PackageJob
) -> PackageChoice | NoFit:
    """Move to another Python if the packages clash or lack wheels on this one, and the file names none."""
    if search.spec.python.version or not _another_python_may_help(choice, job):
        return choice

    for python in pythons_with_wheels(choice.stack, job):
        on_that_python = search.holding(search.fixed._replace(python=python))
        if next(on_that_python.possible(), None) is None:
            continue

        other = choose_stack(on_that_python.all(), job)
        if isinstance(other, PackageChoice):
            message = f"took Python {python}, because some packages have no wheel for {choice.stack.python}"
            fix = "set python.version to choose another"
            return other.remarking(note("python-follows-packages", "python", message, fix))
    return choice


def _another_python_may_help(choice: PackageChoice | NoFit, job: PackageJob) -> bool:
    if isinstance(choice, NoFit):
        return choice.failures.clashed_on is not None

    # A base's own Python is worth more than a package's newest release.
    stack = choice.stack
    if stack.base and stack.base.python == stack.python:
        return False

    sdists = avoidable_sdists(choice.packages, stack, job)
    return any(sdist.has_other_wheels and not sdist.was_locked for sdist in sdists)


def replace_sdists_with_wheels(choice: PackageChoice, job: PackageJob) -> PackageChoice:
    """Take another release of each package that has no wheel for the image, if one with a wheel fits."""
    target = target_of(choice.stack, job.facts)
    findings = []
    for sdist in avoidable_sdists(choice.packages, choice.stack, job):
        name = sdist.name
        lack = f"{name} {sdist.version} has no wheel for {target}"

        if sdist.oldest_with_wheel and not sdist.was_locked:
            stricter = _demanding_a_wheel(sdist, job)
            other = _resolve_again(choice, stricter)
            if isinstance(other, PackageChoice) and name in other.files:
                choice = other
                job = stricter
                message = f"took {name} {choice.packages[name].version}, because {lack}"
                findings.append(note("package-repaired", "python", message))
                continue

        if sdist.has_other_wheels:
            findings.append(_may_not_compile(sdist, lack))
    return choice.remarking(*findings)


def _demanding_a_wheel(sdist: AvoidableSdist, job: PackageJob) -> PackageJob:
    wanted = job.wanted._replace(
        constraints=(*job.wanted.constraints, f"{sdist.name}>={sdist.oldest_with_wheel}"),
        wheels_only=(*job.wanted.wheels_only, sdist.name),
    )
    return job._replace(wanted=wanted)


def _may_not_compile(sdist: AvoidableSdist, lack: str) -> Finding:
    message = f"{lack}, though it has others; it will be compiled, which may well fail"
    fix = f'use another python.version, or put "{sdist.name}" in build.extensions if it does compile'
    if sdist.oldest_with_wheel:
        # It took another release to serve this Python, so this one is unlikely to compile for it.
        return gap("source-build-doubtful", "python", message, fix)
    return warning("source-build-doubtful", "python", message, fix)


def add_runtime_wheels(choice: PackageChoice, job: PackageJob) -> PackageChoice:
    """Add the wheels that the packages need at run time and do not require, such as nvcc's."""
    packages = choice.packages
    needed = wheels_to_add(job.spec, choice.stack, job.wanted.in_image(packages), job.facts)
    unmet = [requirement for requirement in needed if not _is_met(requirement, packages)]
    if not unmet:
        return choice

    added = {requirement_name(requirement): needed[requirement] for requirement in unmet}
    users = listed(sorted({user for each in added.values() for user in each}))
    lack = f"the image lacks {listed(unmet)}, which {users} needs"
    without_them = choice._replace(lacking=tuple(added))
    if job.spec.image.system == "manual":
        return without_them.remarking(gap("system-missing", "python", lack, "add that to python.packages"))

    # What the file asks for must not move to make room, and the rest should not.
    pins = [f"{name}==={package.version}" for name, package in packages.items() if name in job.requested]
    wanted = job.wanted._replace(
        requirements=(*job.wanted.requirements, *needed), constraints=(*job.wanted.constraints, *pins)
    )
    kept = {**job.kept, **{name: package for name, package in packages.items() if name not in added}}
    fuller = _resolve_again(choice, job._replace(wanted=wanted, kept=kept))
    if isinstance(fuller, NoFit):
        cause = next(iter(fuller.failures.causes()), "")
        return without_them.remarking(gap("system-missing", "python", f"{lack}, and cannot have it: {cause}"))

    fuller = fuller._replace(findings=choice.findings, added=added)
    return fuller.remarking(
        note("system-added", "python", f"the image gets {listed(list(added))} for {users}")
    )


def _is_met(requirement: str, packages: Mapping[str, LockedPackage]) -> bool:
    name = requirement_name(requirement)
    return name in packages and admits(requirement.removeprefix(name), packages[name].version)


def _resolve_again(choice: PackageChoice, job: PackageJob) -> PackageChoice | NoFit:
    """Resolve a changed job on the stack that was chosen already."""
    other = choose_stack([choice.stack._replace(packages=())], job)
    if isinstance(other, NoFit):
        return other
    return other._replace(passed_over=choice.passed_over)
