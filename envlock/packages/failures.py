"""What the stacks that failed tell of those that are still to try."""

from collections.abc import Mapping

from envlock.model.errors import Refusal
from envlock.model.packages import PackageFacts, admits, release_of
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.packages.job import PackageJob, with_fullest_base
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.check import describe_package
from envlock.rules.packages.fit import sorted_releases
from envlock.rules.packages.known import is_exact, library_ranges

MOST_ATTEMPTS = 12


def label_of(stack: Stack) -> str:
    if stack.torch:
        return f"torch {stack.torch.label}"
    return f"CUDA {stack.base.cuda if stack.base else ''}"


class Failures:
    """`refusal` is what to tell the user if no stack is found. `passed_over` lists stacks by their cause."""

    def __init__(self, job: PackageJob, misfits: Mapping[str, list[PackageFacts]] | None = None) -> None:
        self.refusal: Refusal | None = None
        self.passed_over: dict[str, list[str]] = {}
        self.misfits = dict(misfits or {})
        self.attempts = 0
        # Set once the packages fail by themselves: only another Python for this torch can then help.
        self.only_hope: str | None = None
        self._job = job
        self._misfit_causes: dict[str, str] = {}
        self._misfit_codes: dict[str, set[str]] = {}
        self._hopeless: dict[tuple[object, ...], tuple[tuple[int, ...], str]] = {}

    def pass_over(self, stack: Stack, cause: str) -> None:
        self.passed_over.setdefault(cause, []).append(label_of(stack))

    def add(self, stack: Stack, refusal: Refusal) -> None:
        self.refusal = self.refusal or refusal
        self.pass_over(stack, refusal.message)

    def add_misfit(self, stack: Stack, refusal: Refusal, tried: Mapping[str, list[PackageFacts]]) -> None:
        self.misfits |= tried
        self._misfit_codes |= {name: {finding.code for finding in refusal.findings} for name in tried}
        self._misfit_causes |= dict.fromkeys(tried, refusal.message)
        self.add(stack, refusal)

    def add_own_fault(self, stack: Stack, refusal: Refusal) -> None:
        """Record that the packages clash with one another, which no other torch mends."""
        self.refusal = refusal
        self.only_hope = label_of(stack)
        self.pass_over(stack, refusal.message)

    def rule_out_older(self, stack: Stack, cause: str) -> None:
        """Record that the resolver was free to take any older torch of this kind, and could take none."""
        self._hopeless[_kind(stack)] = _release(stack), cause

    def foreseen(self, stack: Stack) -> str | None:
        """Return why this stack would fail too, where that is known without resolving."""
        if self.attempts >= MOST_ATTEMPTS:
            return f"not tried, after {MOST_ATTEMPTS} others had failed"
        if self.refusal and self.only_hope not in (None, label_of(stack)):
            return self.refusal.message
        for name in self.misfits:
            if cause := self._still_misfit(name, stack):
                return cause
        if stack.torch and _kind(stack) in self._hopeless:
            newest, cause = self._hopeless[_kind(stack)]
            return cause if _release(stack) <= newest else None
        return None

    def _still_misfit(self, name: str, stack: Stack) -> str | None:
        facts = self._job.facts
        judged = with_fullest_base(self._job.spec, stack)
        errors = [errors_of(release, judged, facts) for release in self.misfits[name]]
        if not all(errors):
            return None

        allowed = describe_package(self._job.requested.get(name, name), facts)
        is_fixed = is_exact(allowed) or name in self._job.wanted.direct
        # The fault that all its releases had is gone, and another may be this release's alone.
        if not is_fixed and not self._misfit_codes.get(name, set()) & {each.code for each in errors[0]}:
            return None

        others = [] if is_fixed else sorted_releases(allowed, judged, facts)[0]
        for era in library_ranges(name, facts):
            if not errors_of(era, judged, facts) and admits(allowed.version or "", era.version or ""):
                others.append(era)

        if any(release.version != allowed.version for release in others):
            return None
        return self._misfit_causes.setdefault(name, errors[0][0].message)

    def reasons(self) -> tuple[str, ...]:
        """Return why nothing better was taken, a line for each cause."""
        return tuple(cause for cause, labels in self.passed_over.items() if labels)


def _release(stack: Stack) -> tuple[int, ...]:
    return release_of(str(stack.torch.version)) if stack.torch else ()


def _kind(stack: Stack) -> tuple[object, ...]:
    """Return what makes stacks alike to the resolver.

    Stacks of one kind draw on the same torch files, so one discovery answers for all the older ones.
    """
    torch = stack.torch or TorchBuild()
    return stack.python, torch.on_pypi or torch.suffix
