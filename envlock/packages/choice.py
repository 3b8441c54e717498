"""The first of the solver's stacks for which the packages resolve and pass the audit."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain

from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding, error
from envlock.model.packages import release_of
from envlock.model.stack import Stack
from envlock.model.wording import listed, some_of
from envlock.packages.attempt import PackageAttempt
from envlock.packages.failures import Failures, label_of
from envlock.packages.family import FAMILY, torch_file
from envlock.packages.index.client import IndexUnreachable
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.job import PackageJob, with_fullest_base
from envlock.packages.outcomes import Fitting, Misfit, NoResolution, Outcome, TorchAbsent, WantsOlderTorch
from envlock.packages.prebuilt import pages_for_stack
from envlock.packages.releases import read_package
from envlock.packages.resolvers.resolution import Unresolvable
from envlock.packages.targets import target_of
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.check import describe_package
from envlock.rules.packages.known import is_exact


class Chooser:
    """Tries stacks in turn. With `discover`, the first resolution is free to ask for an older torch."""

    def __init__(self, job: PackageJob, *, discover: bool = True, failures: Failures | None = None) -> None:
        self.job = job
        self.failures = failures or Failures(job)
        self._discovering = discover
        self._wanted: WantsOlderTorch | None = None
        self._pypi_is_partial = False

    def first_fitting(self, candidates: Iterable[Stack]) -> Fitting | None:
        """Try the stacks in turn, and return the first for which the packages fit.

        Those whose torch is newer than the packages want, or has no prebuilt wheel, are tried last.
        """
        stacks = iter(candidates)
        postponed: list[Stack] = []
        for stack in stacks:
            try:
                if not self._comes_last(stack) and (fitting := self.try_stack(stack)):
                    self._tell_of(postponed)
                    return fitting
            except IndexUnreachable as problem:
                raise _with_pypi_build(problem, stack, stacks, self.job) from None
            if self._comes_last(stack):
                postponed.append(stack)
        return next(filter(None, map(self.try_stack, postponed)), None)

    def try_stack(self, stack: Stack) -> Fitting | None:
        """Return the packages that fit the stack. If none do, why is kept in `failures`."""
        if cause := self.failures.foreseen(stack):
            self.failures.pass_over(stack, cause)
            return None

        match self._attempt(stack):
            case Fitting() as fitting:
                return fitting
            case WantsOlderTorch() as wanted:
                self._discovering = False
                self._wanted = wanted
            case Misfit(refusal, tried):
                self._discovering = False
                self.failures.add_misfit(stack, refusal, tried)
            case NoResolution(refusal):
                self._blame(stack, refusal)
            case TorchAbsent():
                self.failures.pass_over(stack, self._absence(stack))
        return None

    def _attempt(self, stack: Stack) -> Outcome:
        index = self._source(stack)
        if index is None:
            return TorchAbsent()
        self.failures.attempts += 1
        self.job.progress(f"resolving packages for {label_of(stack)}")
        outcome = PackageAttempt(self.job, stack, index).run(discover=self._discovering)

        lacks_torch = isinstance(outcome, WantsOlderTorch | NoResolution) and stack.torch
        if lacks_torch and index == PYPI and not self._has(stack, PYPI):
            self._pypi_is_partial = True
            return self._attempt(stack)
        return outcome

    def _comes_last(self, stack: Stack) -> bool:
        return self._too_new(stack) or bool(self._not_prebuilt(stack))

    def _not_prebuilt(self, stack: Stack) -> list[str]:
        """Return the requested packages that have prebuilt wheels, and none for this stack."""
        listings = self.job.wanted.listed
        asked = {name: listings[name] for name in self.job.requested if name in listings} if listings else {}
        return sorted(asked.keys() - pages_for_stack(asked, stack, self.job.facts).keys())

    def _too_new(self, stack: Stack) -> bool:
        wanted = self._wanted
        torch = stack.torch
        return bool(wanted and torch and release_of(str(torch.version)) > release_of(wanted.version))

    def _tell_of(self, postponed: list[Stack]) -> None:
        for stack in postponed:
            if names := self._not_prebuilt(stack):
                self.failures.pass_over(stack, f"{listed(names)} has no prebuilt wheel for it")
        if wanted := self._wanted:
            asking = " and ".join(wanted.asked_by[:3]) or "these requirements"
            cause = f"with {asking}, the newest torch is {wanted.version}"
            labels = [label_of(stack) for stack in postponed]
            self.failures.passed_over = {cause: labels, **self.failures.passed_over}

    def _source(self, stack: Stack) -> str | None:
        """Return the index to take torch from. PyPI is trusted to have its builds until it has lacked one."""
        job = self.job
        torch = stack.torch
        if not torch:
            return PYPI
        if job.indexes.wheelhouse is not None:
            return PYTORCH if self._has(stack, PYTORCH) else None

        locked = job.kept.get("torch")
        stays = bool(locked and locked.index == PYTORCH and locked.version == torch.label)
        only_pypi = bool(job.spec.torch and job.spec.torch.source == "pypi")
        if torch.on_pypi and (only_pypi or not stays):
            if not self._pypi_is_partial or self._has(stack, PYPI):
                return PYPI
            if only_pypi or not job.indexes.settings.torch_index:
                return None
        return PYTORCH if self._has(stack, PYTORCH) else None

    def _has(self, stack: Stack, index: str) -> bool:
        assert stack.torch
        indexes = self.job.indexes.for_suffix(stack.torch.suffix)
        return torch_file(stack.torch, index, target_of(stack, self.job.facts), indexes) is not None

    def _absence(self, stack: Stack) -> str:
        place = "the wheelhouse" if self.job.indexes.wheelhouse is not None else "the index"
        return f"{place} has no such wheel for {target_of(stack, self.job.facts)}"

    def _blame(self, stack: Stack, refusal: Refusal) -> None:
        """Tell a fault of the packages themselves, which no torch mends, from a clash with this torch."""
        job = self.job
        try:
            job.resolve_without_torch(stack)
        except Unresolvable as own:
            self.failures.add_own_fault(stack, own)
            return

        # The rules say more plainly than the resolver why a pinned package refuses this torch.
        for name, text in job.requested.items():
            if name not in job.wanted.direct and (
                is_exact(describe_package(text, job.facts)) or name in FAMILY
            ):
                with contextlib.suppress(Refusal):
                    package = read_package(text, stack, job.indexes, job.facts)
                    if errors := errors_of(package, with_fullest_base(job.spec, stack), job.facts):
                        self.failures.misfits[name] = [package]
                        refusal = Refusal(*errors)

        if self._discovering:
            self.failures.rule_out_older(stack, refusal.message)
        self.failures.add(stack, refusal)

    def no_wheel(self) -> Finding:
        indexes = self.job.indexes
        cause, labels = next(iter(self.failures.passed_over.items()))
        fix = "check the index in the settings, or allow another torch or Python"
        if indexes.wheelhouse is not None:
            held = some_of([file.name for file in indexes.files("torch")], 2) or "no torch"
            fix = f"the wheelhouse has {held}: add one of those builds, or match the file to what is there"
        return error("no-wheel", "framework", f"{some_of(labels, 2)} would suit the pools, but {cause}", fix)


def _with_pypi_build(
    problem: IndexUnreachable, stack: Stack, rest: Iterator[Stack], job: PackageJob
) -> SurroundingsError:
    """Return the error for PyTorch's index being out of reach, with a build from PyPI if one fits."""
    if problem.index != PYTORCH or not (stack.torch and job.spec.torch):
        return problem

    from_pypi = job.spec._replace(torch=job.spec.torch._replace(source="pypi"))
    on_pypi = (each for each in chain([stack], rest) if each.torch and each.torch.on_pypi)
    fitting = None
    with contextlib.suppress(Refusal, SurroundingsError):
        fitting = Chooser(job._replace(spec=from_pypi)).first_fitting(on_pypi)

    needed = f"torch {stack.torch.label} is needed"
    if fitting and fitting.stack.torch:
        instead = f'put source = "pypi" under [torch], which gives torch {fitting.stack.torch.label}'
        return SurroundingsError(f"{needed}. {problem.message}", f"{problem.fix}; or {instead}")
    return SurroundingsError(
        f"{needed}, and no build on PyPI was found to suit the file and the pools. {problem.message}",
        problem.fix,
    )
