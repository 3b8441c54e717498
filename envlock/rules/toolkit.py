"""Compiling extensions: nvcc against torch, GCC and the arch list, and the result against the GPUs."""

from collections.abc import Iterator, Sequence

from envlock.model.archs import Arch, GpuCode
from envlock.model.bases import Base
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, warning
from envlock.model.hardware import Host
from envlock.model.packages import admits
from envlock.model.stack import Stack
from envlock.model.tables.stack import NvccFault
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.rules.arch_list import expand, parser_of, rejected
from envlock.rules.code import how_it_runs, listing, predates
from envlock.rules.driver_reach import first_branch_for
from envlock.rules.forward import working_driver
from envlock.rules.marks import host_rule, stack_rule

# From torch/utils/cpp_extension.py: the first releases to compare nvcc's CUDA, and to cap the GPU's target.
_COMPARES_FROM = (1, 10)
_CLAMPS_FROM = (1, 8)


def nvcc_of(stack: Stack) -> Dotted | None:
    """Return the version of the nvcc that compiles the stack's extensions."""
    if stack.toolkit:
        return stack.toolkit

    image = _compiling_image(stack)
    if image is None:
        return None
    if image.variant == "devel":
        return image.cuda

    # An image known only by its CUDA version is taken to hold that toolkit when something is compiled.
    if image.variant is None and stack.builds_extension:
        return image.cuda
    return None


def gcc_of(stack: Stack, facts: Facts) -> Dotted | None:
    """Return the version of the GCC that nvcc calls: the one that is stated, else the distro's own."""
    if stack.gcc:
        return stack.gcc

    image = _compiling_image(stack)
    if image and image.distro and image.distro in facts.distros:
        return facts.distros[image.distro].gcc
    return None


def extension_code(stack: Stack, facts: Facts) -> GpuCode | None:
    """Return the GPU code that the arch list gives, or None if the list leaves that to the visible GPUs."""
    arch_list = _explicit_arch_list(stack, facts)
    if arch_list is None:
        return None
    code = expand(arch_list, _torch_version(stack), facts)
    return code._replace(cuda=_nvcc_in_use(stack))


def _compiling_image(stack: Stack) -> Base | None:
    return stack.builder or stack.base


def _torch_version(stack: Stack) -> Dotted | None:
    if stack.torch:
        return stack.torch.version
    return None


def _explicit_arch_list(stack: Stack, facts: Facts) -> str | None:
    """Return the arch list, unless it leaves the choice to the visible GPUs."""
    if not stack.arch_list:
        return None
    if stack.arch_list == "native" and parser_of(_torch_version(stack), facts).accepts_native:
        return None
    return stack.arch_list


def _nvcc_in_use(stack: Stack) -> Dotted | None:
    """Return the nvcc that the arch list is meant for. An image's own counts only if it is used."""
    if stack.builds_extension:
        return nvcc_of(stack)
    return stack.toolkit


