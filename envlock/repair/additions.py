"""The package that the catalog names for a module, a library or a program that an image lacks."""

from envlock.explain.breakage import Breakage
from envlock.explain.python_faults import home_of, package_of_program
from envlock.locking.completion.system import apt_package_of
from envlock.model.requirement import requirement_name
from envlock.project import LockedProject
from envlock.repair.lab import Limit


def addition_for(breakage: Breakage, project: LockedProject) -> Limit | None:
    """Return what to add for a failure. A package is never guessed from the name of a module."""
    if breakage.kind == "missing-module" and breakage.module:
        return addition_for_module(breakage.module, project)

    package = None
    if breakage.kind == "missing-library" and breakage.name:
        package = apt_package_of(breakage.name, project.lock.base.distro, project.facts)
    elif breakage.kind == "missing-program":
        package = package_of_program(breakage.name, project.facts)

    if package is None or project.spec.image.system == "manual":
        return None
    return Limit(package, package, "image.apt", f"it holds {breakage.name}")


def addition_for_module(module: str, project: LockedProject) -> Limit | None:
    home = home_of(module, project.facts)
    if home is None:
        return None
    reason = f"it holds {home.module}, which nothing else provided"
    return Limit(home.requirement, requirement_name(home.requirement), "python.packages", reason)
