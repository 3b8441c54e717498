"""torch: whether the wheel exists, installs, and holds code for the GPU."""

from collections.abc import Iterator

from envlock.model.archs import Arch, Run
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, warning
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.tables.stack import TorchFault
from envlock.model.torch_builds import TorchBuild
from envlock.rules.code import JETSONS, how_it_runs, listing, predates
from envlock.rules.forward import working_driver
from envlock.rules.marks import host_rule, stack_rule
from envlock.rules.names.torch import published_builds


def _meant(torch: TorchBuild, facts: Facts) -> list[TorchBuild]:
    """Return the build itself; for a bare suffix, every release that has it."""
    if torch.version:
        return [torch]
    return [build for build in published_builds(torch.platform, facts) if build.suffix == torch.suffix]


@stack_rule
def check_published(stack: Stack, facts: Facts) -> Iterator[Finding]:
    torch = stack.torch
    if torch is None:
        return
    name = f"torch {torch.label} for {torch.platform}"
    if torch.suffix == "cpu":
        message = f"PyPI's torch {torch.version} for {torch.platform}" if torch.on_pypi else name
        fix = "use a build with a CUDA suffix"
        kind = error if torch.on_pypi or _is_for_cuda(stack) else warning
        yield kind("cpu-only-wheel", "framework", f"{message} has no CUDA in it", fix)
    elif torch.version is None:
        return
    elif torch.published == "no":
        yield error("no-wheel", "framework", f"{name} was never published", "use another suffix or release")
    elif torch.published == "reported":
        yield warning("wheel-unconfirmed", "framework", f"only third parties report that {name} exists")
    elif torch.published == "unconfirmed":
        fix = "a full `envlock solve` looks for it on the index"
        yield gap("wheel-unconfirmed", "framework", f"{name} has not been seen on any index", fix)
    elif torch.published is None:
        fix = "run `envlock catalog update`; a full `envlock solve` reads it from its wheel"
        yield gap("unknown-torch", "framework", f"{name} is not in the catalog", fix)


def _is_for_cuda(stack: Stack) -> bool:
    """Say whether anything beside torch shows that the stack is meant for a GPU."""
    has_cuda = stack.toolkit or (stack.base and stack.base.cuda)
    return bool(stack.hosts or has_cuda or stack.arch_list or stack.builds_extension)


@stack_rule
def check_installable(stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge Python and the C library against the wheel's tags."""
    if not stack.torch or not (builds := _meant(stack.torch, facts)):
        return
    name = f"torch {stack.torch.label}"
    base = stack.base
    python = stack.python_in_use
    glibc = stack.glibc_in_use
    if python and all(build.pythons and python.series not in build.pythons for build in builds):
        offered = sorted({version for build in builds for version in build.pythons or ()})
        message = f"{name} has wheels for Python {offered[0]} to {offered[-1]}, not {python.series}"
        nearest = offered[0] if python < offered[0] else offered[-1]
        yield error("no-wheel", "python", message, f"use Python {nearest}")
    if glibc and all(build.glibc and build.glibc > glibc for build in builds):
        needed = min(build.glibc for build in builds if build.glibc)
        message = f"{name} needs glibc {needed}, and the image has {glibc}"
        yield error("no-wheel", "python", message, "use a newer distro")
    if base and base.distro and base.distro.startswith("alpine"):
        message = f"{base.image} has musl, and torch's wheels need glibc"
        yield error("no-wheel", "python", message, "use an image that is based on glibc")


def torch_run(stack: Stack, host: Host, facts: Facts) -> Run | None:
    """Return how torch's kernels run on the host's GPU.

    For a bare suffix: how they do in all of its releases.
    """
    torch = stack.torch
    gpu = host.gpu.capability if host.gpu else None
    if not (torch and gpu):
        return None
    if torch.suffix == "cpu":
        return Run("none")

    driver = working_driver(stack, host, facts)
    runs = []
    for build in _meant(torch, facts):
        run = how_it_runs(build.code, gpu, driver, facts) if build.code else Run("unknown")
        runs.append(
            Run("unknown") if run.mode == "none" and build.ptx is None and gpu > _lowest(build) else run
        )

    if runs and len({run.runs for run in runs}) == 1 and all(run.mode != "unknown" for run in runs):
        return runs[0]
    too_new = torch.cuda and predates(torch.cuda, gpu, facts)
    return Run("none" if too_new or _dropped(torch, gpu, facts) else "unknown")


def _dropped(torch: TorchBuild, gpu: Arch, facts: Facts) -> bool:
    toolkit = facts.toolkits.get(torch.cuda) if torch.cuda else None
    return toolkit is not None and gpu < min(toolkit.targets)


def _lowest(build: TorchBuild) -> Arch:
    return min(build.sass or (), default=Arch(0, 0))


@host_rule
def check_kernels(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    run = torch_run(stack, host, facts)
    torch = stack.torch
    if not (run and torch and host.gpu and host.gpu.capability) or torch.suffix == "cpu":
        return

    gpu = host.gpu.capability
    name = f"torch {torch.label}"
    where = f"{host.gpu.name} ({gpu.sm})"
    code = next((build.code for build in _meant(torch, facts) if build.code), None)
    if run.mode == "none":
        dropped = gpu < min(code.sass, default=gpu) if code else _dropped(torch, gpu, facts)
        if dropped:
            kind = "gpu-dropped"
        else:
            kind = "gpu-not-covered" if gpu in JETSONS else "gpu-too-new"
        message = f"{name} has no code for {where}" + (f"; it has {listing(code)}" if code else "")
        yield error(kind, "framework", message, f"use a build that has code for {gpu.sm}")
    elif run.mode == "ptx-too-new":
        message = f"{name} has only PTX for {where}, and driver {host.driver} cannot compile it"
        yield error("ptx-newer-than-driver", "framework", message, "upgrade the driver")
    elif run.mode == "unknown":
        depends = torch.version is None and code is not None
        cause = "depends on the release" if depends else "is not known"
        fix = "give torch's version" if torch.version is None else "a full `envlock solve` reads the wheel"
        yield gap("unknown-archs", "framework", f"whether {name} has code for {where} {cause}", fix)
    elif run.mode == "ptx":
        message = f"{name} reaches {where} only through PTX: the first start is slow, and libraries may fail"
        yield warning("ptx-only", "framework", message, f"use a build that has machine code for {gpu.sm}")

    toolkit = facts.toolkits.get(torch.cuda) if torch.cuda else None
    if run.runs and toolkit and gpu not in toolkit.targets:
        message = (
            f"{name} runs on {where}, but its NVRTC {toolkit.cuda} cannot compile kernels for it at run time"
        )
        yield warning("jit-compiler-too-old", "libraries", message, "use a build for a later CUDA")


@host_rule
def check_faults(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Refuse the builds that hold code for a GPU, and fail on it all the same."""
    if not ((torch := stack.torch) and host.gpu and (gpu := host.gpu.capability)):
        return
    for row in facts.table(TorchFault):
        if (row.torch, row.suffix, row.capability) == (torch.version, torch.suffix, gpu):
            message = f"torch {torch.label} fails on {host.gpu.name} ({gpu.sm}): {row.reason}"
            yield error("gpu-not-covered", "framework", message, "use another build")
