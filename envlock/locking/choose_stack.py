"""Take the first of the solver's stacks that the packages fit."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from envlock.catalog.update.torch_wheels import read_torch_build
from envlock.locking.failed_stacks import FailedStacks, label_of, torch_release
from envlock.locking.package_job import PackageJob
from envlock.locking.resolve_packages import (
    Fitting,
    Misfit,
    NoResolution,
    Outcome,
    WantsOlderTorch,
    resolve_packages,
)
from envlock.locking.torch_source import TorchSource
from envlock.model.codec import EMPTY
from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.findings import Finding
from envlock.model.packages import LockedPackage, release_of
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.wording import listed
from envlock.packages.cache import recall_or_learn
from envlock.packages.family import FAMILY
from envlock.packages.index.client import IndexUnreachable
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.prebuilt import pages_for_stack
from envlock.packages.resolvers.files import Chosen
from envlock.packages.resolvers.resolution import Unresolvable
from envlock.packages.single_release import read_package
from envlock.packages.targets import target_of
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.known import describe_package, is_exact


class PackageChoice(NamedTuple):
    """A stack, and the files of the packages that fit it.

    - `passed_over` says why no better stack was taken, a line for each cause.
    - `added` are the wheels that nothing requires, each with the packages that need it at run time.
    - `lacking` are such wheels that were not added.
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

    def remarking(self, *findings: Finding) -> "PackageChoice":
        """Return the choice with more findings."""
        return self._replace(findings=(*self.findings, *findings))


class NoFit(NamedTuple):
    """The packages fit none of the stacks. `stack` is the best of those."""

    stack: Stack
    failures: FailedStacks


def choose_stack(candidates: Iterable[Stack], job: PackageJob) -> PackageChoice | NoFit:
    """Return the first stack that the packages fit. There must be at least one candidate."""
    stacks = iter(candidates)
    best = next(stacks)
    trials = StackTrials(job)
    fitting = trials.first_fitting(chain([best], stacks))
    if fitting is None:
        return NoFit(best, trials.failures)

    return PackageChoice(
        stack=_with_torchs_archs(fitting, job),
        files=fitting.files,
        findings=fitting.findings,
        passed_over=trials.failures.causes(),
    )


