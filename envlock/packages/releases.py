"""A package's releases on the index, and single releases read without resolving."""

# Some imports are deferred, so that a solve starts its resolver sooner.
# ruff: noqa: PLC0415

from collections.abc import Iterable

from envlock.model.errors import Refusal
from envlock.model.facts import Facts
from envlock.model.findings import error
from envlock.model.packages import PackageFacts, admits
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.fit.listing import wheel_rows
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.targets import ANY_GLIBC, InstallTarget, target_of
from envlock.rules.packages.bundled import bundled_library
from envlock.rules.packages.check import describe_package
from envlock.rules.packages.known import COMPANIONS, is_exact, release_rows
from envlock.rules.packages.libraries import lent_by_torch
from envlock.rules.packages.wheels import obstacle

_PYTHONS = [Dotted(f"3.{minor}") for minor in (12, 11, 13, 10, 14, 9, 15, 8, 7)]


def by_release(files: Iterable[IndexFile], specifier: str = "") -> dict[str, list[IndexFile]]:
    """Group files by release, newest first. Pre-releases and yanked files count only for an exact version."""
    from packaging.version import InvalidVersion, Version

    exact = is_exact(PackageFacts("", specifier))
    releases: dict[str, list[IndexFile]] = {}
    for file in files:
        if exact or not file.yanked:
            releases.setdefault(file.version, []).append(file)

    versions = {}
    for text in releases:
        try:
            version = Version(text)
        except InvalidVersion:
            continue
        if (exact or not version.is_prerelease) and admits(specifier, text):
            versions[text] = version
    return {text: releases[text] for text in sorted(versions, key=versions.__getitem__, reverse=True)}


def any_wheel(files: list[IndexFile], target: InstallTarget) -> IndexFile | None:
    """Return the target's wheel, else one for another Python or glibc: they are built alike."""
    others = (InstallTarget(python, target.platform, ANY_GLIBC) for python in (target.python, *_PYTHONS))
    return target.best(files) or next(filter(None, (other.best(files) for other in others)), None)


def read_package(requirement: str, stack: Stack, indexes: Indexes, facts: Facts) -> PackageFacts:
    """Return the facts of the newest admitted release that installs. One with no wheel stays as described."""
    from envlock.packages.fit.contents import contents_of
    from envlock.packages.fit.facts import facts_of_wheel, measured

    described = describe_package(requirement, facts)
    name = described.name
    version = described.version or ""
    from_elsewhere = "+" in version or (name in COMPANIONS and not (stack.torch and stack.torch.on_pypi))
    if (
        from_elsewhere
        or bundled_library(name)
        or (name == "triton" and stack.torch)
        or (not is_exact(described) and release_rows(described, facts))
    ):
        return described

    releases = by_release(indexes.files(name, indexes.home_of(name)), version)
    if not releases:
        message = f"the index has no release that {requirement!r} admits"
        raise Refusal(error("package-not-found", "python", message, "check the name and the version"))

    version = _newest_that_installs(described, releases, stack, facts)
    target = target_of(stack._replace(python=stack.python or _PYTHONS[0]), facts)
    if not (file := any_wheel(releases[version], target)):
        return described._replace(version=version)

    package = facts_of_wheel(name, version, contents_of(file, indexes), target)
    if "[" in requirement:
        package = package._replace(cuda=package.cuda or described.cuda, brings=described.brings)
    return without_lent_libraries(measured(package, (), facts), stack)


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
