"""What one validation of one image on one host showed."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.archs import Arch, RunMode
from envlock.model.codec import EMPTY, Key
from envlock.model.findings import Finding, Layer, Verdict
from envlock.model.versions import Dotted

FORMAT = 1
CheckStatus = Literal["passed", "failed", "unknown", "skipped"]


class Check(NamedTuple):
    """One row of the table. `unknown`: it was due but could not decide. `skipped`: it was not due."""

    name: str
    layer: Layer
    status: CheckStatus
    detail: str = ""
    seconds: float = 0.0


class Trial(NamedTuple):
    """A capability tried on the GPU. `refused`: a link said no, so nothing was run."""

    capability: str
    status: Literal["verified", "failed", "refused", "untried"]
    detail: str = ""


class WorkloadRun(NamedTuple):
    """One process of the workload: the last value of each metric that it printed, and its step times."""

    metrics: Mapping[str, float] = EMPTY
    step_seconds: Annotated[
        tuple[float, ...], Key("As it printed them; its whole running time if it printed none.")
    ] = ()


class Workload(NamedTuple):
    """Repeats of one workload on one GPU. A repeat that failed is an error in `findings`, and not a run."""

    command: Annotated[str | None, Key("None for the built-in training step.")]
    gpu: Annotated[str, Key("The GPU's model, as its driver names it.")]
    runs: tuple[WorkloadRun, ...] = ()
    findings: tuple[Finding, ...] = ()
    host: str | None = None
    pool: str | None = None
    driver: Dotted | None = None


class ReadCode(NamedTuple):
    """How one of the image's files runs on one pool's GPU. `running` of its `fatbins` do."""

    path: str
    pool: str | None
    gpu: str
    mode: RunMode
    target: Arch | None
    running: int
    fatbins: int


class SeenGpu(NamedTuple):
    name: str
    compute_capability: Arch


class Versions(NamedTuple):
    """Three numbers that all get called "the CUDA version", and the libraries' own."""

    driver_api: Annotated[Dotted | None, Key("The newest CUDA that the loaded libcuda can run.")] = None
    runtime: Annotated[Dotted | None, Key("The CUDA runtime that torch loaded.")] = None
    torch_cuda: Annotated[str | None, Key("The CUDA that torch was built with.")] = None
    torch: str | None = None
    cudnn: str | None = None
    nccl: str | None = None
    python: str | None = None


class ValidationRecord(NamedTuple):
    """Evidence about exactly one lock and one image."""

    format: int
    lock_id: str
    image: Annotated[str, Key("The name that the image was started by.")]
    image_id: Annotated[str | None, Key("The engine's id; None where only a scheduler saw the image.")]
    host: str
    when: Annotated[str, Key("UTC, as 2026-01-31T12:00:00.000Z.")]
    verdict: Verdict
    partial: Annotated[bool, Key("No GPU was used, so this is no evidence that the image runs on one.")]
    pool: Annotated[str | None, Key("The pool that the host belongs to, if any.")] = None
    gpu: Annotated[str | None, Key("The model of the GPU that ran the checks.")] = None
    compute_capability: Arch | None = None
    driver: Dotted | None = None
    gpus: Annotated[tuple[SeenGpu, ...], Key("Every GPU that the container saw.")] = ()
    access: Annotated[
        str | None, Key("How the container got the GPU: gpus, runtime, cdi, devices or a scheduler.")
    ] = None
    versions: Versions = Versions()
    libraries: Annotated[Mapping[str, str], Key("The file that was really loaded, by library.")] = EMPTY
    checks: tuple[Check, ...] = ()
    findings: tuple[Finding, ...] = ()
    capabilities: tuple[Trial, ...] = ()
    kernels: Annotated[tuple[str, ...], Key("The kernels that the profiler saw.")] = ()
    workload: Workload | None = None
    seconds: float = 0.0
    gpu_code: Annotated[tuple[ReadCode, ...], Key("The GPU code of the packages beside torch.")] = ()
    image_digests: Annotated[tuple[str, ...], Key("The image's digests, as built and in registries.")] = ()
    files: Annotated[Mapping[str, str], Key("The hashes of the team's files in the image, by path.")] = EMPTY

    @property
    def passed(self) -> bool:
        """A full pass, on a GPU."""
        return self.verdict == "works" and not self.partial
