"""What pip and uv take where a stack leaves a version open."""

import re

from envlock.model.facts import Facts
from envlock.model.packages import PackageFacts, admits, release_of
from envlock.model.stack import Stack
from envlock.model.tables.packages import PackageWheel
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.rules.names.torch import find_build
from envlock.rules.packages.bundled import bundled_library
from envlock.rules.packages.known import (
    describe_package,
    is_exact,
    release_rows,
    releases_of,
    thresholds,
    with_limits,
)
from envlock.rules.packages.wheels import from_torchs_index, obstacle, wheel_rows_of


def torch_taken(stack: Stack, facts: Facts) -> TorchBuild | None:
    """Return the release that a package pins: of the stack's suffix, else of the package's, else PyPI's."""
    torch = stack.torch
    for package in () if torch and torch.version else filter(is_exact, stack.packages):
        if pin := re.match(r"==([0-9]+(?:\.[0-9]+){2})(?:,|$)", releases_of(package, facts)[0].torch or ""):
            label = re.search(r"\+(cu[0-9]{2,3}|cpu)$", package.version or "")
            own_suffix = label[1] if label else None
            suffix = torch.suffix if torch else own_suffix
            return find_build(Dotted(pin[1]), suffix, stack.platform, facts)
    return torch


def release_taken(package: PackageFacts, stack: Stack, facts: Facts) -> PackageFacts:
    """Return the newest release in a range that installs and does not refuse the torch."""
    torch = stack.torch
    # Where torch pins the package or the libraries that it brings, the installer goes back until they agree.
    tied = torch and (package.brings or package.name == "triton" or bundled_library(package.name))
    if is_exact(package) or package.measured or tied or (torch and not torch.version):
        return package
    if not (rows := wheel_rows_of(package, facts)):
        limits = [since for since in thresholds(package.name, facts) if admits(package.version or "", since)]
        return (
            describe_package(f"{package.name}>={max(limits, key=release_of)}", facts) if limits else package
        )

    asks = {row.version: row.torch for row in release_rows(PackageFacts(package.name), facts)}

    def rank(row: PackageWheel) -> tuple[bool, bool, bool]:
        return (
            not torch or admits(asks.get(row.version, ""), str(torch.version)),
            from_torchs_index(package._replace(version=row.version), torch, facts),
            not obstacle(package, row, stack, facts),
        )

    version = max(rows, key=rank).version
    # What its extras said of it must stay.
    return (
        describe_package(f"{package.name}=={version}", facts)
        if asks
        else with_limits(package._replace(version=version), facts)
    )
