"""The driver against each CUDA runtime in the image."""

from collections.abc import Iterator

from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, note, warning
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.rules.driver_reach import first_branch_for, max_cuda, reports_at_least, runs_major
from envlock.rules.forward import working_driver
from envlock.rules.marks import host_rule
from envlock.rules.toolkit import nvcc_of

__all__ = ["check_runtimes", "driver_floor", "max_cuda", "runtimes"]


def runtimes(stack: Stack) -> dict[str, Dotted]:
    """Return the CUDA versions that the driver must run, by who needs them.

    The base's counts only if alone.
    """
    needs = {package.name: package.cuda for package in stack.packages if package.cuda}
    if stack.torch and stack.torch.cuda:
        needs = {_name_of(stack.torch): stack.torch.cuda, **needs}
    if (stack.builds_extension or not needs) and (nvcc := nvcc_of(stack)):
        needs[f"code built by nvcc {nvcc.series}"] = nvcc
    if not needs and stack.base and stack.base.cuda:
        needs["the base image"] = stack.base.cuda
    return needs


def driver_floor(stack: Stack, facts: Facts) -> Dotted | None:
    """Return the oldest driver that runs all of the image's CUDA, under the stack's policy.

    Where the policy lets a host lean on the base's compat driver, that is the branch of the oldest such host.
    """
    floors = [_floor(cuda, stack, facts) for cuda in runtimes(stack).values()]
    floor = max(filter(None, floors), default=None)
    leaning = [h.driver for h in stack.hosts if h.driver and working_driver(stack, h, facts) != h.driver]
    return min(floor, *(Dotted(str(driver.major)) for driver in leaning)) if floor and leaning else floor


def _floor(cuda: Dotted, stack: Stack, facts: Facts) -> Dotted | None:
    toolkit = facts.toolkits.get(cuda.series)
    floor = facts.cuda_floors.get(cuda.major)
    if toolkit and (stack.compat == "strict" or not floor):
        return toolkit.driver
    return floor.driver if floor else None


@host_rule
def check_runtimes(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Judge the driver against the CUDA versions in the image.

    A driver that runs the newest of them runs them all.
    """
    if not (needs := runtimes(stack)):
        return
    who, cuda = max(needs.items(), key=lambda need: need[1].series)
    generation = facts.generations.get(host.gpu.capability) if host.gpu and host.gpu.capability else None
    last = generation.last_branch if generation else None
    subject = "torch" if stack.torch and who == _name_of(stack.torch) else None
    if host.driver:
        for finding in _check_runtime(who, cuda, stack, host, facts):
            yield finding._replace(subject=subject)
    elif host.gpu and last and runs_major(Dotted(str(last)), cuda, facts) is False:
        message = f"{who} needs CUDA {cuda.major}, and {host.gpu.name} has no driver after {last}"
        yield error("gpu-dropped", "driver", message, "use a build for an earlier CUDA")._replace(
            subject=subject
        )


def _name_of(torch: TorchBuild) -> str:
    return f"torch {torch.label}"


def _check_runtime(who: str, cuda: Dotted, stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    assert host.driver
    driver = host.driver
    runs = runs_major(host.driver, cuda, facts)
    reported = max_cuda(driver, facts)
    if runs is None:
        message = f"the catalog cannot tell whether driver {driver} runs CUDA {cuda.series}, as {who} needs"
        yield gap("unknown-driver", "driver", message, "add the driver's branch to the catalog")
    elif not runs:
        floor = facts.cuda_floors.get(cuda.major)
        branch = first_branch_for(cuda, facts) or facts.driver_branches[-1].branch + 1
        wanted: Dotted | int | None = branch
        if floor:
            wanted = floor.driver if floor.exact else floor.driver.major
        level = cuda.major if floor else cuda.series
        problem = f"{who} needs CUDA {level}, which needs driver {wanted} or later, not {driver}"
        if runs_major(working_driver(stack, host, facts) or driver, cuda, facts):
            message = f"{problem}; it works only through the base's compat driver, on data-center GPUs"
            yield warning("forward-compat", "driver", message, f"upgrade the driver to {wanted} or later")
        else:
            yield error("driver-too-old", "driver", problem, f"upgrade the driver to {wanted} or later")
    elif not reports_at_least(driver, cuda, facts):
        problem = f"driver {driver} reports CUDA {reported}, older than the {cuda.series} of {who}"
        if stack.compat == "strict":
            fix = f"upgrade the driver to {first_branch_for(cuda, facts) or 'a later branch'}"
            yield error("driver-too-old", "driver", f"{problem}, which the strict policy forbids", fix)
        else:
            message = (
                f"{problem}; that is fine within CUDA {cuda.major}, except for kernels shipped only as PTX"
            )
            yield note("minor-compat", "driver", message)
