"""The package that the catalog names for a module, a library or a program that an image lacks."""

from envlock.explain.breakage import Breakage
from envlock.locking.completion.system import apt_package_of
from envlock.model.requirement import requirement_name
from envlock.model.tables.image import ModuleHome, SystemProgram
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
        rows = project.facts.table(SystemProgram)
        package = next((row.package for row in rows if row.program == breakage.name), None)

    if package is None or project.spec.image.system == "manual":
        return None
    return Limit(package, package, "image.apt", f"it holds {breakage.name}")


def addition_for_module(module: str, project: LockedProject) -> Limit | None:
    for row in project.facts.table(ModuleHome):
        if f"{module}.".startswith(f"{row.module}."):
            reason = f"it holds {row.module}, which nothing else provided"
            return Limit(row.requirement, requirement_name(row.requirement), "python.packages", reason)
    return None
