"""A fleet against the lock. Like hosts are judged once, and like differences are told once."""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from envlock.fleet.differences import Departure, Locked, of_hardware, of_image, of_packages, of_report
from envlock.model.codec import Key
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Layer, Severity, Verdict, note, verdict_of
from envlock.model.snapshot import Snapshot
from envlock.model.versions import Dotted
from envlock.model.wording import some_of


class HostGroup(NamedTuple):
    """Hosts that are alike in GPUs, driver and every difference."""

    verdict: Verdict
    pools: tuple[str, ...]
    gpus: tuple[str, ...]
    driver: Dotted | None
    codes: tuple[str, ...]
    hosts: tuple[str, ...]


class Difference(NamedTuple):
    """One kind of difference in one pool, on all the hosts that have it."""

    code: str
    severity: Severity
    layer: Layer
    undecided: bool
    pool: str | None
    message: Annotated[str, Key("As it reads for the commonest case.")]
    consequence: str
    action: str | None
    cases: Annotated[tuple[str, ...], Key("Every way in which it reads, the commonest first.")]
    hosts: tuple[str, ...]


class PoolDrift(NamedTuple):
    """A host with GPUs of two pools counts in both."""

    name: Annotated[str | None, Key("Null for the hosts that are in no pool.")]
    floor: Dotted | None
    hosts: int
    drifted: int
    unknown: int
    drivers: Annotated[tuple[Dotted, ...], Key("Those that were seen, oldest first.")]


class Drift(NamedTuple):
    verdict: Verdict
    findings: tuple[Finding, ...]
    lock_id: str
    hosts: int
    drifted: int
    unknown: int
    pools: tuple[PoolDrift, ...]
    differences: tuple[Difference, ...]
    groups: tuple[HostGroup, ...]
    not_checked: Annotated[tuple[str, ...], Key("What no source told of any host: image, packages.")]


class _Kind(NamedTuple):
    pools: tuple[str | None, ...]
    gpus: tuple[str, ...]
    driver: Dotted | None
    departures: tuple[Departure, ...]


class _Judge:
    def __init__(self, locked: Locked, facts: Facts) -> None:
        self.locked = locked
        self.facts = facts
        self.hardware: dict[object, tuple[str | None, list[Departure]]] = {}

    def kind_of(self, host: Snapshot) -> _Kind:
        pools = []
        departures = list(of_report(host))
        for gpu in dict.fromkeys(
            gpu._replace(memory_mib=None, mig=None, mig_devices=()) for gpu in host.gpus
        ):
            case = gpu, host.driver, host.pool, host.platform
            if case not in self.hardware:
                self.hardware[case] = of_hardware(*case, self.locked, self.facts)
            pools.append(self.hardware[case][0])
            departures += self.hardware[case][1]

        departures += of_image(host.image, host.image_lock_id, self.locked)
        departures += of_packages(host, self.locked)
        names = tuple(dict.fromkeys(gpu.name for gpu in host.gpus))
        return _Kind(
            pools=tuple(dict.fromkeys(pools)) or (None,),
            gpus=names,
            driver=host.driver,
            departures=tuple(dict.fromkeys(departures)),
        )


def drift_of(hosts: Sequence[Snapshot], locked: Locked, facts: Facts) -> Drift:
    judge = _Judge(locked, facts)
    kinds: dict[_Kind, list[str]] = {}
    for host in hosts:
        kinds.setdefault(judge.kind_of(host), []).append(host.host or "?")

    kinds = dict(sorted(kinds.items(), key=lambda item: -len(item[1])))
    groups = tuple(_group(kind, names) for kind, names in kinds.items())
    differences = _differences(kinds)
    pools = _pools(kinds, locked)
    findings = (*map(_as_finding, differences), *_unseen(pools))
    told = {
        "image": any(host.image or host.image_lock_id for host in hosts),
        "packages": any(host.torch or host.packages for host in hosts),
    }
    return Drift(
        verdict=verdict_of(findings),
        findings=findings,
        lock_id=locked.lock_id,
        hosts=len(hosts),
        drifted=sum(len(group.hosts) for group in groups if group.verdict == "fails"),
        unknown=sum(len(group.hosts) for group in groups if group.verdict == "unknown"),
        pools=pools,
        differences=differences,
        groups=groups,
        not_checked=tuple(topic for topic, seen in told.items() if not seen),
    )


def _verdict(kind: _Kind) -> Verdict:
    return verdict_of(departure.finding for departure in kind.departures)


def _group(kind: _Kind, names: list[str]) -> HostGroup:
    codes = tuple(dict.fromkeys(departure.finding.code for departure in kind.departures))
    return HostGroup(
        verdict=_verdict(kind),
        pools=tuple(filter(None, kind.pools)),
        gpus=kind.gpus,
        driver=kind.driver,
        codes=codes,
        hosts=tuple(names),
    )


def _differences(kinds: dict[_Kind, list[str]]) -> tuple[Difference, ...]:
    alike: dict[object, dict[Departure, list[str]]] = {}
    for kind, names in kinds.items():
        for departure in kind.departures:
            finding = departure.finding
            key = finding._replace(message=""), departure.consequence
            alike.setdefault(key, {}).setdefault(departure, []).extend(names)

    differences = []
    for cases in alike.values():
        commonest = sorted(cases, key=lambda departure: -len(cases[departure]))
        finding, consequence = commonest[0]
        hosts = tuple(sorted({name for names in cases.values() for name in names}))
        what = finding.code, finding.severity, finding.layer, finding.undecided, finding.pool, finding.message
        messages = tuple(departure.finding.message for departure in commonest)
        differences.append(Difference(*what, consequence, finding.fix, messages, hosts))
    return tuple(sorted(differences, key=_gravity))


def _gravity(difference: Difference) -> tuple[bool, bool, bool, int]:
    breaks = "fail" in difference.consequence
    return difference.severity != "error", not breaks, not difference.undecided, -len(difference.hosts)


def _as_finding(each: Difference) -> Finding:
    message = f"{some_of(each.hosts)}: {each.message}; {each.consequence}"
    return Finding(
        code=each.code,
        severity=each.severity,
        layer=each.layer,
        message=message,
        fix=each.action,
        pool=each.pool,
        undecided=each.undecided,
    )


def _pools(kinds: dict[_Kind, list[str]], locked: Locked) -> tuple[PoolDrift, ...]:
    floors = {host.pool: host.driver for host in locked.stack.hosts} | {None: None}
    members: dict[str | None, list[tuple[_Kind, int]]] = {name: [] for name in floors}
    for kind, names in kinds.items():
        for name in kind.pools:
            members[name].append((kind, len(names)))

    return tuple(
        PoolDrift(
            name=name,
            floor=floors[name],
            hosts=sum(count for _, count in found),
            drifted=sum(count for kind, count in found if _verdict(kind) == "fails"),
            unknown=sum(count for kind, count in found if _verdict(kind) == "unknown"),
            drivers=tuple(sorted({kind.driver for kind, _ in found if kind.driver})),
        )
        for name, found in members.items()
        if name or found
    )


def _unseen(pools: Iterable[PoolDrift]) -> Iterable[Finding]:
    if names := [pool.name for pool in pools if pool.name and not pool.hosts]:
        yield note("pool-unseen", "hardware", f"no host was seen of {some_of(names, 5)}")
