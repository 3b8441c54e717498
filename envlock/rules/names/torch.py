"""From a torch version and suffix, as given, to the catalog's build."""

from functools import lru_cache

from envlock.model.facts import Facts
from envlock.model.hardware import MACHINES, Platform
from envlock.model.tables.stack import TorchOnPypi
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted


@lru_cache(maxsize=1024)
def find_build(version: Dotted | None, suffix: str | None, platform: Platform, facts: Facts) -> TorchBuild:
    """Find the build that pip would choose: 2.8 is the newest 2.8.x, and no suffix is the build on PyPI.

    A build that the catalog lacks comes back with its facts unknown.
    """
    unknown = TorchBuild(version, suffix, platform)
    if version is None:
        return unknown
    releases = [build for build in facts.torch_builds if build.version and build.version.starts_with(version)]
    same = [build for build in releases if build.platform == platform]
    for build in same:
        if build.suffix == suffix or (suffix is None and build.on_pypi):
            return build

    if not releases:
        # The catalog has each release of the series that it spans; only the last few may have got new ones.
        settled = sorted({build.version.series for build in facts.torch_builds if build.version})[:-3]
        skipped = settled and settled[0] <= version.series <= settled[-1]
        return unknown._replace(published="no") if skipped else unknown

    unknown = unknown._replace(version=releases[0].version)
    if suffix is None and _pypi_variant(unknown, facts) == "cpu":
        return unknown._replace(suffix="cpu", published="yes", on_pypi=True)
    return unknown._replace(published="no") if never_built(unknown, facts) else unknown


def never_built(build: TorchBuild, facts: Facts) -> bool:
    """Say whether a build that the catalog lacks is known not to exist, and not merely unseen.

    That needs the release's index or build matrix to be known, and no trace of the suffix in its series, or
    none on its platform in any release.
    """
    if not build.version or build.suffix in (None, "cpu"):
        return False
    series = [each for each in facts.torch_builds if each.version and each.version[:2] == build.version[:2]]
    if not any(each.published in ("yes", "matrix") and not each.on_pypi for each in series):
        return False
    platforms = {each.platform for each in facts.torch_builds if each.suffix == build.suffix}
    return build.platform not in platforms or all(each.suffix != build.suffix for each in series)


def _pypi_variant(build: TorchBuild, facts: Facts) -> str | None:
    key = build.version, MACHINES[build.platform]
    rows = facts.table(TorchOnPypi)
    return next((row.pypi_variant for row in rows if (row.torch, row.platform) == key), None)


def published_builds(platform: Platform, facts: Facts, after: Dotted | None = None) -> list[TorchBuild]:
    """Return the builds known to exist, newest first."""
    builds = facts.torch_builds_after(after) if after else facts.torch_builds
    return [build for build in builds if build.platform == platform and build.published in ("yes", "matrix")]
