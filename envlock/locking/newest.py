"""Find the newest release of each locked package, and what keeps the lock from it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from envlock.locking.completion.wheels import wheels_to_add
from envlock.locking.gather_requirements import gather_requirements
from envlock.locking.options import SolveOptions
from envlock.locking.package_job import PackageJob
from envlock.locking.resolve_packages import Fitting, Misfit, NoResolution, resolve_packages
from envlock.model.packages import admits, release_of
from envlock.model.requirement import requirement_name
from envlock.model.wording import listed
from envlock.packages.family import FAMILY, family_files
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.releases import Releases, by_release
from envlock.packages.index.settings import PYPI
from envlock.packages.targets import target_of
from envlock.project import LockedProject
from envlock.system.parallel import in_parallel
from envlock.system.settings import Settings


class Newest(NamedTuple):
    """`fitting` is the newest release that resolves and fits with the locked torch and Python."""

    newest: str
    fitting: str
    held_by: str | None = None


def newest_versions(project: LockedProject, names: Collection[str], settings: Settings) -> dict[str, Newest]:
    """Look up these locked packages. torch, and those that come from no index, are left out."""
    packages = project.lock.packages
    from_an_index = [name for name in names if name != "torch" and not packages[name].url]
    return in_parallel(_Lookup(project, settings).newest_of, from_an_index)


class _Lookup:
    def __init__(self, project: LockedProject, settings: Settings) -> None:
        self._lock = project.lock
        self._stack = project.stack
        self._target = target_of(self._stack, project.facts)

        gathered = gather_requirements(project, self._lock, SolveOptions(settings))
        wanted = gathered.wanted
        needed = wheels_to_add(project.spec, self._stack, wanted.in_image(self._lock.packages), project.facts)
        added = [text for text in needed if requirement_name(text) in self._lock.packages]
        self._job = PackageJob(
            spec=project.spec,
            wanted=wanted._replace(requirements=(*wanted.requirements, *added)),
            facts=project.facts,
            indexes=gathered.sources.indexes.for_suffix(self._lock.suffix),
        )
        self._all_upgraded = self._resolve(self._job._replace(upgrade=frozenset(FAMILY)))

    def newest_of(self, name: str) -> Newest:
        locked = self._lock.packages[name].version
        releases = self._releases_of(name)
        newest = max(locked, next(iter(releases), locked), key=release_of)
        if release_of(newest) == release_of(locked):
            return Newest(locked, locked)

        outcome = self._all_upgraded
        if name not in outcome.files:
            # The newest releases of its dependents no longer need it, but the locked ones do.
            others = {other: pin for other, pin in self._lock.packages.items() if other != name}
            outcome = self._resolve(self._job._replace(kept=others, upgrade=frozenset([name])))
        if name not in outcome.files:
            return Newest(newest, locked, "nothing requires it any more")

        fitting = outcome.files[name].locked.version
        if release_of(fitting) >= release_of(newest):
            return Newest(fitting, fitting)
        return Newest(newest, fitting, "; ".join(self._obstacles(name, releases, outcome)))

    def _resolve(self, job: PackageJob) -> Fitting:
        torch = self._lock.packages.get("torch")
        outcome = resolve_packages(job, self._stack, torch.index if torch else PYPI)
        if isinstance(outcome, Misfit | NoResolution):
            raise outcome.refusal
        assert isinstance(outcome, Fitting), "torch was not free to move"
        return outcome

    def _releases_of(self, name: str) -> Releases:
        index = self._lock.packages[name].index
        indexes = self._job.indexes
        if name in FAMILY and self._stack.torch:
            return by_release(family_files(name, self._stack.torch, index, self._target, indexes))
        return by_release(indexes.files(name, index))

    def _obstacles(self, name: str, releases: Releases, outcome: Fitting) -> list[str]:
        """Return what rules out the releases that are newer than the resolved one, the newest's first."""
        resolved = outcome.files[name].locked
        causes = []
        for version, files in releases.items():
            if release_of(version) <= release_of(resolved.version):
                break
            if cause := self._plain_obstacle(name, version, files) or outcome.held_back.get(name):
                causes.append(cause)
            elif resolved.via:
                causes.append(listed(resolved.via, 4))
            else:
                causes.append("what it requires clashes with torch or another package")
        return list(dict.fromkeys(causes))

    def _plain_obstacle(self, name: str, version: str, files: Sequence[IndexFile]) -> str | None:
        """Return what rules out one release by itself: a line of the file, its date or its files."""
        wanted = self._job.wanted
        requirements = wanted.overrides if name in wanted.overridden else wanted.requirements
        for text in (*requirements, *wanted.constraints):
            if requirement_name(text) == name and self._forbids(Requirement(text), version):
                return f'"{text}"'

        if (day := wanted.exclude_newer) and all(_is_later(file, day) for file in files):
            return f'python.exclude_newer is "{day}"'

        if not any(self._installs(file) for file in files):
            return f"later releases do not support {self._target}"
        return None

    def _forbids(self, requirement: Requirement, version: str) -> bool:
        if requirement.marker and not requirement.marker.evaluate(self._target.markers):
            return False
        return not admits(str(requirement.specifier), version)

    def _installs(self, file: IndexFile) -> bool:
        if file.is_wheel:
            return self._target.takes(file)
        return self._target.allows_python(file)


def _is_later(file: IndexFile, cutoff: str) -> bool:
    """Say whether a file was uploaded after a day or a moment. Its whole day counts as after a moment."""
    if not file.uploaded:
        return False
    if "T" in cutoff:
        return file.uploaded >= cutoff.partition("T")[0]
    return file.uploaded > cutoff