class StackTrials:
    """Tries the packages on stacks, and learns from each failure.

    With `allow_older_torch`, the resolver may at first answer with an older torch than the stack's. That
    finds in one step the torch that a package such as vLLM pins.
    """

    def __init__(
        self, job: PackageJob, *, allow_older_torch: bool = True, failures: FailedStacks | None = None
    ) -> None:
        self.failures = failures or FailedStacks(job)
        self._job = job
        self._source = TorchSource(job)
        self._allow_older_torch = allow_older_torch
        self._older_torch: WantsOlderTorch | None = None

    def first_fitting(self, candidates: Iterable[Stack]) -> Fitting | None:
        """Return the packages for the first stack that they fit.

        A stack is tried last if its torch is newer than the packages want, or has no prebuilt wheel of one.
        """
        stacks = iter(candidates)
        postponed: list[Stack] = []
        for stack in stacks:
            if not self._comes_last(stack):
                try:
                    fitting = self.try_stack(stack)
                except IndexUnreachable as problem:
                    raise _with_way_round(problem, stack, stacks, self._job) from None
                if fitting:
                    self._record_postponed(postponed)
                    return fitting

            # The trial may just have shown that this stack's torch is too new.
            if self._comes_last(stack):
                postponed.append(stack)

        for stack in postponed:
            if fitting := self.try_stack(stack):
                return fitting
        return None

    def try_stack(self, stack: Stack) -> Fitting | None:
        """Return the packages that fit one stack. If none do, record why in `failures`."""
        if cause := self.failures.known_cause(stack):
            self.failures.pass_over(stack, cause)
            return None

        match self._resolve(stack):
            case Fitting() as fitting:
                return fitting
            case WantsOlderTorch() as older_torch:
                self._allow_older_torch = False
                self._older_torch = older_torch
            case Misfit() as misfit:
                self._allow_older_torch = False
                self.failures.add_misfit(stack, misfit)
            case NoResolution(refusal):
                self._record_no_resolution(stack, refusal)
            case None:
                place = "the index" if self._job.indexes.wheelhouse is None else "the wheelhouse"
                target = target_of(stack, self._job.facts)
                self.failures.pass_over(stack, f"{place} has no such wheel for {target}")
        return None

    def _resolve(self, stack: Stack) -> Outcome | None:
        """Resolve the packages for a stack. Return None if no index has its torch."""
        # There is a second round only if PyPI turns out to lack the build, and PyPI is not offered again.
        while index := self._source.index_for(stack):
            self.failures.attempts += 1
            self._job.progress(f"resolving packages for {label_of(stack)}")
            outcome = resolve_packages(self._job, stack, index, allow_older_torch=self._allow_older_torch)

            found_torch = isinstance(outcome, Fitting | Misfit)
            if found_torch or index != PYPI or self._source.check_pypi(stack):
                return outcome
        return None

    def _comes_last(self, stack: Stack) -> bool:
        if self._older_torch and torch_release(stack) > release_of(self._older_torch.version):
            return True
        return bool(self._without_prebuilt_wheel(stack))

    def _without_prebuilt_wheel(self, stack: Stack) -> list[str]:
        """Return the requested packages that have prebuilt wheels, and none for this stack."""
        job = self._job
        prebuilt = {name: files for name, files in job.wanted.listed.items() if name in job.requested}
        return sorted(prebuilt.keys() - pages_for_stack(prebuilt, stack, job.facts).keys())

    def _record_postponed(self, postponed: list[Stack]) -> None:
        for stack in postponed:
            if names := self._without_prebuilt_wheel(stack):
                self.failures.pass_over(stack, f"{listed(names)} has no prebuilt wheel for it")

        if older := self._older_torch:
            # This cause goes first, since only the first few are shown.
            asking = " and ".join(older.asked_by[:3]) or "these requirements"
            cause = f"with {asking}, the newest torch is {older.version}"
            labels = [label_of(stack) for stack in postponed]
            self.failures.passed_over = {cause: labels, **self.failures.passed_over}

    def _record_no_resolution(self, stack: Stack, refusal: Refusal) -> None:
        """Find out whether the packages clash with one another or with this torch, and record that."""
        try:
            self._job.resolve_without_torch(stack)
        except Unresolvable as clash:
            self.failures.add_clash(stack, clash)
            return

        # The rules say more plainly than the resolver why a pinned package refuses this torch.
        refusal = self._judge_pinned_packages(stack) or refusal
        if self._allow_older_torch:
            self.failures.rule_out_older(stack, refusal.message)
        self.failures.add(stack, refusal)

    def _judge_pinned_packages(self, stack: Stack) -> Refusal | None:
        """Record the pinned packages that do not fit the stack, and return the refusal of the last one."""
        job = self._job
        refusal = None
        for name, requirement in job.requested.items():
            is_pinned = name in FAMILY or is_exact(describe_package(requirement, job.facts))
            if name in job.wanted.direct or not is_pinned:
                continue

            with suppress(Refusal):
                package = read_package(requirement, stack, job.indexes, job.facts)
                if errors := errors_of(package, job.with_fullest_base(stack), job.facts):
                    self.failures.misfits[name] = [package]
                    refusal = Refusal(*errors)
        return refusal


def _with_way_round(
    problem: IndexUnreachable, stack: Stack, rest: Iterator[Stack], job: PackageJob
) -> SurroundingsError:
    """Return the error for an index out of reach. For PyTorch's, it offers a build on PyPI that fits."""
    if problem.index != PYTORCH or not (stack.torch and job.spec.torch):
        return problem

    only_pypi = job.spec._replace(torch=job.spec.torch._replace(source="pypi"))
    on_pypi = (each for each in chain([stack], rest) if each.torch and each.torch.on_pypi)
    fitting = None
    with suppress(Refusal, SurroundingsError):
        fitting = StackTrials(job._replace(spec=only_pypi)).first_fitting(on_pypi)

    needed = f"{label_of(stack)} is needed"
    if fitting:
        instead = f'put source = "pypi" under [torch], which gives {label_of(fitting.stack)}'
        return SurroundingsError(f"{needed}. {problem.message}", f"{problem.fix}; or {instead}")

    message = f"{needed}, and no build on PyPI was found to suit the file and the pools. {problem.message}"
    return SurroundingsError(message, problem.fix)


def _with_torchs_archs(fitting: Fitting, job: PackageJob) -> Stack:
    """Return the stack, with torch's arch list read from its wheel if the catalog lacks it."""
    torch = fitting.stack.torch
    if torch is None or (torch.sass is not None and torch.ptx is not None):
        return fitting.stack

    file = fitting.files["torch"].file
    job.progress(f"reading the arch list of {file.name}")
    try:
        read = recall_or_learn(
            TorchBuild, str(file.sha256), lambda: read_torch_build(file.url, job.indexes.http)
        )
    except InputError:
        # The rules will say that the arch list is unknown.
        return fitting.stack

    if read.sass is not None:
        torch = torch._replace(sass=read.sass, ptx=read.ptx, evidence=read.evidence)
    return fitting.stack._replace(torch=torch._replace(glibc=torch.glibc or read.glibc))
