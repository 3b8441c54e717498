"""Read one release of a package from its wheel, without resolving its dependencies."""

from envlock.model.errors import Refusal
from envlock.model.facts import Facts
from envlock.model.findings import error
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.fit.contents import contents_of
from envlock.packages.fit.facts import facts_of_wheel, measured
from envlock.packages.fit.listing import wheel_rows
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.releases import any_wheel, by_release
from envlock.packages.targets import target_of
from envlock.rules.packages.bundled import bundled_library
from envlock.rules.packages.known import COMPANIONS, describe_package, is_exact, release_rows
from envlock.rules.packages.libraries import lent_by_torch
from envlock.rules.packages.wheels import obstacle

_USUAL_PYTHON = Dotted("3.12")


def read_package(requirement: str, stack: Stack, indexes: Indexes, facts: Facts) -> PackageFacts:
    """Return the facts of the newest release that a requirement admits and that installs on the stack.

    A release with no wheel to read is described by its name and the catalog.
    """
    described = describe_package(requirement, facts)
    if _is_left_to_the_catalog(described, stack, facts):
        return described

    name = described.name
    releases = by_release(indexes.files(name, indexes.home_of(name)), described.version or "")
    if not releases:
        message = f"the index has no release that {requirement!r} admits"
        raise Refusal(error("package-not-found", "python", message, "check the name and the version"))

    version = _newest_that_installs(described, releases, stack, facts)
    target = target_of(stack._replace(python=stack.python or _USUAL_PYTHON), facts)
    if not (file := any_wheel(releases[version], target)):
        return described._replace(version=version)

    package = facts_of_wheel(name, version, contents_of(file, indexes), target)
    if "[" in requirement:
        # An extra such as [cuda12] brings wheels that this one does not show.
        package = package._replace(cuda=package.cuda or described.cuda, brings=described.brings)
    return without_lent_libraries(measured(package, (), facts), stack)


def _is_left_to_the_catalog(package: PackageFacts, stack: Stack, facts: Facts) -> bool:
    """Say whether the default index's wheel is the wrong one to read, or adds nothing to the catalog."""
    has_pypis_torch = stack.torch and stack.torch.on_pypi
    if "+" in (package.version or "") or (package.name in COMPANIONS and not has_pypis_torch):
        return True
    if bundled_library(package.name) or (package.name == "triton" and stack.torch):
        return True
    return not is_exact(package) and bool(release_rows(package, facts))


def without_lent_libraries(package: PackageFacts, stack: Stack) -> PackageFacts:
    """Return a package that was read apart from torch, without the needs that other wheels will meet."""
    lent = package.needs if package.brings else lent_by_torch(package, stack.torch)
    return package._replace(needs=tuple(library for library in package.needs if library not in lent))


def _newest_that_installs(
    package: PackageFacts, releases: dict[str, list[IndexFile]], stack: Stack, facts: Facts
) -> str:
    """Return the newest release that installs, or the newest of all if none does."""
    for version, files in releases.items():
        if not any(
            obstacle(package, row, stack, facts) for row in wheel_rows(package.name, {version: files})
        ):
            return version
    return next(iter(releases))
