"""`check --online`: the packages of a stack, as the index shows them."""

from collections.abc import Iterable
from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.locking.online_set import resolve_set
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, verdict_of
from envlock.model.packages import PackageFacts
from envlock.model.requirement import parse_requirement
from envlock.model.stack import Stack
from envlock.packages.family import FAMILY
from envlock.packages.fit.listing import wheel_rows
from envlock.packages.index.client import Indexes
from envlock.packages.index.releases import by_release
from envlock.packages.single_release import read_package
from envlock.rules.judge import findings_of
from envlock.rules.packages.known import describe_package
from envlock.system.parallel import in_parallel
from envlock.system.settings import Settings


class SeenOnline(NamedTuple):
    """The stack as the index shows it, and the facts with the index's listing of wheels.

    `findings` are those that no rule repeats. `kernels_read` names the packages whose wheels were scanned.
    """

    stack: Stack
    facts: Catalog
    findings: tuple[Finding, ...]
    kernels_read: tuple[str, ...] = ()


def read_packages(
    requirements: Iterable[str], stack: Stack, facts: Catalog, settings: Settings
) -> SeenOnline:
    """Read each named package from the index, and then judge them together with all that they bring."""
    indexes = Indexes(settings)
    absent: dict[str, tuple[Finding, ...]] = {}

    def read(requirement: str) -> PackageFacts:
        try:
            return read_package(requirement, stack, indexes, facts)
        except Refusal as refusal:
            absent[requirement] = refusal.findings
            return describe_package(requirement, facts)

    found = in_parallel(read, list(requirements))
    rows = []
    for name, version in ((each.name, each.version or "") for each in found.values()):
        if name not in FAMILY and "+" not in version:
            rows += wheel_rows(name, by_release(indexes.files(name, indexes.home_of(name)), version))

    lacking = [finding for requirement in found for finding in absent.get(requirement, ())]
    named = stack._replace(packages=tuple(found.values()))
    facts = facts.with_wheels(rows)
    # A local version is on no index that is asked here, and a stack that fails needs no more reasons.
    together = [
        f"{package.name}=={package.version}" if requirement.endswith(".whl") else requirement
        for requirement, package in found.items()
        if "+" not in requirement
    ]
    if lacking or not together or verdict_of(findings_of(named, facts)) == "fails":
        return SeenOnline(named, facts, tuple(lacking))

    resolved = resolve_set([parse_requirement(each) for each in together], stack, facts, indexes)
    whole = named._replace(packages=(*named.packages, *resolved.brought))
    return SeenOnline(whole, facts, resolved.findings, resolved.kernels_read)
