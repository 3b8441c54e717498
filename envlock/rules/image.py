"""The base image: whether it exists, starts on the host, and suits the wheel."""

from collections.abc import Iterator

from envlock.model.bases import NVIDIA_CUDA, Base
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, note, warning
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.code import sass_runs
from envlock.rules.driver_reach import first_branch_for, max_cuda, reports_at_least
from envlock.rules.forward import Forward, forward_driver
from envlock.rules.gate import GateHost, MalformedGate, admits
from envlock.rules.marks import host_rule, stack_rule

_ANY_BRAND = ("nvidia", "tesla", "geforce", "unknown")


def title(base: Base) -> str:
    return base.image or f"a CUDA {base.cuda} image"


@stack_rule
def check_images(stack: Stack, facts: Facts) -> Iterator[Finding]:
    for base in filter(None, (stack.base, stack.builder)):
        if base.status == "missing":
            message = f"{base.image} does not exist for {stack.platform}, or has been deleted"
            yield error("image-tag-missing", "image", message, "use a tag that is still published")
        elif base.status == "eol":
            message = f"{base.image} is at its end of life, and NVIDIA may delete it"
            yield warning(
                "image-eol", "image", message, "move to a supported tag, or keep an `envlock bundle`"
            )
        elif later := _later_patch(base, stack, facts):
            message = f"{base.image} has been superseded by CUDA {later}, so its end of life is near"
            yield note("image-superseded", "image", message, "`envlock solve --upgrade image` moves on")
        elif base.origin == "declared" and base.gates is None and base.image:
            message = f"{base.image} is not in the catalog, and its config has not been read"
            fix = "`envlock solve` reads it from its registry, and `envlock build` before building"
            yield warning("image-unread", "image", message, fix)


def _later_patch(base: Base, stack: Stack, facts: Facts) -> Dotted | None:
    """Return a later patch release of the base's CUDA, if there is one.

    NVIDIA keeps only the last patch of a release for long.
    """
    if not (base.cuda and base.status == "supported" and base.image.startswith(f"{NVIDIA_CUDA}:")):
        return None
    flavour = base.image.partition("-")[2]
    supported = facts.supported_images(stack.platform, base.cuda.series)
    alike = (cuda for image, cuda in supported.items() if image.partition("-")[2] == flavour)
    newest = max(alike, default=base.cuda)
    return newest if newest > base.cuda else None


@stack_rule
def check_base_major(stack: Stack, facts: Facts) -> Iterator[Finding]:
    base = stack.base
    torch = stack.torch
    if not (base and base.cuda and torch and torch.cuda) or base.cuda.major == torch.cuda.major:
        return
    problem = f"the base has CUDA {base.cuda.series} and torch {torch.label} has {torch.cuda}"
    fix = f"use a CUDA {torch.cuda.major} base"
    if not stack.builds_extension:
        message = f"{problem}: harmless while nothing is compiled, as the wheel brings its own libraries"
        yield warning("base-major-mismatch", "image", message, fix)
    elif stack.builder:
        yield error("base-major-mismatch", "image", f"{problem}, and extensions are compiled", fix)


