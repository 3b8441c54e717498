"""A package's own kernels against each GPU."""

from collections.abc import Collection, Iterator

from envlock.model.archs import Arch
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap
from envlock.model.hardware import Host
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.code import how_it_runs, listing, predates
from envlock.rules.forward import working_driver
from envlock.rules.packages.bundled import bundled_library
from envlock.rules.packages.known import COMPANIONS, limits_of, releases_of, thresholds


def check_gpus(package: PackageFacts, stack: Stack, facts: Facts) -> Iterator[Finding]:
    if "+" not in (package.version or "") and any(
        row.no_cuda_on == stack.platform for row in limits_of(package, facts)
    ):
        message = f"{package.label} has no CUDA in it on {stack.platform}"
        yield error("cpu-only-wheel", "libraries", message, "use another release, or compile it")
    floor = max(_floors(package, facts), default=None)
    for host in stack.hosts:
        if finding := _check_host(package, floor, stack, host, facts):
            yield finding._replace(pool=host.pool)


def check_unread_kernels(stack: Stack, read: Collection[str], facts: Facts) -> Iterator[Finding]:
    """Doubt each package with kernels that neither the catalog lists nor `read` names.

    This is for a stack given in words. `solve` leaves such kernels to `validate`, which reads them all.
    """
    if not any(host.gpu for host in stack.hosts):
        return
    for package in stack.packages:
        release = releases_of(package, facts)[0]
        if package.name not in read and _has_unlisted_kernels(release, stack, facts):
            message = f"which GPUs the kernels of {release.label} are compiled for was not read"
            fix = "add --online; if the index has no wheel of it, run `envlock inspect` on the wheel"
            yield gap("package-code-unread", "libraries", message, fix)


def _has_unlisted_kernels(package: PackageFacts, stack: Stack, facts: Facts) -> bool:
    if package.name in COMPANIONS or bundled_library(package.name):
        return False
    if not (package.cuda or package.cuda_builds):
        return False
    if any(row.enough or row.optional for row in limits_of(package, facts)):
        return False
    # The catalog's targets are those of the x86-64 wheels.
    return package.code is None or stack.platform != "linux/amd64"


def ceilings(name: str, stack: Stack, facts: Facts) -> Iterator[str]:
    """Yield specifiers that keep out the releases that have dropped one of the GPUs."""
    gpus = [host.gpu.capability for host in stack.hosts if host.gpu and host.gpu.capability]
    for since, row in thresholds(name, facts).items():
        if row.min_capability and any(gpu < row.min_capability for gpu in gpus):
            yield f"<{since}"


def _floors(package: PackageFacts, facts: Facts) -> Iterator[tuple[Arch, str]]:
    for row in limits_of(package, facts):
        if row.min_capability:
            yield row.min_capability, row.reason
    toolkit = facts.toolkits.get(package.cuda.series) if package.cuda else None
    if toolkit and toolkit.targets and package.name not in COMPANIONS:
        yield min(toolkit.targets), f"it is built with CUDA {package.cuda}"


def _nvrtc(package: PackageFacts, stack: Stack, facts: Facts) -> Dotted | None:
    """Return the newest NVRTC that the stack has of the package's CUDA major, or of any if it names none."""
    parts = (
        stack.toolkit,
        stack.torch.cuda if stack.torch else None,
        stack.base.cuda if stack.base else None,
    )
    major = package.cuda.major if package.cuda else None
    held = [cuda.series for cuda in parts if cuda and cuda.major == major and len(cuda) > 1]
    return max(held or [cuda for cuda in facts.toolkits if cuda.major == major], default=None)


def _outdated(package: PackageFacts, gpu: Arch, where: str, facts: Facts) -> Finding | None:
    """Judge a package whose CUDA may be too old for the GPU.

    Of a package whose targets are not known, the CUDA may show that it has no machine code for the GPU.
    """
    stated = [package.cuda] if package.cuda and package.name not in COMPANIONS else []
    made_with = [
        kit for kit in facts.toolkits for cuda in package.cuda_builds or stated if kit.starts_with(cuda)
    ]
    if not (made_with and predates(max(made_with), gpu, facts)):
        return None
    message = f"{package.label} is built with a CUDA that predates {where}, so only PTX could run there"
    return gap("unknown-archs", "libraries", message, "use a later release, or run `envlock inspect` on it")


def _check_host(
    package: PackageFacts, floor: tuple[Arch, str] | None, stack: Stack, host: Host, facts: Facts
) -> Finding | None:
    if not (host.gpu and (gpu := host.gpu.capability)):
        return None
    where = f"{host.gpu.name} ({gpu.sm})"
    fix = f"leave {package.name} out of the image for this GPU"
    if floor and gpu < floor[0]:
        message = f"{package.label} needs {floor[0].sm} or later ({floor[1]}), not {where}"
        return error("package-needs-newer-gpu", "hardware", message, fix)

    for row in limits_of(package, facts):
        if gpu in row.fails_on:
            kind = "jit-compiler-too-old" if row.compiles else "gpu-too-new"
            return error(kind, "libraries", f"{package.label} fails on {where}: {row.reason}", fix)
        if row.compiles == "nvrtc" and (cuda := _nvrtc(package, stack, facts)) and predates(cuda, gpu, facts):
            message = f"{package.label} compiles its kernels with NVRTC {cuda}, which predates {where}"
            return error("jit-compiler-too-old", "libraries", message, "use a later CUDA")

    if not (code := package.code):
        return _outdated(package, gpu, where, facts)
    # The catalog's targets are those of the x86-64 wheels.
    if stack.platform != "linux/amd64":
        return None

    mode = how_it_runs(code, gpu, working_driver(stack, host, facts), facts).mode
    if mode == "ptx-too-new":
        message = f"{package.label} has only PTX for {where}, and driver {host.driver} cannot compile it"
        return error("ptx-newer-than-driver", "libraries", message, "upgrade the driver")
    if mode == "none":
        kind = "package-needs-newer-gpu" if gpu < min(code.sass, default=gpu) else "gpu-too-new"
        return error(
            kind, "libraries", f"{package.label} has no code for {where}; it has {listing(code)}", fix
        )
    return None
