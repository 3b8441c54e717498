"""The hosts that a pasted text describes."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from envlock.fleet.pasted.columns import headless_in, tables_in
from envlock.fleet.pasted.dumps import dumps_of
from envlock.fleet.pasted.fields import fields_in
from envlock.fleet.pasted.unwrap import by_host, unwrap
from envlock.model.findings import Finding, error, gap
from envlock.model.snapshot import Snapshot, SnapshotGpu

_Record = TypeVar("_Record", Snapshot, SnapshotGpu)

_FAILURES = {
    r"Driver/library version mismatch": error(
        "driver-library-mismatch",
        "driver",
        "nvidia-smi failed: the driver's libraries are not the version of the loaded kernel module",
        "reboot the host, or reload the nvidia kernel modules",
    ),
    r"couldn't communicate with the NVIDIA driver|Failed to initialize NVML: (?!Driver/)": error(
        "driver-not-loaded",
        "driver",
        "nvidia-smi failed: it cannot reach the driver",
        "check that the nvidia kernel module is loaded and, in a container, that the GPU is passed in",
    ),
    r"Unable to determine the device handle|No devices were found": error(
        "gpu-lost", "hardware", "the driver cannot open a GPU", "look for Xid errors in the kernel log"
    ),
    r'Field "[\w.]+" is not a valid field to query': gap(
        "query-refused",
        "driver",
        "this driver does not know a field of the query, so nvidia-smi printed no values",
        "use `nvidia-smi --query-gpu=name,driver_version --format=csv`",
    ),
}


def read_pasted(text: str) -> list[Snapshot]:
    """Return a snapshot of each host in the text; none if it holds no host output."""
    return [
        snapshot._replace(host=snapshot.host or host, route=snapshot.route or "pasted")
        for host, lines in by_host(unwrap(text)).items()
        for snapshot in _hosts_in(lines)
    ]


def _hosts_in(lines: list[str]) -> list[Snapshot]:
    rows = list(tables_in(lines))
    if any(row.route == "inventory" for row in rows):
        return rows
    dumps = [*(("csv", row) for row in rows), *dumps_of(fields_in(lines))]
    if not any(snapshot.gpus for _, snapshot in dumps):
        dumps += [("headless", row) for row in headless_in(lines)]

    hosts = _merged(dumps)
    failures = tuple(f for f in _failures("\n".join(lines)) if not (hosts and f.undecided))
    if failures:
        first, *rest = hosts or [Snapshot()]
        return [first._replace(findings=first.findings + failures), *rest]
    return hosts


def _failures(text: str) -> Iterator[Finding]:
    return (finding for pattern, finding in _FAILURES.items() if re.search(pattern, text))


def _merged(dumps: Iterable[tuple[str, Snapshot]]) -> list[Snapshot]:
    """Merge the outputs that describe one host.

    Different programs' outputs are one host's, unless they disagree. One program's twice are two hosts.
    """
    by_layout: dict[str, list[Snapshot]] = {}
    for layout, snapshot in dumps:
        by_layout.setdefault(layout, []).append(snapshot)
    hosts: list[Snapshot] = []
    for snapshots in by_layout.values():
        earlier = len(hosts)
        for n, snapshot in enumerate(snapshots):
            if n < earlier and _agree(hosts[n], snapshot):
                hosts[n] = _joined(hosts[n], snapshot)
            else:
                hosts.append(snapshot)
    return hosts


def _agree(one: Snapshot, other: Snapshot) -> bool:
    if one.driver and other.driver and one.driver != other.driver:
        return False
    if not one.gpus or not other.gpus:
        return True
    names = [[gpu.name.removesuffix("...") for gpu in each.gpus] for each in (one, other)]
    return len(one.gpus) == len(other.gpus) and all(
        a.startswith(b) or b.startswith(a) for a, b in zip(*names, strict=True)
    )


def _joined(one: Snapshot, other: Snapshot) -> Snapshot:
    gpus = tuple(
        _filled(a, b)._replace(name=b.name if a.name.endswith("...") else a.name)
        for a, b in zip(one.gpus, other.gpus, strict=False)
    )
    return _filled(one, other)._replace(gpus=gpus or one.gpus or other.gpus)


def _filled(record: _Record, other: _Record) -> _Record:
    values: list[Any] = [a if a or a is False else b for a, b in zip(record, other, strict=True)]
    return type(record)(*values)
