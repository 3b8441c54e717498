"""Reading what a lock file takes from other files."""

# The readers import `packaging`, which offline commands with no such file do without.
# ruff: noqa: PLC0415

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from envlock.model.direct import is_direct
from envlock.model.errors import InputError
from envlock.model.lock import Lock
from envlock.project import Project
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.stated import Stated


# The steps of one command must all see the same requirements, even if a file is saved while it runs.
@lru_cache(maxsize=16)
def read_stated(project: Project) -> Stated:
    """Return what the requirements files, the team's own project and the parent file ask for."""
    python = project.spec.python
    stated = Stated(inherited=_choices_of(project.parent_lock))
    own = (*python.packages, *project.spec.build.extensions)
    if not (python.requirements or python.project or any(map(is_direct, own))):
        return stated

    from envlock.requirements.own_project import read_own_project, read_path_packages
    from envlock.requirements.pip_files import read_requirements

    for number, name in enumerate(python.requirements):
        if not (project.folder / name).is_file():
            fix = "give the path from the lock file's folder"
            raise project.document.invalid(("python", "requirements", number), f"there is no {name}", fix)
        stated = stated.plus(read_requirements(project.folder / name, project.folder))

    if python.project:
        with _blaming(project, "python", "project"):
            stated = stated.plus(read_own_project(python, project.folder))

    # The extensions are read alone first, so that a fault in one is reported at its own key.
    with _blaming(project, "build", "extensions"):
        read_path_packages(project.spec.build.extensions, project.folder)
    with _blaming(project, "python", "packages"):
        return stated.plus(read_path_packages((*own, *stated.packages), project.folder))


@contextmanager
def _blaming(project: Project, *key: str) -> Iterator[None]:
    """Point an error in another file to the key that leads there."""
    try:
        yield
    except InputError as problem:
        raise project.document.invalid(key, str(problem), problem.fix) from None


def read_all_stated(project: Project) -> Stated:
    """Return what `[python]` itself lists, followed by what the other files ask for."""
    python = project.spec.python
    own = Stated(
        packages=python.packages,
        constraints=python.constraints,
        overrides=python.overrides,
        find_links=python.find_links,
        indexes=tuple(NamedIndex("", "python.indexes", name) for name in python.indexes),
    )
    return own.plus(read_stated(project))


def _choices_of(lock: Lock | None) -> tuple[str, ...]:
    """Return a line for each version that a parent's lock has chosen."""
    if lock is None:
        return ()
    versions = (f"{name} {package.commit or package.version}" for name, package in lock.packages.items())
    return (lock.base_image, f"python {lock.python}", f"torch {lock.torch} {lock.suffix}", *versions)
