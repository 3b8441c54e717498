"""A resolver that takes only wheels goes back years for one without a word. This notices."""

from collections.abc import Iterator
from typing import NamedTuple

from envlock.model.findings import Finding, error
from envlock.model.packages import release_of
from envlock.packages.audit.run import in_parallel
from envlock.packages.cache import remembered
from envlock.packages.family import FAMILY
from envlock.packages.index.client import Indexes
from envlock.packages.job import Job
from envlock.packages.outcomes import Fitting
from envlock.packages.releases import by_release
from envlock.packages.resolvers.resolution import Request, Unresolvable
from envlock.packages.resolvers.wheels import run
from envlock.packages.targets import Target, target_of
from envlock.rules.packages.check import describe_package


class Blocked(NamedTuple):
    """The newest release, and the packages with no wheel that keep it out."""

    newest: str = ""
    source_only: tuple[str, ...] = ()


def stale_for_want_of_wheels(job: Job, outcome: Fitting) -> Iterator[Finding]:
    """Errors for the requested packages that were newly locked at an old release for that reason."""
    target, wheels = target_of(outcome.stack, job.facts), outcome.files
    names = [name for name in job.requested if name in wheels and name not in (*job.kept, *FAMILY)]

    def look(name: str) -> Blocked:
        specifier = describe_package(job.requested[name], job.facts).version or ""
        locked = wheels[name].locked
        key = f"{specifier} {locked.sha256} {target} {job.compiled} {job.indexes.settings.wheelhouse}"
        return remembered(
            Blocked, key, lambda: _blocked(name, specifier, locked.version, locked.index, target, job)
        )

    for name, blocked in in_parallel(look, names).items():
        if blocked.source_only:
            old, lacking = wheels[name].locked.version, ", ".join(blocked.source_only)
            cause = "has no wheel" if lacking == name else f"needs {lacking}, which has no wheel"
            listed = ", ".join(f'"{each}"' for each in blocked.source_only)
            yield error(
                "package-source-only",
                "python",
                f"{name} {blocked.newest} {cause}, and the newest release that needs only wheels is {old}",
                f'to build it in the image, add {listed} to build.extensions; or ask for "{name}=={old}"',
            )


def _blocked(name: str, specifier: str, locked: str, index: str, target: Target, job: Job) -> Blocked:
    releases = by_release(job.indexes.files(name, index), specifier)
    newer = [version for version in releases if release_of(version)[:2] > release_of(locked)[:2]]
    if not newer:
        return Blocked()
    if not any(file.is_wheel for file in releases[newer[0]]):
        return Blocked(newer[0], (name,))
    if not target.best(releases[newer[0]]):
        return Blocked()
    try:
        run(Request((f"{name}=={newer[0]}",), target, excluded=(*job.compiled, *FAMILY)), job.indexes)
    except Unresolvable as problem:
        return Blocked(
            newer[0], tuple(each for each in problem.source_only if _never_compiled(each, job.indexes))
        )
    return Blocked()


def _never_compiled(name: str, indexes: Indexes) -> bool:
    """A package with wheels for some platforms merely lacks the target's, and an older set is the answer."""
    files = indexes.files(name, indexes.home_of(name))
    return all(file.name.endswith("-any.whl") for file in files if file.is_wheel)
