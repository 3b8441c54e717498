"""The first of the solver's stacks for which the packages resolve and pass the audit."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain

from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding, error
from envlock.model.packages import PackageFacts, admits, release_of
from envlock.model.spec.python import requirement_name
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.wording import some_of
from envlock.packages.attempt import Attempt, Job, Misfit, OtherTorch, Outcome, generous_base
from envlock.packages.audit.run import errors_of
from envlock.packages.family import FAMILY, torch_file
from envlock.packages.index.client import IndexUnreachable
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.releases import read_package
from envlock.packages.resolvers.resolution import Request, Unresolvable
from envlock.packages.resolvers.wheels import run
from envlock.packages.targets import target_of
from envlock.rules.packages.check import describe_package
from envlock.rules.packages.fit import sorted_releases
from envlock.rules.packages.known import eras, is_exact

MOST_ATTEMPTS = 12


class Chooser:
    """Each failure is remembered, so that later stacks with the same fault are passed over unresolved."""

    def __init__(self, job: Job, *, discover: bool = True) -> None:
        self.job = job
        self.passed_over: dict[str, list[str]] = {}
        self.refusal: Refusal | None = None
        self.misfits: dict[str, list[PackageFacts]] = {}
        self._wanted: OtherTorch | None = None
        self._discovering = discover
        self._pypi_is_partial = False
        self._hopeless: dict[tuple[object, ...], tuple[tuple[int, ...], str]] = {}
        self._causes: dict[str, str] = {}
        self._attempts = 0
        # Set once the packages fail by themselves: only another Python for this torch can then help.
        self.only: str | None = None

    def choose(self, candidates: Iterable[Stack]) -> Outcome | None:
        stacks, postponed = iter(candidates), list[Stack]()
        for stack in stacks:
            try:
                if not self._too_new(stack) and (outcome := self.consider(stack)):
                    return self._after(postponed, outcome)
            except IndexUnreachable as problem:
                raise _with_pypi_build(problem, stack, stacks) from None
            if self._too_new(stack):
                postponed.append(stack)
        for stack in postponed:
            if outcome := self.consider(stack):
                return outcome
        return None

    def _too_new(self, stack: Stack) -> bool:
        wanted, torch = self._wanted, stack.torch
        return bool(wanted and torch and release_of(str(torch.version)) > release_of(wanted.version))

    def _after(self, postponed: list[Stack], outcome: Outcome) -> Outcome:
        if wanted := self._wanted:
            cause = f"with {' and '.join(wanted.asked_by[:3])}, the newest torch is {wanted.version}"
            self.passed_over = {cause: [label_of(stack) for stack in postponed], **self.passed_over}
        return outcome

    def consider(self, stack: Stack) -> Outcome | None:
        index = None if (cause := self._known_fault(stack)) else self._source(stack)
        if index is None:
            self._pass(stack, cause or self._absence(stack))
            return None
        self._attempts += 1
        self.job.progress(f"resolving packages for {label_of(stack)}")
        try:
            return Attempt(self.job, stack, index).run(discover=self._discovering)
        except Misfit as problem:
            self._discovering = False
            self.misfits |= problem.tried
            self._causes |= dict.fromkeys(problem.tried, problem.message)
            self._fail(stack, problem)
        except (OtherTorch, Unresolvable) as problem:
            if stack.torch and index == PYPI and not self._has(stack, PYPI):
                self._pypi_is_partial = True
                return self.consider(stack)
            if isinstance(problem, Unresolvable):
                self._unresolved(stack, problem)
            else:
                self._wanted, self._discovering = problem, False
        return None

    def _source(self, stack: Stack) -> str | None:
        """The index to take torch from. PyPI is trusted to have its builds until it has lacked one."""
        job, torch = self.job, stack.torch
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

    def _known_fault(self, stack: Stack) -> str | None:
        job, judged = self.job, generous_base(self.job.spec, stack)
        if self._attempts >= MOST_ATTEMPTS:
            return f"not tried, after {MOST_ATTEMPTS} others had failed"
        if self.refusal and self.only not in (None, label_of(stack)):
            return self.refusal.message
        for name, tried in self.misfits.items():
            errors = [errors_of(release, judged, job.facts) for release in tried]
            allowed = describe_package(job.requested.get(name, name), job.facts)
            others = [] if is_exact(allowed) else sorted_releases(allowed, judged, job.facts)[0]
            others += [
                era
                for era in eras(name, job.facts)
                if not errors_of(era, judged, job.facts) and admits(allowed.version or "", era.version or "")
            ]
            if all(errors) and not any(release.version != allowed.version for release in others):
                return self._causes.setdefault(name, errors[0][0].message)
        if stack.torch and (failed := self._hopeless.get(_kind(stack))):
            return failed[1] if release_of(str(stack.torch.version)) <= failed[0] else None
        return None

    def _unresolved(self, stack: Stack, problem: Unresolvable) -> None:
        """Tells a fault of the packages themselves, which no torch mends, from a clash with this torch."""
        job, torch = self.job, stack.torch
        if not torch:
            raise problem
        others = tuple(text for text in job.requirements() if requirement_name(text) not in FAMILY)
        try:
            run(Request(others, target_of(stack, job.facts), excluded=(*job.compiled, *FAMILY)), job.indexes)
        except Unresolvable as own:
            self.refusal, self.only = own, label_of(stack)
            self._pass(stack, own.message)
            return
        refusal: Refusal = problem
        for name, text in job.requested.items():
            if is_exact(describe_package(text, job.facts)) or name in FAMILY:
                with contextlib.suppress(Refusal):
                    package = read_package(text, stack, job.indexes, job.facts)
                    if errors := errors_of(package, generous_base(job.spec, stack), job.facts):
                        self.misfits[name], refusal = [package], Refusal(*errors)
        if self._discovering:
            self._hopeless[_kind(stack)] = release_of(str(torch.version)), refusal.message
        self._fail(stack, refusal)

    def _fail(self, stack: Stack, problem: Refusal) -> None:
        self.refusal = self.refusal or problem
        self._pass(stack, problem.message)

    def _pass(self, stack: Stack, cause: str) -> None:
        self.passed_over.setdefault(cause, []).append(label_of(stack))

    def reasons(self) -> tuple[str, ...]:
        """Why nothing better was taken."""
        return tuple(cause for cause, labels in self.passed_over.items() if labels)

    def no_wheel(self) -> Finding:
        indexes = self.job.indexes
        cause, labels = next(iter(self.passed_over.items()))
        fix = "check the index in the settings, or allow another torch or Python"
        if indexes.wheelhouse is not None:
            held = some_of([file.name for file in indexes.files("torch")], 2) or "no torch"
            fix = f"the wheelhouse has {held}: add one of those builds, or match the file to what is there"
        return error("no-wheel", "framework", f"{some_of(labels, 2)} would suit the pools, but {cause}", fix)


def _kind(stack: Stack) -> tuple[object, ...]:
    """Stacks of one kind draw on the same torch files, so one discovery answers for all the older ones."""
    torch = stack.torch or TorchBuild()
    return stack.python, torch.on_pypi or torch.suffix


def label_of(stack: Stack) -> str:
    return f"torch {stack.torch.label}" if stack.torch else f"CUDA {stack.base.cuda if stack.base else ''}"


def _with_pypi_build(problem: IndexUnreachable, stack: Stack, rest: Iterator[Stack]) -> SurroundingsError:
    if problem.index != PYTORCH or not stack.torch:
        return problem
    best = next((each.torch for each in chain([stack], rest) if each.torch and each.torch.on_pypi), None)
    instead = f'; or put source = "pypi" under [torch], which gives torch {best.label}' if best else ""
    lacking = "" if best else ", and PyPI has no build that the file and the pools allow"
    return SurroundingsError(
        f"torch {stack.torch.label} is needed{lacking}. {problem.message}", f"{problem.fix}{instead}"
    )
