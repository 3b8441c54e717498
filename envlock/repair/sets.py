"""The sets of packages that a repair may try: each is what `solve` would lock under some limits."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envlock.binaries.archives import Wheel, open_wheel
from envlock.locking.extensions import sources_of
from envlock.locking.options import SolveOptions
from envlock.locking.solve import lock_project
from envlock.model.codec import EMPTY
from envlock.model.direct import is_direct
from envlock.model.errors import CannotTell, InputError, Refusal
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, admits, is_torch_binary
from envlock.model.spec import Spec
from envlock.packages.index.client import IndexUnreachable
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.releases import by_release
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.targets import target_of
from envlock.project import LockedProject, Project
from envlock.project.judging import check_fresh
from envlock.project.stated import read_all_stated
from envlock.repair.lab import Limit, NoSet, PackageSet, Release
from envlock.repair.reading import defines, has_module, imports_used
from envlock.repair.releases import public
from envlock.system.parallel import in_parallel
from envlock.system.settings import Settings


class Sets:
    """Resolves in memory. Nothing is written, and no package's code runs."""

    def __init__(self, project: LockedProject, settings: Settings) -> None:
        self._project = project
        self._lock = project.full_lock
        self._options = SolveOptions(settings=settings, no_registry=True)
        self._indexes = sources_of(project, settings).indexes
        self._target = target_of(self._lock.stack(project.spec), project.facts)
        self._resolved: dict[object, PackageSet | NoSet] = {}
        self._solved: dict[frozenset[object], LockedProject] = {}
        self._packages = dict(self._lock.packages)
        self._files: dict[str, dict[str, IndexFile]] = {}

    def project_of(self, packages: PackageSet) -> LockedProject:
        """Return the project, solved in memory, that has a set."""
        return self._solved[packages.identity]

    def add(self, project: LockedProject) -> PackageSet:
        """Return the set of a solved project, which `project_of` then gives back."""
        lock = project.lock
        versions = {name: package.version for name, package in lock.packages.items()}
        added = tuple(name for name in project.spec.image.apt if name not in self._project.spec.image.apt)
        packages = PackageSet(versions, added)
        self._solved[packages.identity] = project
        self._packages = {**lock.packages, **self._packages}
        return packages

    @cached_property
    def pins(self) -> list[str]:
        """The team's requirements that limit a locked package's version."""
        stated = read_all_stated(self._project)
        texts = [*stated.packages, *stated.constraints, *stated.overrides]
        if torch := self._project.spec.torch:
            texts.append(f"torch{torch.version}")

        pins = []
        for text in texts:
            if is_direct(text):
                continue
            requirement = Requirement(text)
            locked = self._lock.packages.get(requirement.name)
            # One that the lock does not meet is for another Python or platform.
            if requirement.specifier and locked and admits(str(requirement.specifier), locked.version):
                pins.append(f"{requirement.name}{requirement.specifier}")
        return list(dict.fromkeys(pins))

    def resolve(
        self, limits: Sequence[Limit], *, prefer: Mapping[str, str] = EMPTY, unpinned: bool = False
    ) -> PackageSet | NoSet:
        if not limits and not prefer:
            return self.add(self._project)

        key = (
            frozenset((each.key, each.requirement) for each in limits),
            frozenset(prefer.items()),
            unpinned,
        )
        if key not in self._resolved:
            self._resolved[key] = self._solve(limits, prefer, unpinned)
        return self._resolved[key]

    def _solve(
        self, limits: Sequence[Limit], prefer: Mapping[str, str], unpinned: bool
    ) -> PackageSet | NoSet:
        spec = self._without_pins() if unpinned else self._project.spec
        spec = _with_limits(spec, limits)
        # Trials run in the image that is there, and that has one Python.
        spec = spec._replace(python=spec.python._replace(version=self._lock.python))

        document = self._project.document._replace(spec=spec).with_lock(_preferring(self._lock, prefer))
        try:
            solved = lock_project(Project(self._project.path, document, self._project.facts), self._options)
        except (Refusal, CannotTell, InputError) as problem:
            # The file itself has been solved before, so bad input is an old release that cannot be read.
            return NoSet(problem.message)
        except IndexUnreachable as problem:
            # A site that only reaches PyPI can still try every other set.
            if problem.index != PYTORCH:
                raise
            return NoSet(problem.message)
        return self.add(check_fresh(Project(self._project.path, solved.document, self._project.facts)))

    def _without_pins(self) -> Spec:
        """Return the spec with all that its files require listed in it, and with no versions."""
        spec = self._project.spec
        stated = read_all_stated(self._project)
        python = spec.python._replace(
            packages=tuple(map(_without_versions, stated.packages)),
            overrides=tuple(map(_without_versions, stated.overrides)),
            find_links=stated.find_links,
            constraints=(),
            requirements=(),
            project=None,
            extras=(),
            groups=(),
        )
        return spec._replace(python=python, torch=spec.torch and spec.torch._replace(version=""))

    def releases(self, name: str) -> list[Release]:
        # Whoever asks for a second package is about to ask for them all.
        if self._files and name not in self._files:
            in_parallel(self._installable, [other for other in self._packages if other not in self._files])
        return [Release(version, file.uploaded) for version, file in self._installable(name).items()]

    def _installable(self, name: str) -> dict[str, IndexFile]:
        """Return a package's file for each release that a trial can install, oldest first."""
        if name not in self._files:
            found = {}
            for version, files in by_release(self._files_of(name, self._packages[name])).items():
                if file := self._choose(name, list(filter(self._target.allows_python, files))):
                    found[public(version)] = file
            self._files[name] = dict(reversed(found.items()))
        return self._files[name]

    def _choose(self, name: str, files: Sequence[IndexFile]) -> IndexFile | None:
        """Return a release's wheel. Its sdist serves only for a package that is locked as one."""
        if wheel := self._target.best(files):
            return wheel
        if any(source.name == name and source.is_plain_sdist for source in self._lock.extensions.sources):
            return next((file for file in files if not file.is_wheel), None)
        return None

    def _files_of(self, name: str, package: LockedPackage) -> list[IndexFile]:
        if package.url or (name != "torch" and is_torch_binary(name, package)):
            # One is the very file that the team named, and the other moves only with torch.
            return []
        if package.index != PYTORCH:
            return self._indexes.files(name, package.index)
        # A page of PyTorch's index lists one CUDA version only, and an older torch may need another.
        return [*self._indexes.files(name, PYTORCH), *self._indexes.files(name, PYPI)]

    def provides(self, name: str, version: str, module: str, attribute: str | None) -> bool:
        file = self._installable(name).get(version)
        if file is None or not file.is_wheel:
            return False

        path = module.replace(".", "/")
        with open_wheel(file.url, self._indexes.http) as wheel:
            if attribute is None:
                return has_module(wheel.namelist(), path)
            if has_module(wheel.namelist(), f"{path}/{attribute}"):
                return True
            return defines(_source_of(wheel, module), module, attribute)

    def modules_used(self, name: str, version: str, module: str, line: int) -> list[str]:
        file = self._installable(name).get(version)
        if file is None or not file.is_wheel:
            return []
        with open_wheel(file.url, self._indexes.http) as wheel:
            return imports_used(_source_of(wheel, module), line)


