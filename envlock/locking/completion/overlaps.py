"""Two wheels that write one file. Whichever is installed last would win, and break the other."""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, note, warning
from envlock.model.packages import LockedPackage
from envlock.model.tables.image import Substitute
from envlock.packages.fit.footprint import Footprint


class Overlaps(NamedTuple):
    """`replaced` gives, for each package to leave out, the one that stands in for it."""

    replaced: dict[str, str]
    findings: list[Finding]


def settle_overlaps(
    packages: Mapping[str, LockedPackage],
    footprints: Mapping[str, Footprint],
    requested: Collection[str],
    facts: Facts,
) -> Overlaps:
    replaced = _substitutions(packages, requested, facts)
    findings = [
        note(
            "package-replaced",
            "python",
            f"{name} is left out: {other} installs the same files, and stands in for it",
        )
        for name, other in replaced.items()
    ]

    claimants: dict[str, list[str]] = {}
    for name in sorted(footprints.keys() - replaced.keys()):
        for path in footprints[name].claims:
            claimants.setdefault(path, []).append(name)

    clashes: dict[tuple[str, str], str] = {}
    for path, names in claimants.items():
        for one, other in combinations(names, 2):
            if footprints[one].claims[path] != footprints[other].claims[path]:
                clashes.setdefault((one, other), path)
    return Overlaps(replaced, findings + [_clash(*pair, path, packages) for pair, path in clashes.items()])


def _substitutions(
    packages: Mapping[str, LockedPackage], requested: Collection[str], facts: Facts
) -> dict[str, str]:
    """Choose which packages give way to one that stands in for them.

    One that the file asks for stays, where it can stand in. Otherwise the catalog's order decides.
    """
    rows = [row for row in facts.table(Substitute) if row.package in packages]
    replaced: dict[str, str] = {}
    for row in sorted(rows, key=lambda row: row.package not in requested):
        if row.package not in replaced:
            replaced = {
                name: row.package if other in row.stands_for else other for name, other in replaced.items()
            }
            replaced |= {name: row.package for name in row.stands_for if name in packages}
    return replaced


def _clash(one: str, other: str, path: str, packages: Mapping[str, LockedPackage]) -> Finding:
    def with_cause(name: str) -> str:
        return f"{name} (for {packages[name].via[0]})" if packages[name].via else name

    message = f"{with_cause(one)} and {with_cause(other)} each install their own {path}"
    shares_a_parent = set(packages[one].via) & set(packages[other].via)
    if shares_a_parent or one in packages[other].via or other in packages[one].via:
        return warning("package-files-clash", "python", f"{message}; their makers install them together")

    module = path.removesuffix(".py")
    if module.isidentifier() and not any(module.lower().replace("_", "-") in name for name in (one, other)):
        return warning(
            "package-files-clash", "python", f"{message}, which looks like a stray file that neither needs"
        )
    fix = f"keep one: to leave {other} out, add \"{other}; sys_platform == 'never'\" to python.overrides"
    return error("package-files-clash", "python", message, fix)
