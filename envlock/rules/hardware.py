"""The GPU itself, and the drivers that know it."""

from collections.abc import Iterator

from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.rules.marks import host_rule


@host_rule
def check_gpu(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    gpu = host.gpu
    if gpu is None:
        return
    if gpu.vendor != "NVIDIA":
        message = f"{gpu.name} is made by {gpu.vendor}, and CUDA runs only on NVIDIA's GPUs"
        yield error("not-nvidia", "hardware", message, "leave it out: envlock builds CUDA images only")
    elif gpu.capability is None:
        message = f"{gpu.name!r} is not in the catalog, or names GPUs of several generations"
        yield gap("unknown-gpu", "hardware", message, 'give its full name, or its capability, such as "8.6"')
    if gpu.platform not in (None, stack.platform):
        message = f"{gpu.name} comes with a {gpu.platform} CPU, and the image is for {stack.platform}"
        yield error("platform-mismatch", "hardware", message, f"use the platform {gpu.platform}")


@host_rule
def check_driver_range(stack: Stack, host: Host, facts: Facts) -> Iterator[Finding]:
    """Judge the driver against the branches that know the GPU.

    A new GPU has a first driver, and an old one has a last.
    """
    gpu = host.gpu
    driver = host.driver
    if not (gpu and gpu.capability and driver) or not (generation := facts.generations.get(gpu.capability)):
        return

    first = generation.first_branch
    last = generation.last_branch
    if first and driver.major < first:
        message = (
            f"driver {driver} is older than {gpu.name} ({generation.name}), which needs {first} or later"
        )
        yield error("driver-too-old", "driver", message, f"upgrade the driver to {first} or later")
    if last and driver.major > last:
        message = f"driver {driver} has dropped {gpu.name}: the last branch for {generation.name} is {last}"
        yield error("driver-too-new", "driver", message, f"keep these hosts on driver {last}")
