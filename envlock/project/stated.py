"""Reading what a lock file takes from other files."""

# The readers import `packaging`, which offline commands with no such file do without.
# ruff: noqa: PLC0415

from functools import lru_cache

from envlock.model.errors import InputError
from envlock.model.lock import Lock
from envlock.project import Project
from envlock.requirements.stated import Stated


# The steps of one command must all see the same requirements, even if a file is saved while it runs.
@lru_cache(maxsize=16)
def read_stated(project: Project) -> Stated:
    """Return what the requirements files, the team's own project and the parent file ask for."""
    python = project.spec.python
    stated = Stated(inherited=_choices_of(project.parent_lock))
    if not (python.requirements or python.project):
        return stated

    from envlock.requirements.own_project import read_own_project
    from envlock.requirements.pip_files import read_requirements

    for number, name in enumerate(python.requirements):
        if not (project.folder / name).is_file():
            fix = "give the path from the lock file's folder"
            raise project.document.invalid(("python", "requirements", number), f"there is no {name}", fix)
        stated = stated.plus(read_requirements(project.folder / name, project.folder))

    if not python.project:
        return stated
    try:
        return stated.plus(read_own_project(python, project.folder))
    except InputError as problem:
        raise project.document.invalid(("python", "project"), str(problem), problem.fix) from None


def read_all_stated(project: Project) -> Stated:
    """Return what `[python]` itself lists, followed by what the other files ask for."""
    python = project.spec.python
    own = Stated(
        packages=python.packages,
        constraints=python.constraints,
        overrides=python.overrides,
        find_links=python.find_links,
    )
    return own.plus(read_stated(project))


def _choices_of(lock: Lock | None) -> tuple[str, ...]:
    """Return a line for each version that a parent's lock has chosen."""
    if lock is None:
        return ()
    versions = (f"{name} {package.commit or package.version}" for name, package in lock.packages.items())
    return (lock.base_image, f"python {lock.python}", f"torch {lock.torch} {lock.suffix}", *versions)
