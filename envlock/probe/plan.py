"""What the probe is asked to do, and the command line that asks it."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

MARKER = "ENVLOCK-REPORT "
TRIALS = ("tf32", "fp16", "bf16", "fp8", "fp4", "sparsity", "flash-attention", "torch.compile", "aotinductor")
STAGE_MARKER = "ENVLOCK-CHECK "
# An import that fails with one of these shows nothing where there is no GPU.
NEEDS_THE_DRIVER = (
    r"(?i)libcuda\.so|libnvidia-|NVML|no NVIDIA driver|0 active drivers|No CUDA GPUs"
    r"|cudaErrorInsufficientDriver|CUDA driver|cuInit|no CUDA-capable device"
)


class ProbePlan(NamedTuple):
    """`device` is cuda, none, or cpu (the torch checks on the CPU, which is how they are tested).

    `commands` are pairs of a step's name and a shell command. A `workload` of None is the built-in one.
    `imports` gives each package's modules, or None for its own; those `with_torch` share one import of torch.
    `teams_own` are the packages that come from the team's folders.
    `code` gives the names that the team's code imports from each module. An empty name is the module itself.
    With `until_failure` there is no report: the imports and commands run in turn, until one fails.
    `program` is what the image starts by default. It is looked for, and not run.
    `ranks` is the size of the all-reduce where no driver tells it.
    """

    device: str = "cuda"
    torch: bool = True
    checks: bool = True
    deep: bool = False
    trials: Sequence[str] = ()
    commands: Sequence[Sequence[str]] = ()
    workload: str | None = None
    repeats: int = 0
    timeout: float = 120.0
    command_timeout: float = 600.0
    workload_timeout: float = 600.0
    imports: Mapping[str, Sequence[str] | None] = {}
    with_torch: Sequence[str] = ()
    teams_own: Sequence[str] = ()
    code: Mapping[str, Sequence[str]] = {}
    until_failure: bool = False
    libraries: Sequence[str] = ()
    frameworks: Sequence[str] = ()
    program: str | None = None
    ranks: int = 1
    manifest: str = "/opt/envlock/lock.json"

    @property
    def time_limit(self) -> float:
        """The most seconds that a run can take, even if every step hangs."""
        own = self.command_timeout * (1 + len(self.trials) + len(self.commands) + len(self.frameworks))
        imports = len(self.imports) + len({module.partition(".")[0] for module in self.code})
        return self.timeout * (20 + imports) + own + self.workload_timeout * self.repeats


def command_for(plan: ProbePlan, python: str) -> list[str]:
    """Return the whole probe as arguments. They hold no `$`, which Kubernetes would expand."""
    import base64
    import json
    import zlib
    from pathlib import Path

    sources = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
    boot = sources.pop("boot")
    packed = base64.b64encode(zlib.compress(json.dumps(sources).encode())).decode()
    return [python, "-c", boot, packed, json.dumps(plan._asdict()).replace("$", "\\u0024")]
