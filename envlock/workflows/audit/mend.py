"""Find the smallest upgrade that mends a vulnerability, by solving with it in memory."""

import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.extensions import sources_of
from envlock.locking.options import SolveOptions
from envlock.locking.solve import lock_project
from envlock.model.direct import is_direct
from envlock.model.errors import EnvlockError, SurroundingsError
from envlock.model.findings import Finding
from envlock.model.lock import Lock
from envlock.model.packages import admits
from envlock.model.requirement import requirement_name
from envlock.model.wording import listed
from envlock.packages.index.releases import by_release
from envlock.packages.vulnerabilities import Advisory
from envlock.project import LockedProject
from envlock.project.stated import read_all_stated
from envlock.solver.passed_over import passed_over
from envlock.workflows.audit.examine import Examiner, python_releases

# Each try is a whole solve, and what stops a few releases in a row mostly stops the later ones too.
_MOST_TRIES = 4
# Beyond this many packages, the command takes all of the distro's fixes.
_MOST_APT_NAMES = 5


class WayOut(NamedTuple):
    """Either the values of `--upgrade` that were tried, with the lock that they give, or an `obstacle`."""

    upgrade: tuple[str, ...] = ()
    lock: Lock | None = None
    obstacle: str | None = None


class Mender:
    def __init__(self, project: LockedProject, options: SolveOptions, examiner: Examiner) -> None:
        self._project = project
        self._options = options
        self._examiner = examiner
        self._indexes = sources_of(project, options.settings).indexes
        self._tried: dict[tuple[str, ...], WayOut] = {}

    def command_for(self, upgrade: Sequence[str]) -> str:
        words = ["envlock", "solve"]
        if str(self._project.path) != DEFAULT_FILE:
            words += ["-f", str(self._project.path)]
        if self._options.no_registry:
            words.append("--no-registry")
        for value in upgrade:
            words += ["--upgrade", value]
        return shlex.join(words)

    def for_python(self, advisory: Advisory) -> WayOut:
        """Return the way to the oldest release that is free of the flaw and that can be locked."""
        name = advisory.package
        locked = self._project.lock.packages.get(name)
        if locked is None or locked.url:
            return WayOut(obstacle=f"{name} comes from a URL or a file: name a newer one in its place")

        try:
            versions = self._releases_without(advisory)
        except SurroundingsError as problem:
            return WayOut(obstacle=f"no upgrade could be tried: {problem.message}")
        if not versions:
            return WayOut(obstacle=f"no later release of {name} is known that mends it")

        allowed = [version for version in versions if not self._lines_against(name, version)]
        if not allowed:
            lines = listed(self._lines_against(name, versions[0]))
            return WayOut(obstacle=f"{name} {versions[0]} mends it, but you ask for {lines}; change that")

        ways = []
        for version in allowed[:_MOST_TRIES]:
            ways.append(self._checked(self._try(f"{name}=={version}"), [advisory]))
            if ways[-1].lock:
                return ways[-1]

        cause = self._against_torch(allowed[0]) if name == "torch" else None
        obstacle = f"{name} {allowed[0]} mends it, but cannot be locked"
        if len(ways) > 1:
            obstacle += f", nor can any release up to {allowed[len(ways) - 1]}"
        if len(allowed) > len(ways):
            obstacle += " (later ones were not tried)"
        return WayOut(obstacle=f"{obstacle}: {cause or ways[0].obstacle}")

    def _lines_against(self, name: str, version: str) -> list[str]:
        """Return the team's own requirements that forbid a version. Markers are left to the solve."""
        stated = read_all_stated(self._project)

        def about_it(lines: Sequence[str]) -> list[str]:
            return [line for line in lines if not is_direct(line) and requirement_name(line) == name]

        lines = [*(about_it(stated.overrides) or about_it(stated.packages)), *about_it(stated.constraints)]
        plain = [each for each in map(Requirement, lines) if not each.marker]
        return [f'"{each}"' for each in plain if not admits(str(each.specifier), version)]

    def _against_torch(self, version: str) -> str | None:
        """Return what the pools or the file hold against a release of torch, if they rule out each build."""
        project = self._project
        groups = passed_over(project.spec, project.stack, project.facts, otherwise="")
        reasons = [
            group.reason
            for group in groups
            if any(build.partition("+")[0] == version for build in group.builds)
        ]
        return reasons[0] if reasons and all(reasons) else None

    def _releases_without(self, advisory: Advisory) -> list[str]:
        """Return the later releases that the service holds to be free of a flaw, the oldest first."""
        name = advisory.package
        if name == "torch":
            # Its releases are spread over an index for each CUDA, and the catalog lists them all.
            known = {str(build.version) for build in self._project.facts.torch_builds}
        else:
            files = self._indexes.files(name, self._project.lock.packages[name].index)
            known = {version.partition("+")[0] for version in by_release(files)}

        locked = Version(advisory.version.partition("+")[0])
        later = [str(version) for version in sorted(_parsed(known)) if version > locked]
        advisories = self._examiner.of_releases([(name, version) for version in later])
        flawed = {each.version for each in advisories if each.is_same_as(advisory)}
        return [version for version in later if version not in flawed]

    def for_system(self, advisories: Sequence[Advisory]) -> dict[Advisory, WayOut]:
        """Return the way out of each. One upgrade is tried for all, since each try updates apt's lists."""
        ways = {each: WayOut(obstacle="the distro has no fix yet") for each in advisories}
        fixable = [each for each in advisories if each.fixed_in]
        if not fixable:
            return ways

        names = sorted({each.package for each in fixable})
        if self._options.no_registry:
            tried = WayOut(obstacle="--no-registry keeps envlock from asking the distro's archive")
        elif len(names) > _MOST_APT_NAMES:
            tried = self._try("apt")
        else:
            tried = self._try(*(f"apt:{name}" for name in names))

        remaining = self._examiner.of_system(tried.lock) if tried.lock else []
        for advisory in fixable:
            cause = tried.obstacle
            if any(map(advisory.is_same_as, remaining)):
                cause = "the base's archives do not offer that, or the package is pinned or held"
            ways[advisory] = tried
            if cause:
                ways[advisory] = WayOut(obstacle=f"version {advisory.fixed_in[0]} mends it, but {cause}")
        return ways

    def for_all(self, python: dict[Advisory, WayOut], system: dict[Advisory, WayOut]) -> WayOut:
        """Return one upgrade for everything that can be mended: to each package's highest version."""
        newest: dict[str, Version] = {}
        for way in python.values():
            for value in way.upgrade:
                name, _, version = value.partition("==")
                newest[name] = max(Version(version), newest.get(name, Version(version)))

        upgrade = [f"{name}=={version}" for name, version in sorted(newest.items())]
        upgrade += sorted({value for way in system.values() for value in way.upgrade})
        if not upgrade:
            return WayOut()
        mendable = [advisory for advisory, way in python.items() if way.lock]
        return self._checked(self._try(*upgrade), mendable)

    def also_moved(self, way: WayOut) -> tuple[str, ...]:
        """Return what an upgrade moves besides what it names, as `NAME VERSION`."""
        if way.lock is None:
            return ()
        named = {value.partition("==")[0] for value in way.upgrade}
        before = _versions(self._project.lock)
        moved = [(name, now) for name, now in _versions(way.lock).items() if before.get(name) != now]
        return tuple(f"{name} {now}" for name, now in moved if name not in named)

    def _checked(self, way: WayOut, advisories: Sequence[Advisory]) -> WayOut:
        """Return the way, or an obstacle if its lock still has one of these flaws."""
        if way.lock is None:
            return way
        for found in self._examiner.of_python(way.lock):
            if any(map(found.is_same_as, advisories)):
                return WayOut(obstacle=f"the file holds {found.package} at {found.version}")
        return way

    def _try(self, *upgrade: str) -> WayOut:
        if upgrade not in self._tried:
            self._options.progress(f"trying {' and '.join(upgrade)}")
            self._tried[upgrade] = self._solve(upgrade)
        return self._tried[upgrade]

    def _solve(self, upgrade: tuple[str, ...]) -> WayOut:
        try:
            solved = lock_project(self._project, self._options.freeing(*upgrade))
            doubts = self._new_doubts(solved.findings)
        except SurroundingsError as problem:
            return WayOut(obstacle=f"it could not be tried: {problem.message}")
        except EnvlockError as problem:
            return WayOut(obstacle=problem.message)

        if doubts:
            return WayOut(obstacle=doubts[0].message)
        return WayOut(upgrade, solved.document.lock)

    def _new_doubts(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return what a solve cannot tell, of each kind of which the upgrade brings more."""
        doubts = [each for each in findings if each.undecided]
        counts = Counter(each.code for each in doubts)
        return [each for each in doubts if counts[each.code] > self._standing_doubts[each.code]]

    @cached_property
    def _standing_doubts(self) -> Counter[str]:
        findings = lock_project(self._project, self._options).findings
        return Counter(each.code for each in findings if each.undecided)


def _parsed(versions: set[str]) -> set[Version]:
    parsed = set()
    for version in versions:
        # Old releases have versions such as 2013b, which no installer takes any more.
        with suppress(InvalidVersion):
            parsed.add(Version(version))
    return parsed


def _versions(lock: Lock) -> dict[str, str]:
    return {"the base": lock.base_image, "Python": str(lock.python), **python_releases(lock)}
