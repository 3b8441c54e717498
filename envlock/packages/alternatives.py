"""For a set that was refused: the nearest one that works, found by trying it."""

import re
from collections.abc import Iterator
from itertools import chain

from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding
from envlock.model.packages import release_of
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.model.wording import listed
from envlock.packages.choice import Chooser
from envlock.packages.failures import Failures, label_of
from envlock.packages.job import PackageJob
from envlock.packages.outcomes import Fitting
from envlock.solver.search import solutions

_MINORS_IN_A_MAJOR = 20


def with_tried_fix(chooser: Chooser, stack: Stack) -> Refusal:
    """Return the first refusal, with other packages for this torch and another torch for these packages."""
    refusal = chooser.failures.refusal
    assert refusal
    if chooser.failures.only_hope:
        return refusal

    fixes = [
        fix
        for fix in (
            _other_packages(chooser, stack),
            _other_torch(chooser, stack),
            _two_images(chooser, stack),
        )
        if fix
    ]
    first, *rest = map(_without_untried_release, refusal.findings)
    if fixes:
        first = first._replace(fix="; or ".join(fixes))
    elif not first.fix:
        names = listed(list(chooser.failures.misfits)) or "the package"
        first = first._replace(fix=f"leave {names} out, since no other release or torch was found to fit")
    return Refusal(first, *rest)


def _without_untried_release(finding: Finding) -> Finding:
    """Drop a rule's fix if it names a release or a build. The rules know the catalog, and not the index."""
    if finding.proposes or finding.code == "companion-mismatch":
        return finding._replace(fix=None, proposes=None)
    return finding


def _tried(chooser: Chooser, stack: Stack) -> Fitting | None:
    try:
        return chooser.try_stack(stack)
    except (Refusal, SurroundingsError):
        return None


def _other_packages(chooser: Chooser, stack: Stack) -> str | None:
    """Suggest packages that fit: jax[cuda13] for jax[cuda12], or another release of a pinned one."""
    job = chooser.job
    runtime = stack.torch or stack.base
    if not (chooser.failures.misfits and runtime and runtime.cuda):
        return None

    edits = {}
    for text in job.wanted.requirements:
        edited = re.sub(r"(?<=cu)(da)?1[0-9](?![0-9])", rf"\g<1>{runtime.cuda.major}", text)
        if edited == text and requirement_name(text) in chooser.failures.misfits:
            edited = re.split(r"[<>=!~;]", text)[0]
        edits.update({text: edited} if edited != text else {})

    if not edits:
        return None
    wanted = job.wanted._replace(
        requirements=tuple(edits.get(text, text) for text in job.wanted.requirements)
    )
    if not (outcome := _tried(Chooser(job._replace(wanted=wanted), discover=False), stack)):
        return None
    swaps = (f'"{_pinned(new, old, outcome)}" for "{old}"' for old, new in edits.items())
    return f"with {label_of(stack)}, use {' and '.join(swaps)}"


def _pinned(new: str, old: str, outcome: Fitting) -> str:
    wheel = outcome.files.get(requirement_name(new))
    return f"{new}=={wheel.locked.version}" if wheel and old.startswith(new) else new


def _other_torch(chooser: Chooser, stack: Stack) -> str | None:
    job = chooser.job
    if not (stack.torch and job.spec.torch):
        return None
    stated_suffix = job.spec.torch.suffix
    loose = job.spec._replace(torch=job.spec.torch._replace(version="", suffix=None))
    job = job._replace(spec=loose)
    other = Chooser(job, discover=False, failures=Failures(job, chooser.failures.misfits))
    failed = set(chain.from_iterable(chooser.failures.passed_over.values()))
    for candidate in _nearest_first(stack, other.job):
        if candidate.torch and label_of(candidate) not in failed and (outcome := _tried(other, candidate)):
            wheels = outcome.files
            pair = " and ".join(
                f"{n} {wheels[n].locked.version}" for n in chooser.failures.misfits if n in wheels
            )
            fix = (
                f'set torch.version to "{candidate.torch.label}", which works with {pair or "these packages"}'
            )
            if stated_suffix not in (None, candidate.torch.suffix):
                fix += " (remove torch.suffix, if it is set)"
            return fix
    return None


def _two_images(chooser: Chooser, stack: Stack) -> str | None:
    """Suggest a second image.

    Where only some pools cannot run a package, the others can have an image with it.
    """
    refusal = chooser.failures.refusal
    names = list(chooser.failures.misfits)
    lost = {finding.pool for finding in refusal.findings if finding.severity == "error"} if refusal else set()
    able = tuple(host for host in stack.hosts if host.pool not in lost)
    if None in lost or not (able and names):
        return None
    if not _tried(Chooser(chooser.job, discover=False), stack._replace(hosts=able)):
        return None
    pools = listed(list(dict.fromkeys(host.pool or "" for host in able)))
    return f"use two images: move {listed(names)}, and the pool {pools}, to a file that `extends` this one"


def _nearest_first(stack: Stack, job: PackageJob) -> Iterator[Stack]:
    def position(each: Stack) -> float:
        """Place releases on one line, where a minor release is one step and a patch a tenth of one."""
        major, minor, patch = (*release_of(str(each.torch.version if each.torch else "")), 0, 0, 0)[:3]
        return major * _MINORS_IN_A_MAJOR + minor + patch / 10

    stacks = solutions(job.spec, stack.hosts, job.facts, doubtful=False)
    return iter(sorted(stacks, key=lambda each: abs(position(each) - position(stack))))
