"""Remember why stacks failed, to skip similar ones."""

from collections.abc import Mapping

from envlock.locking.package_job import PackageJob
from envlock.locking.resolve_packages import Misfit
from envlock.model.errors import Refusal
from envlock.model.packages import PackageFacts, admits, release_of
from envlock.model.stack import Stack
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.fit import sorted_releases
from envlock.rules.packages.known import describe_package, is_exact, library_ranges

MOST_ATTEMPTS = 12


def label_of(stack: Stack) -> str:
    """Return a stack's name in a message, such as "torch 2.9.1+cu128" or "CUDA 12.8.1"."""
    if stack.torch:
        return f"torch {stack.torch.label}"
    return f"CUDA {stack.base.cuda if stack.base else ''}"


def torch_release(stack: Stack) -> tuple[int, ...]:
    """Return the version of a stack's torch, in a form that compares."""
    if not stack.torch:
        return ()
    return release_of(str(stack.torch.version))


class FailedStacks:
    """The failures of one search.

    - `refusal` is what to tell the user if no stack is found.
    - `passed_over` has the labels of the stacks that were not taken, by the cause.
    - `misfits` has the releases that were read and did not fit, by package.
    - `clashed_on` is set once the packages clash with one another. It labels the stack on which they did.
    """

    def __init__(self, job: PackageJob, misfits: Mapping[str, list[PackageFacts]] | None = None) -> None:
        self.refusal: Refusal | None = None
        self.passed_over: dict[str, list[str]] = {}
        self.misfits = dict(misfits or {})
        self.clashed_on: str | None = None
        self.attempts = 0
        self._job = job
        self._misfit_causes: dict[str, str] = {}
        self._misfit_codes: dict[str, set[str]] = {}
        self._hopeless_up_to: dict[tuple[object, ...], tuple[Stack, str]] = {}

    def pass_over(self, stack: Stack, cause: str) -> None:
        """Record a stack that was not taken, for a cause that is no refusal in itself."""
        self.passed_over.setdefault(cause, []).append(label_of(stack))

    def add(self, stack: Stack, refusal: Refusal) -> None:
        """Record a stack that failed. The first is the best stack, so its refusal is the one to tell."""
        self.refusal = self.refusal or refusal
        self.pass_over(stack, refusal.message)

    def add_misfit(self, stack: Stack, misfit: Misfit) -> None:
        """Record a stack that no release of some package fits."""
        for name, releases in misfit.tried.items():
            self.misfits[name] = releases
            self._misfit_codes[name] = {finding.code for finding in misfit.refusal.findings}
            self._misfit_causes[name] = misfit.refusal.message
        self.add(stack, misfit.refusal)

    def add_clash(self, stack: Stack, refusal: Refusal) -> None:
        """Record that the packages clash with one another. Another Python may mend that, but no torch."""
        self.refusal = refusal
        self.clashed_on = label_of(stack)
        self.pass_over(stack, refusal.message)

    def rule_out_older(self, stack: Stack, cause: str) -> None:
        """Record that the resolver was free to take an older torch, and that none would do."""
        self._hopeless_up_to[_torch_files_of(stack)] = stack, cause

    def known_cause(self, stack: Stack) -> str | None:
        """Return why this stack would fail too, if that is known without resolving."""
        if self.attempts >= MOST_ATTEMPTS:
            return f"not tried, after {MOST_ATTEMPTS} others had failed"
        if self.refusal and self.clashed_on not in (None, label_of(stack)):
            return self.refusal.message

        for name in self.misfits:
            if cause := self._why_still_misfit(name, stack):
                return cause

        if stack.torch and (hopeless := self._hopeless_up_to.get(_torch_files_of(stack))):
            newest, cause = hopeless
            if torch_release(stack) <= torch_release(newest):
                return cause
        return None

    def causes(self) -> tuple[str, ...]:
        """Return why no better stack was taken, a line for each cause."""
        return tuple(cause for cause, labels in self.passed_over.items() if labels)

    def _why_still_misfit(self, name: str, stack: Stack) -> str | None:
        """Return why a package that failed on another stack fails on this one, or None if it may fit."""
        job = self._job
        judged_on = job.with_fullest_base(stack)
        errors = [errors_of(release, judged_on, job.facts) for release in self.misfits[name]]
        if not all(errors):
            return None

        allowed = describe_package(job.requested.get(name, name), job.facts)
        may_fit = []
        if not (is_exact(allowed) or name in job.wanted.direct):
            # If the fault that all its releases had is gone, the new one may be this release's alone.
            if not self._misfit_codes.get(name, set()) & {finding.code for finding in errors[0]}:
                return None
            may_fit += sorted_releases(allowed, judged_on, job.facts)[0]

        for releases in library_ranges(name, job.facts):
            is_allowed = admits(allowed.version or "", releases.version or "")
            if is_allowed and not errors_of(releases, judged_on, job.facts):
                may_fit.append(releases)

        if any(release.version != allowed.version for release in may_fit):
            return None
        return self._misfit_causes.setdefault(name, errors[0][0].message)


def _torch_files_of(stack: Stack) -> tuple[object, ...]:
    """Return a key that is equal for stacks whose torch the resolver takes from the same files."""
    if not stack.torch:
        return (stack.python,)
    return stack.python, stack.torch.on_pypi or stack.torch.suffix
