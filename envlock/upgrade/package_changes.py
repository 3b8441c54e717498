"""The packages that differ between two locks, and the element for whose sake each one changed."""

from collections.abc import Iterator

from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.upgrade.changes import Change, LockedSpec, changed

_COMPANIONS = ("torch", "torchvision", "torchaudio")
_BUNDLED = ("nvidia-", "cuda-", "triton", "pytorch-triton")


def requirements_of(spec: Spec) -> dict[str, tuple[str, ...]]:
    """Return the entries of python.packages, by the package that they name."""
    by_name: dict[str, tuple[str, ...]] = {}
    for requirement in sorted(set(spec.python.packages)):
        name = requirement_name(requirement)
        by_name[name] = (*by_name.get(name, ()), requirement)
    return by_name


def package_changes(
    old: LockedSpec, new: LockedSpec, *, torch_moved: bool, python_moved: bool
) -> Iterator[tuple[Change, str]]:
    """Yield each package's change with its cause: a stack element, another package, or the package itself."""
    if old.lock.stack_only or new.lock.stack_only:
        yield from _requirement_changes(old.spec, new.spec, torch_moved)
        return

    causes = _Causes(old, new, torch_moved, python_moved)
    for name in sorted({*old.lock.packages, *new.lock.packages}):
        # The element `torch` already shows its own change.
        if name == "torch" and torch_moved:
            continue
        if change := causes.change_of(name):
            yield change, causes.cause_of(name) or name


def _requirement_changes(old: Spec, new: Spec, torch_moved: bool) -> Iterator[tuple[Change, str]]:
    """Compare what the files ask for, since one of the locks has no packages."""
    before = requirements_of(old)
    after = requirements_of(new)
    for name in sorted({*before, *after}):
        cause = "torch" if torch_moved and name in _COMPANIONS else name
        for change in changed(name, ", ".join(before.get(name, ())), ", ".join(after.get(name, ()))):
            yield change, cause


class _Causes:
    """Follows a package's change up its dependents, to the element that caused it."""

    def __init__(self, old: LockedSpec, new: LockedSpec, torch_moved: bool, python_moved: bool) -> None:
        self._old = old.lock.packages
        self._new = new.lock.packages
        self._asked_before = requirements_of(old.spec)
        self._asked_now = requirements_of(new.spec)
        self._torch_moved = torch_moved
        self._python_moved = python_moved
        self._platform_moved = old.lock.platform != new.lock.platform
        self._known: dict[str, str | None] = {}

    def change_of(self, name: str) -> Change | None:
        old = self._old.get(name)
        new = self._new.get(name)
        if not old and not new:
            return None
        if not old or not new or old.version != new.version:
            return Change(name, old and old.version, new and new.version)
        if old.sha256 == new.sha256:
            return None
        return Change(name, _with_file(old), _with_file(new))

    def cause_of(self, name: str) -> str | None:
        if name not in self._known:
            # Packages may require one another. This entry ends such a loop.
            self._known[name] = None
            self._known[name] = self._find_cause(name)
        return self._known[name]

    def _find_cause(self, name: str) -> str | None:
        if not self.change_of(name):
            # A package that stayed can still have moved others, if other extras of it are asked for.
            if self._asked_before.get(name) != self._asked_now.get(name):
                return name
            return None

        sides = [package for package in (self._old.get(name), self._new.get(name)) if package]
        is_requested = name in self._asked_before or name in self._asked_now
        if cause := self._cause_in_stack(name, sides, is_requested):
            return cause
        if is_requested:
            return name

        for package in sides:
            for dependent in package.via:
                if cause := self.cause_of(dependent):
                    return cause

        # A marker adds or drops a package when Python moves.
        if self._python_moved and len(sides) == 1:
            return "python"
        return name

    def _cause_in_stack(self, name: str, sides: list[LockedPackage], is_requested: bool) -> str | None:
        in_both = len(sides) == 2
        is_other_build = in_both and sides[0].version == sides[1].version
        via_torch = any(package.via_torch for package in sides)

        if via_torch and (name in _COMPANIONS or name.startswith(_BUNDLED)):
            is_for_new_python = is_other_build and self._python_moved
            if self._torch_moved or (in_both and not is_for_new_python):
                return "torch"
        if is_other_build and self._python_moved:
            return "python"
        if is_other_build and self._platform_moved:
            return "image"
        if self._torch_moved and (is_other_build or (via_torch and not is_requested)):
            return "torch"
        return None


def _with_file(package: LockedPackage) -> str:
    return f"{package.version} (file {package.sha256[:8]})"
