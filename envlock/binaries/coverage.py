"""Many binaries on many hosts. Among many, a file that cannot run may be one that is never loaded."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from envlock.binaries.contents import Binary, BinaryRun
from envlock.binaries.fit import LISTING_FIX, fit, is_specific
from envlock.model.facts import Facts
from envlock.model.findings import Finding, gap, in_order, note, verdict_of
from envlock.model.hardware import Host
from envlock.model.tables.capabilities import KernelDispatch


class Coverage(NamedTuple):
    runs: tuple[BinaryRun, ...]
    findings: tuple[Finding, ...]


class _Role(NamedTuple):
    picks: bool
    optional: bool


def judge_binaries(binaries: Sequence[Binary], hosts: Iterable[Host], facts: Facts) -> tuple[Finding, ...]:
    """Give each host the driver that the code will meet: the compat one, where that is in force."""
    return coverage_of(binaries, hosts, facts).findings


def coverage_of(binaries: Sequence[Binary], hosts: Iterable[Host], facts: Facts) -> Coverage:
    rows = facts.table(KernelDispatch)
    roles = [(binary, _role_of(binary, rows)) for binary in binaries if binary.concerns_cuda]
    runs: list[BinaryRun] = []
    findings = [binary.finding for binary in binaries if binary.finding]
    for host in dict.fromkeys(hosts):
        fits = [fit(binary, host, facts, role.picks) for binary, role in roles]
        runs += [run for run, _ in fits if run]
        found = [(binary, role, own) for (binary, role), (_, own) in zip(roles, fits, strict=True)]
        findings += [finding._replace(pool=host.pool) for finding in _by_owner(_among_others(found))]
    return Coverage(tuple(runs), in_order(findings))


def is_optional(path: str, facts: Facts) -> bool:
    """Say whether the catalog knows that a file is used only on the GPUs that it has code for."""
    row = _row_for(path, facts.table(KernelDispatch))
    return bool(row and row.optional)


def _role_of(binary: Binary, rows: Sequence[KernelDispatch]) -> _Role:
    if row := _row_for(binary.path, rows):
        return _Role(row.picks_kernels, row.optional)
    return _Role(binary.embedded, optional=False)


def _row_for(path: str, rows: Sequence[KernelDispatch]) -> KernelDispatch | None:
    for row in reversed(rows):
        if fnmatchcase(f"/{path}", f"*/{row.file}"):
            return row
    return None


def _owner(binary: Binary) -> str:
    return binary.package or posixpath.dirname(binary.path)


def _family(binary: Binary) -> str:
    """Return the file's path without its arch or CUDA version.

    Files that differ only in an arch or a CUDA version are builds of one thing, of which one is loaded.
    """
    return re.sub(r"(?i)(?<![a-z])(sm|compute|cuda|cu)[_-]?[0-9]{2,3}[af]?(?![0-9])", r"\1", binary.path)


def _among_others(found: Sequence[tuple[Binary, _Role, list[Finding]]]) -> Iterator[tuple[Binary, Finding]]:
    sound = [binary for binary, _, own in found if binary.groups and verdict_of(own) == "works"]
    families = set(map(_family, sound))
    owners = set(map(_owner, sound))
    for binary, role, own in found:
        # A static library or an object beside code that runs is there to be linked, not loaded.
        spare = bool(sound) and binary.kind in ("archive", "object")
        for finding in own:
            if verdict_of([finding]) == "works" or len(found) == 1:
                yield binary, finding
            elif _family(binary) in families:
                yield binary, _unused(finding, "another build of it, beside it, does run")
            elif role.optional or spare:
                yield binary, _unused(finding, "only what calls this file is affected")
            elif _is_loaded_by_choice(binary, finding, _owner(binary) in owners):
                message = f"{finding.message}; nothing shows whether it is loaded on this GPU"
                yield binary, gap("arch-specific-code", "code", message, LISTING_FIX)
            else:
                yield binary, finding


def _is_loaded_by_choice(binary: Binary, finding: Finding, beside_sound_code: bool) -> bool:
    made_for_some = binary.kind != "elf" or all(map(is_specific, binary.groups))
    return binary.embedded or (finding.layer == "code" and beside_sound_code and made_for_some)


def _unused(finding: Finding, why: str) -> Finding:
    return note("optional-code-not-covered", finding.layer, f"{finding.message}; {why}")


def _by_owner(findings: Iterable[tuple[Binary, Finding]]) -> Iterator[Finding]:
    """Yield one finding of a kind for each package, so that a wrong driver does not fill the screen."""
    alike: dict[tuple[object, ...], list[tuple[Binary, Finding]]] = {}
    for binary, finding in findings:
        key = _owner(binary), finding.code, finding.severity, finding.undecided
        alike.setdefault(key, []).append((binary, finding))
    for (binary, finding), *others in alike.values():
        package = f"{binary.package}: " if binary.package else ""
        place = "in the package" if binary.package else "beside it"
        more = f" (also {len(others)} more {place})" if others else ""
        yield finding._replace(message=package + finding.message + more)
