"""Move some apt packages, and no more of the others than they need.

apt cannot be asked for this: an archive drops a version once it has a newer one, so it knows only
today's packages. The locked ones are therefore merged with apt's plan for today.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import zip_longest
from operator import eq, ge, gt, le, lt
from typing import NamedTuple

from envlock.image.inputs.apt import AptResolution
from envlock.model.build_inputs import AptPackage

_SIGNS = {"<<": lt, "<=": le, "=": eq, ">=": ge, ">>": gt}
_RELATION = re.compile(r"([a-z0-9][a-z0-9+.-]+)(?::\w+)?\s*(?:\(\s*(<<|<=|=|>=|>>)\s*([^\s)]+)\s*\))?")


class _Relation(NamedTuple):
    name: str
    sign: str
    version: str

    def is_met_by(self, package: AptPackage) -> bool:
        return not self.sign or _SIGNS[self.sign](compare_versions(package.version, self.version), 0)


def move_only(
    names: Collection[str], locked: Sequence[AptPackage], today: AptResolution
) -> tuple[AptPackage, ...]:
    """Return the locked packages, with today's version of `names` and of all that must move with them."""
    packages = {package.name: package for package in locked}
    newest = {package.name: package for package in today.packages}

    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in newest or packages.get(name) == newest[name]:
            continue
        packages[name] = newest[name]
        pending += _moving_with(name, packages, today.control)

        # A package that today's plan no longer has, and that is in the way, has been replaced.
        for clash in _relations(today.control[name], "Breaks", "Conflicts"):
            if clash.name in packages.keys() - newest.keys() and clash.is_met_by(packages[clash.name]):
                del packages[clash.name]
    return tuple(sorted(packages.values()))


def _moving_with(
    name: str, packages: Mapping[str, AptPackage], control: Mapping[str, Mapping[str, str]]
) -> Iterator[str]:
    """Yield the packages that cannot stay as they are when one moves."""
    fields = control[name]

    # Those of one source often need each other's very version.
    yield from (other for other in control if _source_of(control[other]) == _source_of(fields))

    for need in _relations(fields, "Pre-Depends", "Depends"):
        if need.name in packages and need.is_met_by(packages[need.name]):
            continue
        yield need.name
        for other in control.keys() - packages.keys():
            if any(offer.name == need.name for offer in _relations(control[other], "Provides")):
                yield other

    for clash in _relations(fields, "Breaks", "Conflicts"):
        if clash.name not in packages or clash.is_met_by(packages[clash.name]):
            yield clash.name


def _source_of(fields: Mapping[str, str]) -> str:
    return fields.get("Source", fields["Package"]).partition(" ")[0]


def _relations(fields: Mapping[str, str], *keys: str) -> list[_Relation]:
    return [_Relation(*found) for key in keys for found in _RELATION.findall(fields.get(key, ""))]


def compare_versions(left: str, right: str) -> int:
    """Return -1, 0 or 1, by the order of deb-version(7)."""
    for ours, theirs in zip(_parts(left), _parts(right), strict=True):
        for one, other in zip_longest(_runs(ours), _runs(theirs), fillvalue=((0,), 0)):
            if one != other:
                return -1 if one < other else 1
    return 0


def _parts(version: str) -> tuple[str, str, str]:
    """Return the epoch, the upstream version and the revision."""
    epoch = ""
    if ":" in version:
        epoch, version = version.split(":", 1)
    revision = ""
    if "-" in version:
        version, revision = version.rsplit("-", 1)
    return epoch, version, revision


def _runs(part: str) -> list[tuple[tuple[int, ...], int]]:
    """Split into pairs of a text and a number. Each text ends in 0, which only a tilde sorts before."""
    pairs = re.findall(r"([^0-9]*)([0-9]*)", part)
    return [((*map(_weight, text), 0), int(digits or 0)) for text, digits in pairs]


def _weight(character: str) -> int:
    if character == "~":
        return -1
    if character.isalpha():
        return ord(character)
    return ord(character) + 256
