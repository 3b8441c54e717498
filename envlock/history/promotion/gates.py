"""What the evidence for one lock and one image allows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from envlock.history.promotion.workload_gates import workload_gates
from envlock.model.findings import error, gap
from envlock.model.hardware import Host
from envlock.model.points import Attempt, Gate, ImageRef
from envlock.model.spec.promote import PromoteSpec
from envlock.model.validation import ValidationRecord, Workload
from envlock.model.versions import Dotted


class ImageEvidence(NamedTuple):
    """All of it is about one lock and one image. Oldest first."""

    validations: tuple[ValidationRecord, ...]
    workloads: tuple[Workload, ...]


def is_about(record: ValidationRecord, image: ImageRef) -> bool:
    """Say whether a validation record is about this image.

    A tag can move, so only an id or a digest ties a record to an image.
    """
    named_by = record.image.partition("@")[2]
    return not image.digests.isdisjoint({record.image_id, named_by, *record.image_digests})


def gather(
    image: ImageRef, records: Iterable[ValidationRecord], attempts: Iterable[Attempt]
) -> ImageEvidence:
    own = tuple(record for record in records if is_about(record, image))
    measured = [
        (record.when, record.workload._replace(pool=record.pool, driver=record.driver))
        for record in own
        if record.workload
    ]
    measured += [(attempt.origin.when, attempt.workload) for attempt in attempts if attempt.workload]
    return ImageEvidence(own, tuple(workload for _, workload in sorted(measured, key=lambda pair: pair[0])))


def _driver_fits(driver: Dotted | None, host: Host) -> bool:
    """Say whether evidence from this driver counts for the pool.

    The image outlives a driver upgrade; evidence from the older driver does not.
    """
    return host.driver is None or (driver is not None and driver.reaches(host.driver))


def _stands_for(record: ValidationRecord, host: Host) -> bool:
    same_gpu = host.gpu is not None and host.gpu.capability == record.compute_capability
    return same_gpu and record.pool == host.pool and _driver_fits(record.driver, host)


def _current(records: Iterable[ValidationRecord]) -> list[ValidationRecord]:
    """Return each machine's last record. A run without a GPU cannot overrule one with it."""
    latest: dict[tuple[str, str | None], ValidationRecord] = {}
    for record in records:
        if not record.partial:
            latest.pop((record.host, None), None)
        latest[record.host, None if record.partial else record.gpu or ""] = record
    return list(latest.values())


def _describe(record: ValidationRecord) -> str:
    return (
        f"{record.host} ({record.gpu}, driver {record.driver})" if record.gpu else f"{record.host} (no GPU)"
    )


def _failure(record: ValidationRecord) -> Gate:
    causes = tuple(finding for finding in record.findings if finding.severity == "error")
    message = f"validation failed on {_describe(record)}"
    problem = error("promote-validation-failed", causes[0].layer if causes else "image", message)
    return Gate(
        name="validation", status="failed", detail=message, pool=record.pool, findings=(problem, *causes)
    )


def _validation(records: Sequence[ValidationRecord], where: str, pool: str | None, partial: bool) -> Gate:
    if passed := [record for record in records if record.passed]:
        warnings = tuple(f for record in passed for f in record.findings if f.severity == "warning")
        others = f" and {len(passed) - 1} more" if passed[1:] else ""
        return Gate(
            name="validation",
            status="passed",
            detail=f"on {_describe(passed[-1])}{others}",
            pool=pool,
            findings=warnings,
        )

    fix = f"run `envlock validate` on {where}"
    if records:
        message = f"validation on {_describe(records[-1])} could not tell whether the image works"
        problem = gap("promote-validation-unknown", "image", message, fix)
        return Gate(name="validation", status="undecided", detail=message, pool=pool, findings=(problem,))

    message = f"this image has not passed validation on {where}"
    message += "; a run with --no-gpu is partial, and no evidence" if partial else ""
    return Gate(
        name="validation",
        status="waiting",
        detail=message,
        pool=pool,
        findings=(error("promote-not-validated", "image", message, fix),),
    )


def _failures(records: Sequence[ValidationRecord], hosts: Sequence[Host]) -> list[Gate]:
    """Return a gate for each validation that failed on a host of the pools.

    A failure on a machine outside the pools, or on a driver that they have left, is not about them.
    """
    failed = (record for record in records if record.verdict == "fails")
    return [_failure(r) for r in failed if r.partial or any(_stands_for(r, host) for host in hosts)]


def canary_gates(evidence: ImageEvidence, hosts: Sequence[Host]) -> list[Gate]:
    records = _current(evidence.validations)
    on_pools = [r for r in records if not r.partial and any(_stands_for(r, host) for host in hosts)]
    partial = any(record.partial for record in records)
    where = "a host with the GPU and driver of one of the pools"
    return _failures(records, hosts) or [_validation(on_pools, where, None, partial)]


def pool_gates(
    evidence: ImageEvidence, hosts: Sequence[Host], baselines: Sequence[Workload], spec: PromoteSpec
) -> list[Gate]:
    """Judge each kind of GPU in each pool by its validation and, given a baseline, by the workload."""
    records = _current(evidence.validations)
    if failures := _failures(records, hosts):
        return failures
    by_pool: dict[str | None, list[ValidationRecord]] = {}
    for record in records:
        by_pool.setdefault(record.pool, []).append(record)

    kinds = {(host.pool, host.gpu.capability): host for host in reversed(hosts) if host.gpu}
    gates = []
    for host in reversed(kinds.values()):
        own = [r for r in by_pool.get(host.pool, ()) if not r.partial and _stands_for(r, host)]
        gates.append(_validation(own, _place(host), host.pool, partial=False))
        if baselines and gates[-1].status == "passed":
            models = {record.gpu for record in own}
            found = _measured_gates(evidence.workloads, host, models, baselines, spec)
            gates += [gate._replace(pool=host.pool) for gate in found]
    return gates


def _place(host: Host) -> str:
    driver = f" and driver {host.driver} or later" if host.driver else ""
    return f"a host of pool {host.pool} with {host.gpu.name if host.gpu else 'its GPU'}{driver}"


def _measured_gates(
    workloads: Sequence[Workload],
    host: Host,
    models: set[str | None],
    baselines: Sequence[Workload],
    spec: PromoteSpec,
) -> Iterator[Gate]:
    latest = {
        workload.gpu: workload
        for workload in workloads
        if (workload.pool, workload.command) == (host.pool, spec.workload)
        and workload.gpu in models
        and _driver_fits(workload.driver, host)
    }
    if not latest:
        message = f"the workload has not run in this image on {_place(host)}"
        fix = "run `envlock promote pool` there, or `envlock validate --workload`"
        yield Gate(
            "workload", "waiting", message, findings=(error("promote-not-measured", "code", message, fix),)
        )
    for workload in latest.values():
        yield from workload_gates(workload, baselines, spec)
