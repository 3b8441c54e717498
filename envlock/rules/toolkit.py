"""Compiling extensions: nvcc against torch, GCC and the arch list, and the result against the GPUs."""

from collections.abc import Iterator

from envlock.model.archs import Arch, GpuCode
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, warning
from envlock.model.hardware import Host
from envlock.model.packages import admits
from envlock.model.stack import Stack
from envlock.model.tables.stack import NvccFault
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
    """Return the version of the nvcc that compiles the stack's extensions.

    An image known only by its CUDA version is taken to hold that toolkit when something is compiled.
    """
    image = stack.builder or stack.base
    if stack.toolkit or image is None:
        return stack.toolkit
    has_nvcc = image.variant == "devel" or (image.variant is None and stack.builds_extension)
    return image.cuda if has_nvcc else None


def gcc_of(stack: Stack, facts: Facts) -> Dotted | None:
    image = stack.builder or stack.base
    distro = facts.distros.get(image.distro) if image and image.distro else None
    return stack.gcc or (distro.gcc if distro else None)


def _explicit_list(stack: Stack, facts: Facts) -> str | None:
    """Return the arch list, unless it leaves the choice to the visible GPUs."""
    version = stack.torch.version if stack.torch else None
    native = stack.arch_list == "native" and parser_of(version, facts).accepts_native
    return None if native else stack.arch_list or None


def extension_code(stack: Stack, facts: Facts) -> GpuCode | None:
    text = _explicit_list(stack, facts)
    version = stack.torch.version if stack.torch else None
    return expand(text, version, facts)._replace(cuda=_compiler(stack)) if text else None


def _compiler(stack: Stack) -> Dotted | None:
    """Return the nvcc that the arch list is meant for."""
    return nvcc_of(stack) if stack.builds_extension else stack.toolkit


@stack_rule
def check_nvcc(stack: Stack, facts: Facts) -> Iterator[Finding]:
    if not stack.builds_extension:
        return
    image = stack.builder or stack.base
    nvcc = nvcc_of(stack)
    if nvcc is None:
        if image and image.variant != "devel" and (image.variant or image.gates is not None):
            message = f"{image.image} has no nvcc, so it cannot compile an extension"
            yield error("no-nvcc", "toolkit", message, "compile in a devel image")
        return
    if stack.torch and (cuda := stack.torch.cuda) and cuda != nvcc.series:
        problem = f"nvcc is {nvcc.series} and torch {stack.torch.label} was built with {cuda}"
        fix = f"compile with a CUDA {cuda} toolkit"
        if cuda.major != nvcc.major:
            checks = not stack.torch.version or stack.torch.version >= _COMPARES_FROM
            outcome = "torch refuses to compile" if checks else "the extension would load another runtime"
            yield error("nvcc-major-mismatch", "toolkit", f"{problem}: {outcome}", fix)
        else:
            yield warning(
                "nvcc-minor-mismatch", "toolkit", f"{problem}: that compiles, and is usually harmless", fix
            )


@stack_rule
def check_gcc(stack: Stack, facts: Facts) -> Iterator[Finding]:
    nvcc = _compiler(stack)
    gcc = gcc_of(stack, facts)
    if nvcc is None:
        return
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
    if not (stack.builds_extension and (nvcc := nvcc_of(stack))):
        return
    glibc = stack.glibc or (stack.builder.glibc if stack.builder else stack.glibc_in_use)
    for row in facts.table(NvccFault):
        for name, own, faulty in (("gcc", gcc_of(stack, facts), row.gcc), ("glibc", glibc, row.glibc)):
            if own and faulty and admits(row.cuda, str(nvcc.series)) and admits(faulty, str(own)):
                message = f"nvcc {nvcc.series} fails with {name} {own}: {row.reason}"
                code = "gcc-too-new" if name == "gcc" else "glibc-too-new"
                yield error(code, "toolkit", message, f"use a later toolkit, or an older {name}")


@stack_rule
def check_arch_list(stack: Stack, facts: Facts) -> Iterator[Finding]:
    text = _explicit_list(stack, facts)
    code = extension_code(stack, facts)
    if not (text and code):
        return

    version = stack.torch.version if stack.torch else None
    if bad := rejected(text, version, facts):
        who = f"torch {version}" if version else "torch"
        message = f"{who} does not accept {', '.join(map(repr, bad))} in TORCH_CUDA_ARCH_LIST"
        listed = version is None or version in facts.arch_parsers or version < min(facts.arch_parsers)
        known = listed or not all(map(Arch.match, bad))
        fix = 'list only values that it knows, such as "8.0;9.0+PTX"'
        yield (error if known else gap)("unknown-cuda-arch", "toolkit", message, fix)
    yield from _check_targets(code.sass, stack, facts)


def _check_targets(targets: tuple[Arch, ...], stack: Stack, facts: Facts) -> Iterator[Finding]:
    nvcc = _compiler(stack)
    if nvcc is None:
        return
    toolkit = facts.toolkits.get(nvcc.series)
    if lacking := [a for a in targets if (a not in toolkit.targets if toolkit else predates(nvcc, a, facts))]:
        message = f"nvcc {nvcc.series} cannot compile for {', '.join(arch.compute for arch in lacking)}"
        able = [kit.cuda for kit in facts.toolkits.values() if kit.targets.issuperset(targets)]
        nearest = min((cuda for cuda in able if cuda > nvcc.series), default=max(able, default=None))
        fix = f"compile with CUDA {nearest}" if nearest else "shorten the arch list: no nvcc has all of it"
        yield error("nvcc-unsupported-arch", "toolkit", message, fix)


@host_rule
def check_extension_code(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    if not (host.gpu and (gpu := host.gpu.capability)):
        return
    code = extension_code(stack, facts)
    if code is None:
        if stack.builds_extension:
            # With no list, torch compiles for the visible GPU, or its own highest target if that is lower.
            highest = max(stack.torch.sass) if stack.torch and stack.torch.sass else gpu
            version = stack.torch.version if stack.torch else None
            if version and version < _CLAMPS_FROM and rejected(str(gpu), version, facts):
                message = f"torch {version} does not know {host.gpu.name} ({gpu}), and cannot compile for it"
                yield error("unknown-cuda-arch", "toolkit", message, "use a later torch")
            yield from _check_targets((min(gpu, highest),), stack, facts)
        return
    if not code.sass:
        return

    driver = working_driver(stack, host, facts)
    run = how_it_runs(code, gpu, driver if code.cuda else None, facts)
    where = f"{host.gpu.name} ({gpu.sm})"
    fix = f"add {gpu} to the arch list"
    if stack.arch_list_unused:
        if not run.runs:
            message = f"code that is compiled in the image, with its arch list, would not run on {where}"
            yield warning("extension-arch-not-covered", "code", message, fix)
    elif run.mode == "none":
        message = f"the arch list gives {listing(code)}, and none of that runs on {where}"
        yield error("extension-arch-not-covered", "code", message, fix)
    elif run.mode == "ptx-too-new" and code.cuda:
        message = f"{where} would need PTX from nvcc {code.cuda.series}, which driver {driver} cannot compile"
        needed = first_branch_for(code.cuda, facts)
        yield error("ptx-newer-than-driver", "code", message, f"{fix}, or upgrade the driver to {needed}")
    elif run.mode in ("ptx", "unknown"):
        message = f"extensions reach {where} only through PTX, which the driver compiles at each start"
        yield (warning if run.mode == "ptx" else gap)("ptx-only", "code", message, fix)
