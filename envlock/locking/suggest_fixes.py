"""Explain why the packages fit no stack, and offer the nearest changes that were tried and do fit."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from envlock.locking.choose_stack import NoFit, StackTrials
from envlock.locking.failed_stacks import FailedStacks, label_of, torch_release
from envlock.locking.package_job import PackageJob
from envlock.locking.resolve_packages import Fitting
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding, error
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.model.wording import listed, some_of
from envlock.solver.search import solutions
from envlock.solver.trials import working_changes

# The CUDA major in a name or an extra: the 12 of jax[cuda12], cupy-cuda12x or nvidia-cudnn-cu12.
_CUDA_MAJOR = re.compile(r"(?<=cu)(da)?1[0-9](?![0-9])")
_START_OF_LIMITS = re.compile(r"[<>=!~;]")
_MINORS_IN_A_MAJOR = 20


class _OtherPackages(NamedTuple):
    """The same stack, with each requirement in `swaps` replaced."""

    trials: StackTrials
    stack: Stack
    swaps: Mapping[str, str]

    def describe(self, fitting: Fitting) -> str:
        swaps = []
        for old, new in self.swaps.items():
            file = fitting.files.get(requirement_name(new))
            # Where only the limits were dropped, name the release that was found.
            pin = f"=={file.locked.version}" if file and old.startswith(new) else ""
            swaps.append(f'"{new}{pin}" for "{old}"')
        return f"with {label_of(self.stack)}, use {' and '.join(swaps)}"


class _OtherTorch(NamedTuple):
    """The same packages, on a stack with another torch. `wished_suffix` is the one that the file asks for."""

    trials: StackTrials
    stack: Stack
    misfits: list[str]
    wished_suffix: str | None

    def describe(self, fitting: Fitting) -> str:
        torch = self.stack.torch
        assert torch
        files = fitting.files
        mended = [f"{name} {files[name].locked.version}" for name in self.misfits if name in files]
        packages = " and ".join(mended) or "these packages"
        fix = f'set torch.version to "{torch.label}", which works with {packages}'
        if self.wished_suffix not in (None, torch.suffix):
            fix += " (remove torch.suffix, if it is set)"
        return fix


class _SecondImage(NamedTuple):
    """The same packages, for only those hosts that can run the misfits."""

    trials: StackTrials
    stack: Stack
    misfits: list[str]

    def describe(self, fitting: Fitting) -> str:
        packages = listed(self.misfits)
        pools = listed(list(dict.fromkeys(host.pool or "" for host in self.stack.hosts)))
        return f"use two images: move {packages}, and the pool {pools}, to a file that `extends` this one"


_Change = _OtherPackages | _OtherTorch | _SecondImage


def refusal_for(no_fit: NoFit, job: PackageJob) -> Refusal:
    """Return the refusal for the best stack. Any release that its fix names has been resolved and judged."""
    failures = no_fit.failures
    if failures.refusal is None:
        return Refusal(_no_torch_wheel(failures, job))
    if failures.clashed_on:
        return failures.refusal

    kinds = [_other_packages(no_fit, job), _other_torches(no_fit, job), _second_image(no_fit, job)]
    fixes = [tried.description for tried in working_changes(kinds, _try, _describe)]

    first, *rest = map(_without_untried_release, failures.refusal.findings)
    names = listed(list(failures.misfits)) or "the package"
    give_up = f"leave {names} out, since no other release or torch was found to fit"
    fix = "; or ".join(fixes) or first.fix or give_up
    return Refusal(first._replace(fix=fix), *rest)


def _no_torch_wheel(failures: FailedStacks, job: PackageJob) -> Finding:
    cause, labels = next(iter(failures.passed_over.items()))
    fix = "check the index in the settings, or allow another torch or Python"
    if job.indexes.wheelhouse is not None:
        held = some_of([file.name for file in job.indexes.files("torch")], 2) or "no torch"
        fix = f"the wheelhouse has {held}: add one of those builds, or match the file to what is there"
    return error("no-wheel", "framework", f"{some_of(labels, 2)} would suit the pools, but {cause}", fix)


def _without_untried_release(finding: Finding) -> Finding:
    """Drop a rule's fix if it names a release or a build. The rules know the catalog, and not the index."""
    if finding.proposes or finding.code == "companion-mismatch":
        return finding._replace(fix=None, proposes=None)
    return finding


def _try(change: _Change) -> Fitting | None:
    """Try one change. An error here only means that there is one fix less to offer."""
    try:
        return change.trials.try_stack(change.stack)
    except (Refusal, SurroundingsError):
        return None


def _describe(change: _Change, fitting: Fitting) -> str:
    return change.describe(fitting)


def _other_packages(no_fit: NoFit, job: PackageJob) -> Iterator[_Change]:
    """Yield packages for this torch: jax[cuda13] for jax[cuda12], or another release of a pinned one."""
    stack, failures = no_fit
    runtime = stack.torch or stack.base
    if not (failures.misfits and runtime and runtime.cuda):
        return

    changed = {}
    for old in job.wanted.requirements:
        new = _CUDA_MAJOR.sub(rf"\g<1>{runtime.cuda.major}", old)
        if new == old and requirement_name(old) in failures.misfits:
            new = _START_OF_LIMITS.split(old)[0]
        if new != old:
            changed[old] = new
    if not changed:
        return

    requirements = tuple(changed.get(text, text) for text in job.wanted.requirements)
    job = job._replace(wanted=job.wanted._replace(requirements=requirements))
    yield _OtherPackages(StackTrials(job, allow_older_torch=False), stack, changed)


def _other_torches(no_fit: NoFit, job: PackageJob) -> Iterator[_Change]:
    """Yield the builds of torch that [torch] rules out, nearest first."""
    stack, failures = no_fit
    wish = job.spec.torch
    if not (stack.torch and wish):
        return

    job = job._replace(spec=job.spec._replace(torch=wish._replace(version="", suffix=None)))
    trials = StackTrials(job, allow_older_torch=False, failures=FailedStacks(job, failures.misfits))
    failed = set(chain.from_iterable(failures.passed_over.values()))
    candidates = solutions(job.spec, stack.hosts, job.facts, doubtful=False)

    for candidate in sorted(candidates, key=lambda each: abs(_position(each) - _position(stack))):
        if label_of(candidate) not in failed:
            yield _OtherTorch(trials, candidate, list(failures.misfits), wish.suffix)


def _position(stack: Stack) -> float:
    """Place a torch on one line, where a minor release is one step and a patch a tenth of one."""
    major, minor, patch = (*torch_release(stack), 0, 0, 0)[:3]
    return major * _MINORS_IN_A_MAJOR + minor + patch / 10


def _second_image(no_fit: NoFit, job: PackageJob) -> Iterator[_Change]:
    """Yield a second image with the package, if only some of the pools cannot run it."""
    stack, failures = no_fit
    assert failures.refusal
    failing = {finding.pool for finding in failures.refusal.findings if finding.severity == "error"}
    able = tuple(host for host in stack.hosts if host.pool not in failing)

    # An error that names no pool holds for them all.
    if None in failing or not (able and failures.misfits):
        return
    trials = StackTrials(job, allow_older_torch=False)
    yield _SecondImage(trials, stack._replace(hosts=able), list(failures.misfits))
