"""The chain from each pool's GPU to the user's code, and what rules and validations hold against it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from envlock.model.findings import Finding, Layer, Verdict, in_order, verdict_of
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.validation import ValidationRecord
from envlock.model.wording import some_of
from envlock.project import Project
from envlock.project.judging import judge_lock

LinkState = Literal["holds", "warning", "unknown", "broken"]


class ChainLink(NamedTuple):
    layer: Layer
    value: str
    detail: str
    state: LinkState


class Chain(NamedTuple):
    """One kind of GPU in one pool. `validations` are each such host's last, of exactly this lock."""

    pool: str | None
    owner: str | None
    gpu: str
    verdict: Verdict
    links: tuple[ChainLink, ...]
    findings: tuple[Finding, ...]
    validations: tuple[ValidationRecord, ...]


def chains_of(
    project: Project,
    stack: Stack,
    records: Sequence[ValidationRecord],
    of_binaries: Mapping[Host, Sequence[Finding]],
) -> Iterator[Chain]:
    owners = {pool.name: pool.owner for pool in project.spec.pools}
    latest: dict[object, dict[str, ValidationRecord]] = {}
    for record in records:
        if not record.partial:
            latest.setdefault((record.pool, record.compute_capability), {})[record.host] = record

    for host in stack.hosts:
        assert host.gpu
        validations = tuple(latest.get((host.pool, host.gpu.capability), {}).values())
        seen = (finding for record in validations for finding in _held_against(record))
        judged = judge_lock(project, stack._replace(hosts=(host,)))
        findings = in_order([*judged, *of_binaries.get(host, ()), *seen])
        links = tuple(
            ChainLink(layer, *text, _state([finding for finding in findings if finding.layer == layer]))
            for layer, text in _contents(project, stack, host).items()
        )
        owner = owners[host.pool or ""]
        yield Chain(
            pool=host.pool,
            owner=owner,
            gpu=host.gpu.name,
            verdict=verdict_of(findings),
            links=links,
            findings=findings,
            validations=validations,
        )


def _held_against(record: ValidationRecord) -> Iterator[Finding]:
    for finding in record.findings:
        if (finding.severity == "error" or finding.undecided) and finding.pool in (None, record.pool):
            yield finding._replace(message=f"on {record.host}: {finding.message}")


def _state(findings: Sequence[Finding]) -> LinkState:
    verdict = verdict_of(findings)
    if verdict != "works":
        return "broken" if verdict == "fails" else "unknown"
    return "warning" if any(finding.severity == "warning" for finding in findings) else "holds"


def _contents(project: Project, stack: Stack, host: Host) -> Mapping[Layer, tuple[str, str]]:
    """Return what each link is, and a line about it."""
    lock = project.document.lock
    base = stack.base
    torch = stack.torch
    assert lock and base and host.gpu
    versions = {"cuDNN": torch and torch.cudnn, "NCCL": torch and torch.nccl}
    bundled = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    others = [package.label for package in stack.packages]
    builder = stack.builder
    return {
        "hardware": (host.gpu.name, f"compute capability {host.gpu.capability or 'unknown'}"),
        "driver": (str(host.driver or "not given"), f"the image needs {lock.driver_floor}"),
        "image": (base.image, "pinned by digest" if base.digest else "not pinned yet"),
        "toolkit": (f"nvcc {builder.cuda}", "in the build stage")
        if builder
        else ("none", "nothing is compiled"),
        "libraries": (f"CUDA {torch.cuda}" if torch and torch.cuda else "from the packages", bundled),
        "framework": (f"torch {torch.label}" if torch else "no torch", some_of(others)),
        "python": (
            f"Python {stack.python or ''}".strip(),
            "no packages locked" if lock.stack_only else f"{len(lock.packages)} packages",
        ),
        "code": (
            some_of(project.spec.build.extensions) or "no extensions",
            f"arch list {stack.arch_list}" if stack.arch_list else "",
        ),
    }
