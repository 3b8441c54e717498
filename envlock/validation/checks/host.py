"""The host's driver and GPUs against the lock."""

from collections.abc import Iterator
from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, note, warning
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.validation import SeenGpu
from envlock.model.versions import Dotted, parse_driver
from envlock.rules.forward import working_driver
from envlock.rules.judge import judge
from envlock.rules.names.gpus import find_gpu
from envlock.validation.report import Outcome, ProbeReport, mishap, of_step, outcome, skipped

# By CUresult, from cuda.h.
_DRIVER_ERRORS = {
    34: ("stub-library", "take the toolkit's stubs folder out of LD_LIBRARY_PATH"),
    802: ("driver-error", "start NVIDIA's fabric manager, at the driver's version"),
    803: (
        "driver-error",
        "libcuda and the kernel driver differ: reboot the host, or drop the image's compat driver",
    ),
    804: ("forward-compat-unsupported", "upgrade the host's driver, or use a base of an earlier CUDA"),
}


class Seen(NamedTuple):
    """The host as the probe saw it. `gpus[0]` ran the checks."""

    gpus: tuple[SeenGpu, ...] = ()
    driver: Dotted | None = None
    driver_api: Dotted | None = None

    def hosts(self, facts: Facts) -> tuple[Host, ...]:
        """Return a host for each model of GPU, with the capability that the driver gave."""
        return tuple(
            Host(
                find_gpu(gpu.name, facts)._replace(capability=gpu.compute_capability, vendor="NVIDIA"),
                self.driver,
            )
            for gpu in dict.fromkeys(self.gpus)
        )


def seen_in(report: ProbeReport) -> Seen:
    data = report.step("driver").data
    gpus = tuple(SeenGpu(gpu["name"], Arch.parse(gpu["capability"])) for gpu in data.get("gpus", ()))
    try:
        driver = parse_driver(data.get("driver") or "")
    except InputError:
        driver = None
    return Seen(gpus, driver, Dotted(data["driver_api"]) if "driver_api" in data else None)


def check_driver(report: ProbeReport, seen: Seen) -> Outcome:
    step = report.step("driver")
    if step.ok:
        detail = f"the host has {seen.driver or 'an unknown version'}, which supports CUDA {seen.driver_api}"
        return outcome("driver", "driver", detail, (), step.seconds)
    if known := _DRIVER_ERRORS.get(step.data.get("number", 0)):
        finding = mishap("starting the driver", "driver", step)._replace(code=known[0], fix=known[1])
        return outcome("driver", "driver", "", [finding], step.seconds)
    return of_step("driver", "driver", step)


def check_host(
    seen: Seen,
    stack: Stack,
    floor: Dotted,
    facts: Facts,
    pool: Host | None,
    asked: str | None,
    *,
    proven: bool,
) -> Outcome:
    """Judge the host that the probe ran on.

    With `proven`, torch's checks passed here, which settles what the catalog cannot tell of them.
    """
    if not (seen.gpus or seen.driver):
        return skipped("host", "hardware", "needs a GPU")
    hosts = seen.hosts(facts) or (Host(None, seen.driver),)
    findings = [*_floor(hosts[0], stack, floor, facts), *_membership(seen, pool, asked)]
    anywhere = judge(stack._replace(hosts=()), facts).findings
    for finding in judge(stack._replace(hosts=hosts), facts).findings:
        if finding.undecided and proven and len(hosts) == 1 and finding.layer not in ("libraries", "code"):
            findings.append(finding._replace(undecided=False))
        elif finding.severity == "error" or finding.undecided or finding not in anywhere:
            findings.append(finding)

    gpu = f"{seen.gpus[0].name} ({seen.gpus[0].compute_capability.sm})" if seen.gpus else "no GPU"
    where = f"pool {pool.pool}" if pool else "in no pool"
    detail = f"{gpu}, {where}; the image needs driver {floor} or later"
    return outcome("host", "hardware", detail, findings)


def _floor(host: Host, stack: Stack, floor: Dotted, facts: Facts) -> Iterator[Finding]:
    if host.driver is None:
        message = f"the driver's version could not be read, and the lock needs {floor}"
        yield gap("driver-unread", "driver", message, "give the container libnvidia-ml.so.1")
    elif not (working_driver(stack, host, facts) or host.driver).reaches(floor):
        message = f"the host's driver is {host.driver}, and the image needs {floor} or later"
        fix = "upgrade the driver, or give the pool this driver and solve again"
        yield error("driver-below-floor", "driver", message, fix)


def _membership(seen: Seen, pool: Host | None, asked: str | None) -> Iterator[Finding]:
    if not seen.gpus:
        return
    name = seen.gpus[0].name
    if pool is None and asked:
        fix = "correct the pool's gpus, or how its hosts are selected"
        yield gap("host-not-in-pool", "hardware", f"{name} is not among the GPUs of pool {asked}", fix)
    elif pool is None:
        message = f"{name} is in no pool, so this is no evidence for any of them"
        yield warning(
            "host-not-in-pool", "hardware", message, "add it to a pool, or validate on a pool's host"
        )
    elif pool.driver and seen.driver and not seen.driver.reaches(pool.driver):
        message = (
            f"the host's driver is {seen.driver}, and pool {pool.pool} is said to have {pool.driver} or later"
        )
        yield warning("driver-below-pool", "driver", message, "correct the pool's driver, and solve again")
    elif pool.driver and seen.driver and seen.driver.major > pool.driver.major:
        message = (
            f"this ran on driver {seen.driver}; pool {pool.pool} also has {pool.driver}, which was not tried"
        )
        yield note("oldest-driver-untried", "driver", message)
    if others := [gpu.name for gpu in dict.fromkeys(seen.gpus[1:]) if gpu != seen.gpus[0]]:
        message = f"the checks ran on {name}; {', '.join(others)} was only judged by the rules"
        yield note(
            "gpu-untried", "hardware", message, "choose it with CUDA_VISIBLE_DEVICES, and validate again"
        )
