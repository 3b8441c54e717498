"""From the probe's report to a record."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.findings import Finding, in_order, note, verdict_of, warning
from envlock.model.hardware import Host
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.validation import FORMAT, ValidationRecord, Versions
from envlock.model.versions import Dotted
from envlock.probe.plan import ProbePlan
from envlock.validation.checks import code, host, image, packages, torch
from envlock.validation.checks import user as own
from envlock.validation.code import ImportLine
from envlock.validation.report import Outcome, ProbeReport, of_step


class Subject(NamedTuple):
    """What is being validated. `as_built`: the image is the very one that `build` made."""

    spec: Spec
    lock: Lock
    lock_id: str
    facts: Facts
    plan: ProbePlan
    image: str
    image_id: str | None
    as_built: bool
    capabilities: tuple[str, ...] = ()
    pool: str | None = None
    import_lines: Sequence[ImportLine] = ()


def bare_record(
    subject: Subject, name: str, access: str | None, rows: Sequence[Outcome], *more: Finding
) -> ValidationRecord:
    """Return a record of the rows alone: all there is when the probe never reported."""
    findings = in_order([*(finding for row in rows for finding in row.findings), *more])
    return ValidationRecord(
        format=FORMAT,
        lock_id=subject.lock_id,
        image=subject.image,
        image_id=subject.image_id,
        host=name,
        when=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        verdict=verdict_of(findings),
        partial=subject.plan.device != "cuda",
        pool=subject.pool,
        access=access,
        checks=tuple(row.check for row in rows),
        findings=findings,
    )


def record_of(
    subject: Subject, report: ProbeReport, access: str | None, pool: Host | None, gpu_code: Outcome
) -> ValidationRecord:
    spec = subject.spec
    lock = subject.lock
    facts = subject.facts
    plan = subject.plan
    locked = lock.stack(spec)
    seen = host.seen_in(report)
    stack = torch.as_measured(locked, report)
    gpu = seen.gpus[0] if seen.gpus else None
    proven = all(report.step(name).ok for name in torch.COMPUTATIONS)
    rows = [
        image.check_image(report, lock, subject.lock_id),
        image.check_packages(report, lock),
        image.check_files(report, deep=plan.deep, as_built=subject.as_built),
        packages.check_requirements(report, lock),
        packages.check_system(report, lock),
        gpu_code,
        host.check_driver(report, seen),
        host.check_host(seen, stack, lock.driver_floor, facts, pool, subject.pool, proven=proven),
        of_step("PTX kernel", "driver", report.step("ptx")),
        *([torch.check_torch(report, locked, facts)] if plan.torch else []),
        torch.check_libraries(report, with_torch=plan.torch),
    ]
    if plan.program:
        rows.append(image.check_program(report, spec.image))
    if plan.torch:
        rows += [
            *torch.check_computations(report),
            torch.check_kernels(report, gpu and gpu.compute_capability, facts),
        ]

    rows.append(packages.check_imports(report, plan))
    if plan.code:
        rows.append(code.check_code(report, plan, subject.import_lines))
    rows += packages.check_frameworks(
        report, plan, lock, gpu and gpu.compute_capability, subject.capabilities
    )
    tried = [
        own.check_capability(name, report, seen, stack, spec, lock, facts) for name in subject.capabilities
    ]
    rows += [*(row for row, _ in tried), *own.check_smoke(report, spec)]
    name = pool.pool if pool else None
    return bare_record(subject, report.host, access, rows, *_limits(plan))._replace(
        pool=name if seen.gpus else subject.pool,
        gpu=gpu.name if gpu else None,
        compute_capability=gpu.compute_capability if gpu else None,
        driver=seen.driver,
        gpus=seen.gpus,
        versions=_versions(report, seen),
        libraries={library: files[0] for library, files in torch.loaded_files(report).items()},
        capabilities=tuple(trial for _, trial in tried),
        kernels=tuple(report.step("kernels").data.get("names", ())),
        workload=own.workload_in(report, plan, seen, name) if plan.repeats and gpu else None,
        seconds=float(report.seconds),
    )


def _limits(plan: ProbePlan) -> list[Finding]:
    if plan.device != "cuda":
        message = "no GPU was used, so this does not show that the image runs on one"
        return [note("partial-validation", "hardware", message, "run `envlock validate` on a GPU host")]
    if not (plan.torch or plan.commands or plan.frameworks):
        message = "there is no torch and no smoke command, so no package has run on the GPU"
        return [warning("nothing-computed", "code", message, "add a command to validate.smoke")]
    return []


def _versions(report: ProbeReport, seen: host.Seen) -> Versions:
    imported = report.step("import").data
    runtime = report.step("launch").data.get("runtime")
    return Versions(
        driver_api=seen.driver_api,
        runtime=Dotted(runtime) if runtime else None,
        torch_cuda=imported.get("cuda"),
        torch=imported.get("version"),
        cudnn=report.step("cudnn").data.get("version"),
        nccl=report.step("all_reduce").data.get("nccl"),
        python=report.step("image").data.get("python"),
    )