@host_rule
def check_gate(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Judge the host by NVIDIA_REQUIRE_CUDA, which the legacy container hook enforces and CDI does not."""
    base = stack.base
    driver = host.driver
    if not (base and driver):
        return
    if base.gates is None:
        if base.cuda and not reports_at_least(driver, base.cuda, facts):
            message = f"{title(base)} is newer than driver {driver}, and its NVIDIA_REQUIRE_CUDA is not known"
            yield gap(
                "unknown-gate", "image", message, "solve with its registry in reach, to read its config"
            )
        return

    try:
        outcomes = _gate_outcomes(base.gates, host, driver, facts)
    except MalformedGate as problem:
        message = f"{title(base)} has a malformed NVIDIA_REQUIRE condition, {str(problem)!r}"
        yield error("container-requirement", "image", message, "correct the variable in the base")
        return

    if _differs_by_distro(base, stack, host, outcomes, facts):
        message = f"some of NVIDIA's images for CUDA {base.cuda} start on driver {driver}, and some do not"
        yield gap("unknown-gate", "image", message, "name the image with --image")
    elif False in outcomes:
        first = next((gate.split()[0] for gate in base.gates if gate.split()), "")
        where = f"{host.gpu.name} with driver {driver}" if host.gpu else f"driver {driver}"
        message = f"{title(base)} does not start on {where}: unsatisfied condition {first}"
        fix = f"use a base of CUDA {max_cuda(driver, facts) or 'that the driver reports'} or earlier"
        if True not in outcomes:
            yield error("container-requirement", "image", message, fix)
        else:
            message = f"whether {title(base)} starts on driver {driver} depends on the GPU's brand"
            yield gap("unknown-brand", "image", message, "give the GPU's name")


def _differs_by_distro(base: Base, stack: Stack, host: Host, outcomes: set[bool], facts: Facts) -> bool:
    """Say whether a base that is named by its CUDA alone is refused, though one for another distro starts."""
    if base.image or not (base.cuda and host.driver) or True in outcomes:
        return False
    gates = facts.gates(stack.platform, base.cuda)
    return any(True in _gate_outcomes((gate,), host, host.driver, facts) for gate in gates)


def _gate_outcomes(gates: tuple[str, ...], host: Host, driver: Dotted, facts: Facts) -> set[bool]:
    """Say whether the image starts, for each brand that the GPU may report."""
    cuda = max_cuda(driver, facts) or Dotted("0")
    arch, brands = (host.gpu.capability, host.gpu.brands) if host.gpu else (None, ())
    hosts = [GateHost(cuda=cuda, driver=driver, arch=arch, brand=brand) for brand in brands or _ANY_BRAND]
    return {all(admits(gate, each) for gate in gates) for each in hosts}


@host_rule
def check_base_libraries(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Judge the base's own CUDA libraries against the GPU.

    With no wheel to bring others, the base's own CUDA libraries must know the GPU.
    """
    base = stack.base
    gpu = host.gpu.capability if host.gpu else None
    if stack.torch or any(package.cuda for package in stack.packages) or not (base and base.cuda):
        return
    if not (host.gpu and gpu and (toolkit := facts.toolkits.get(base.cuda.series))):
        return

    problem = f"the CUDA {toolkit.cuda} of {title(base)}", f"{host.gpu.name} ({gpu.sm})"
    if gpu < min(toolkit.targets):
        yield error("gpu-dropped", "image", "{} has dropped {}".format(*problem), "use an earlier CUDA")
    elif not any(sass_runs(target, gpu) for target in toolkit.targets):
        message = "{} predates {}, so only PTX can run there".format(*problem)
        yield warning("ptx-only", "image", message, "use a later CUDA")


@host_rule
def check_compat_driver(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Judge the base's compat driver against the host.

    A compat driver that is newer than the host's gets loaded, whether or not it can serve the GPU.
    """
    forward = forward_driver(stack, host, facts)
    if not (forward and stack.base and stack.base.cuda and host.driver and host.gpu):
        return
    if forward.same_branch:
        yield from _check_later_release(stack.base, forward, host.gpu.name, host.driver)
        return

    loads = f"{title(stack.base)} loads its own compat driver ({forward.driver}) over driver {host.driver}"
    fix = (
        f"use a base of CUDA {max_cuda(host.driver, facts) or 'that the driver reports'} or earlier, "
        f"or driver {first_branch_for(stack.base.cuda, facts)}"
    )
    if forward.state == "wrong-brand":
        message = f"{loads}, and that fails on {host.gpu.name} with error 804"
        yield error("forward-compat-unsupported", "image", message, fix)
    elif forward.state == "gpu-dropped":
        message = f"{loads}, and that branch has dropped {host.gpu.name}"
        yield gap("forward-compat-unsupported", "image", message, fix)
    elif forward.state == "unlisted-branch" and not any(check_gate(stack, host, facts)):
        yield gap("forward-compat-unsupported", "image", f"{loads}, a branch that it does not list", fix)
    elif forward.state == "unknown-brand":
        message = f"{loads}, which fails on GeForce and TITAN, and the brand of {host.gpu.name} is not known"
        yield gap("unknown-brand", "image", message, fix)


def _check_later_release(base: Base, forward: Forward, gpu: str, driver: Dotted) -> Iterator[Finding]:
    """Doubt a compat driver of the host's own branch that may not serve the GPU."""
    if forward.state == "serves":
        return
    message = (
        f"{title(base)} holds a compat driver ({forward.driver}) that may be newer than the host's {driver}. "
        f"NVIDIA's container toolkit 1.20 and later then load it, and {gpu} may refuse it with error 804"
    )
    fix = "remove /usr/local/cuda/compat from the image, as envlock does unless policy.compat is forward"
    if len(forward.driver) > 1:
        fix = f"state a driver of {forward.driver} or later, or {fix}"
    yield gap("forward-compat-unsupported", "image", message, fix)
