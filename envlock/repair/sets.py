"""The sets of packages that a repair may try: each is what `solve` would lock under some limits."""

import ast
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envlock.binaries.archives import open_wheel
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
        self._wheels: dict[str, dict[str, IndexFile]] = {}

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
        if self._wheels and name not in self._wheels:
            in_parallel(self._wheels_of, [other for other in self._packages if other not in self._wheels])
        return [Release(version, wheel.uploaded) for version, wheel in self._wheels_of(name).items()]

    def _wheels_of(self, name: str) -> dict[str, IndexFile]:
        """Return a package's wheel for each release that has one for the image, oldest first."""
        if name not in self._wheels:
            wheels = {}
            for version, files in by_release(self._files_of(name, self._packages[name])).items():
                if wheel := self._target.best(filter(self._target.allows_python, files)):
                    wheels[public(version)] = wheel
            self._wheels[name] = dict(reversed(wheels.items()))
        return self._wheels[name]

    def _files_of(self, name: str, package: LockedPackage) -> list[IndexFile]:
        if package.url or (name != "torch" and is_torch_binary(name, package)):
            # One is the very file that the team named, and the other moves only with torch.
            return []
        if package.index != PYTORCH:
            return self._indexes.files(name, package.index)
        # A page of PyTorch's index lists one CUDA version only, and an older torch may need another.
        return [*self._indexes.files(name, PYTORCH), *self._indexes.files(name, PYPI)]

    def provides(self, name: str, version: str, module: str, attribute: str | None) -> bool:
        file = self._wheels_of(name).get(version)
        if file is None:
            return False

        path = module.replace(".", "/")
        with open_wheel(file.url, self._indexes.http) as wheel:
            members = wheel.namelist()
            if attribute is None:
                return _has_module(members, path)
            if _has_module(members, f"{path}/{attribute}"):
                return True
            sources = [member for member in (f"{path}/__init__.py", f"{path}.py") if member in wheel]
            return any(_defines(wheel.read(member), module, attribute) for member in sources)


def _has_module(members: Sequence[str], path: str) -> bool:
    pattern = re.compile(rf"{re.escape(path)}(?:/.+|\.py|(?:\.[\w-]+)?\.so)")
    return any(map(pattern.fullmatch, members))


def _defines(source: bytes, module: str, name: str) -> bool:
    """Say whether a module binds a name, or lists it as a string, as modules that import lazily do."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return False

    optional = _optional_imports(tree, module.partition(".")[0])
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(bound) | ast.AsyncFunctionDef(bound) | ast.ClassDef(bound):
                pass
            case ast.Name(bound, ast.Store()) | ast.Constant(str(bound)):
                pass
            case ast.alias(imported, renamed) if node not in optional:
                bound = renamed or imported
            case _:
                continue
        if bound == name:
            return True
    return False


def _optional_imports(tree: ast.Module, package: str) -> set[ast.alias]:
    """Return the names that a module tries to import from another package, and may well not get."""
    tried = [line for node in ast.walk(tree) if isinstance(node, ast.Try) for line in node.body]
    return {
        name
        for line in tried
        if isinstance(line, ast.ImportFrom) and line.module and not line.level
        if line.module.partition(".")[0] != package
        for name in line.names
    }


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