def _source_of(wheel: Wheel, module: str) -> bytes:
    """Return the text of a module, which is empty if the wheel has none."""
    path = module.replace(".", "/")
    for member in (f"{path}/__init__.py", f"{path}.py"):
        if member in wheel:
            return wheel.read(member)
    return b""


def _with_limits(spec: Spec, limits: Sequence[Limit]) -> Spec:
    def added(key: str) -> list[str]:
        return [limit.requirement for limit in limits if limit.key == key]

    python = spec.python._replace(
        constraints=(*spec.python.constraints, *added("python.constraints")),
        packages=(*spec.python.packages, *added("python.packages")),
    )
    return spec._replace(python=python, image=spec.image._replace(apt=(*spec.image.apt, *added("image.apt"))))


def _preferring(lock: Lock, versions: Mapping[str, str]) -> Lock:
    """Return the lock with other versions, which a solve then keeps wherever they fit."""
    packages = dict(lock.packages)
    for name, version in versions.items():
        if name in packages and not packages[name].url:
            packages[name] = packages[name]._replace(version=version)
    return lock._replace(packages=packages)


def _without_versions(text: str) -> str:
    if is_direct(text):
        return text
    requirement = Requirement(text)
    requirement.specifier = SpecifierSet()
    return str(requirement)