@stack_rule
def check_nvcc(stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge whether there is an nvcc, and whether torch accepts it."""
    if not stack.builds_extension:
        return

    nvcc = nvcc_of(stack)
    image = _compiling_image(stack)
    if nvcc and stack.torch:
        yield from _check_nvcc_for_torch(nvcc, stack.torch)
    elif nvcc is None and image and _is_known_to_lack_nvcc(image):
        message = f"{image.image} has no nvcc, so it cannot compile an extension"
        yield error("no-nvcc", "toolkit", message, "compile in a devel image")


def _is_known_to_lack_nvcc(image: Base) -> bool:
    # An image with neither a variant nor known gates has not been read, and may hold anything.
    is_known = image.variant is not None or image.gates is not None
    return is_known and image.variant != "devel"


def _check_nvcc_for_torch(nvcc: Dotted, torch: TorchBuild) -> Iterator[Finding]:
    if not torch.cuda or torch.cuda == nvcc.series:
        return

    problem = f"nvcc is {nvcc.series} and torch {torch.label} was built with {torch.cuda}"
    fix = f"compile with a CUDA {torch.cuda} toolkit"
    if torch.cuda.major == nvcc.major:
        message = f"{problem}: that compiles, and is usually harmless"
        yield warning("nvcc-minor-mismatch", "toolkit", message, fix)
        return

    outcome = "torch refuses to compile"
    if torch.version and torch.version < _COMPARES_FROM:
        outcome = "the extension would load another runtime"
    yield error("nvcc-major-mismatch", "toolkit", f"{problem}: {outcome}", fix)


@stack_rule
def check_gcc(stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Refuse a GCC that is newer than nvcc accepts."""
    nvcc = _nvcc_in_use(stack)
    if nvcc is None:
        return

    gcc = gcc_of(stack, facts)
    toolkit = facts.toolkits.get(nvcc.series)
    if toolkit is None:
        message = f"the catalog does not know the targets and compilers of nvcc {nvcc.series}"
        yield gap("unknown-toolkit", "toolkit", message, "add it to the catalog's nvcc table")
    elif gcc and gcc.major > toolkit.max_gcc:
        message = f"nvcc {toolkit.cuda} accepts GCC up to {toolkit.max_gcc}, not {gcc}"
        yield error("gcc-too-new", "toolkit", message, f"compile with GCC {toolkit.max_gcc}")


@stack_rule
def check_headers(stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Refuse the system headers that nvcc accepts by their version, and then cannot compile."""
    nvcc = nvcc_of(stack)
    if not (stack.builds_extension and nvcc):
        return

    gcc = gcc_of(stack, facts)
    glibc = stack.glibc_in_use
    if stack.builder and not stack.glibc:
        glibc = stack.builder.glibc

    for fault in facts.table(NvccFault):
        if not admits(fault.cuda, str(nvcc.series)):
            continue
        if gcc and fault.gcc and admits(fault.gcc, str(gcc)):
            yield _header_error("gcc-too-new", "gcc", gcc, nvcc, fault)
        if glibc and fault.glibc and admits(fault.glibc, str(glibc)):
            yield _header_error("glibc-too-new", "glibc", glibc, nvcc, fault)


def _header_error(code: str, name: str, version: Dotted, nvcc: Dotted, fault: NvccFault) -> Finding:
    message = f"nvcc {nvcc.series} fails with {name} {version}: {fault.reason}"
    return error(code, "toolkit", message, f"use a later toolkit, or an older {name}")


@stack_rule
def check_arch_list(stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge whether torch accepts each value of the arch list, and nvcc can compile for it."""
    arch_list = _explicit_arch_list(stack, facts)
    code = extension_code(stack, facts)
    if not (arch_list and code):
        return

    version = _torch_version(stack)
    if values := rejected(arch_list, version, facts):
        yield _rejection(values, version, facts)
    yield from _check_targets(code.sass, stack, facts)


def _rejection(values: Sequence[str], version: Dotted | None, facts: Facts) -> Finding:
    """Return the finding for values of an arch list that torch does not accept."""
    torch = "torch"
    if version:
        torch = f"torch {version}"
    message = f"{torch} does not accept {', '.join(map(repr, values))} in TORCH_CUDA_ARCH_LIST"
    fix = 'list only values that it knows, such as "8.0;9.0+PTX"'

    # A release that the catalog lacks may have learnt new archs, though not values of another form.
    is_unlisted = version and version not in facts.arch_parsers and version > min(facts.arch_parsers)
    if is_unlisted and all(Arch.match(value) for value in values):
        return gap("unknown-cuda-arch", "toolkit", message, fix)
    return error("unknown-cuda-arch", "toolkit", message, fix)


def _check_targets(targets: tuple[Arch, ...], stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Refuse the targets that nvcc cannot compile for."""
    nvcc = _nvcc_in_use(stack)
    if nvcc is None:
        return

    if toolkit := facts.toolkits.get(nvcc.series):
        lacking = [arch for arch in targets if arch not in toolkit.targets]
    else:
        lacking = [arch for arch in targets if predates(nvcc, arch, facts)]
    if not lacking:
        return

    message = f"nvcc {nvcc.series} cannot compile for {', '.join(arch.compute for arch in lacking)}"
    fix = "shorten the arch list: no nvcc has all of it"
    if nearest := _nearest_toolkit_for(targets, nvcc, facts):
        fix = f"compile with CUDA {nearest}"
    yield error("nvcc-unsupported-arch", "toolkit", message, fix)


def _nearest_toolkit_for(targets: tuple[Arch, ...], nvcc: Dotted, facts: Facts) -> Dotted | None:
    """Return the next toolkit that has all of the targets, else the last one that had them."""
    able = [toolkit.cuda for toolkit in facts.toolkits.values() if toolkit.targets.issuperset(targets)]
    later = [cuda for cuda in able if cuda > nvcc.series]
    if later:
        return min(later)
    return max(able, default=None)


@host_rule
def check_extension_code(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Judge whether the code that is compiled runs on the host's GPU."""
    if not (host.gpu and host.gpu.capability):
        return

    gpu = host.gpu.capability
    code = extension_code(stack, facts)
    if code is None and stack.builds_extension:
        yield from _check_without_arch_list(host.gpu.name, gpu, stack, facts)
    elif code and code.sass:
        driver = working_driver(stack, host, facts)
        yield from _check_code_on(host.gpu.name, gpu, driver, code, stack, facts)


def _check_without_arch_list(name: str, gpu: Arch, stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge a build for the visible GPU, or for torch's own highest target if that is lower."""
    version = _torch_version(stack)
    if version and version < _CLAMPS_FROM and rejected(str(gpu), version, facts):
        message = f"torch {version} does not know {name} ({gpu}), and cannot compile for it"
        yield error("unknown-cuda-arch", "toolkit", message, "use a later torch")

    target = gpu
    if stack.torch and stack.torch.sass:
        target = min(gpu, max(stack.torch.sass))
    yield from _check_targets((target,), stack, facts)


def _check_code_on(
    name: str, gpu: Arch, driver: Dotted | None, code: GpuCode, stack: Stack, facts: Facts
) -> Iterator[Finding]:
    """Judge the code that an arch list gives on one GPU."""
    # With no nvcc named, the PTX has no version to hold against the driver.
    if code.cuda is None:
        driver = None
    run = how_it_runs(code, gpu, driver, facts)
    where = f"{name} ({gpu.sm})"
    fix = f"add {gpu} to the arch list"

    if stack.arch_list_unused:
        if not run.runs:
            message = f"code that is compiled in the image, with its arch list, would not run on {where}"
            yield warning("extension-arch-not-covered", "code", message, fix)
        return

    through_ptx = f"extensions reach {where} only through PTX, which the driver compiles at each start"
    if run.mode == "none":
        message = f"the arch list gives {listing(code)}, and none of that runs on {where}"
        yield error("extension-arch-not-covered", "code", message, fix)
    elif run.mode == "ptx-too-new" and code.cuda:
        message = f"{where} would need PTX from nvcc {code.cuda.series}, which driver {driver} cannot compile"
        needed = first_branch_for(code.cuda, facts)
        yield error("ptx-newer-than-driver", "code", message, f"{fix}, or upgrade the driver to {needed}")
    elif run.mode == "ptx":
        yield warning("ptx-only", "code", through_ptx, fix)
    elif run.mode == "unknown":
        yield gap("ptx-only", "code", through_ptx, fix)
