"""Keep the resolver from the releases that do not fit a stack."""

from collections.abc import Sequence

from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.packages import PackageFacts, release_of
from envlock.model.stack import Stack
from envlock.packages.index.client import Indexes
from envlock.packages.index.releases import by_release
from envlock.packages.index.settings import PYTORCH
from envlock.packages.resolvers.resolution import Resolved
from envlock.packages.single_release import read_package
from envlock.packages.targets import InstallTarget
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.fit import BETWEEN_PACKAGES, OLD_NUMPY, sorted_releases
from envlock.rules.packages.gpus import ceilings
from envlock.rules.packages.known import library_ranges
from envlock.rules.packages.labels import from_labels
from envlock.system.parallel import in_parallel

_RELEASES_READ_AT_ONCE = 10


class RuledOut:
    """Collects further `constraints` for the resolver, and the packages that it may take only as wheels."""

    def __init__(self, stack: Stack, target: InstallTarget, indexes: Indexes, facts: Facts) -> None:
        self.constraints: list[str] = []
        self.wheels_only: list[str] = []
        self._stack = stack
        self._target = target
        self._indexes = indexes
        self._facts = facts

    def could_help(self, name: str) -> bool:
        """Say whether another release of a package might fit."""
        if any(ceilings(name, self._stack, self._facts)):
            return True

        known = library_ranges(name, self._facts)
        if known and all(self._errors_of(release) for release in known):
            return False

        # A name such as cupy-cuda13x fixes the CUDA of every release.
        return not from_labels(PackageFacts(name)).cuda

    def add(self, name: str, release: Resolved, errors: Sequence[Finding], *, read_older: bool) -> None:
        """Rule out a release that has these errors, and all others that are known not to fit.

        With `read_older`, the next older releases are read too, which saves a resolution for each.
        """
        # Where two packages clash, the rule itself says which limit mends it.
        proposed = [each.proposes for each in errors if each.code in BETWEEN_PACKAGES and each.proposes]
        if proposed:
            self.constraints += proposed
            return

        # An old sdist would seem to fit, only because it has no binary to read.
        if self._target.best(release.files) and name not in self.wheels_only:
            self.wheels_only.append(name)

        if name == "numpy":
            self.constraints.append(OLD_NUMPY)
        else:
            self.constraints.append(f"{name}!={release.version}")
        if read_older:
            self.constraints += self._older_with_same_fault(name, release, errors)
        self.constraints += [name + ceiling for ceiling in ceilings(name, self._stack, self._facts)]

        # The catalog describes the public releases. A team's own may differ under the same version.
        if self._indexes.wheelhouse is None and release.index not in self._indexes.extras:
            self.constraints += self._limits_from_catalog(name)

    def _limits_from_catalog(self, name: str) -> list[str]:
        """Return constraints against the releases that the catalog fails, or is too young to know."""
        fitting, failing = sorted_releases(PackageFacts(name), self._stack, self._facts)
        limits = [f"{name}!={release.version}" for release in failing if release.version]

        known = (*fitting, *failing, *library_ranges(name, self._facts))
        if versions := [release.version for release in known if release.version]:
            limits.append(f"{name}>={min(versions, key=release_of)}")
        return limits

    def _older_with_same_fault(self, name: str, release: Resolved, errors: Sequence[Finding]) -> list[str]:
        if not release.files or release.index == PYTORCH:
            return []
        codes = {finding.code for finding in errors}

        def has_the_fault(version: str) -> bool:
            package = read_package(f"{name}=={version}", self._stack, self._indexes, self._facts)
            return any(finding.code in codes for finding in self._errors_of(package))

        older = by_release(self._indexes.files(name, release.index), f"<{release.version}")
        faulty = in_parallel(has_the_fault, list(older)[:_RELEASES_READ_AT_ONCE])
        return [f"{name}!={version}" for version in faulty if faulty[version]]

    def _errors_of(self, package: PackageFacts) -> tuple[Finding, ...]:
        return errors_of(package, self._stack, self._facts)
