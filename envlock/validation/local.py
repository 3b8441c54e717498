"""The probe in a container of the local engine."""

import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from envlock.containers import labels
from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.gpu_access import NO_RELABEL, GpuRoute, bind, routes
from envlock.model.errors import SurroundingsError
from envlock.model.findings import Finding, error, gap, warning
from envlock.probe.plan import ProbePlan, command_for
from envlock.system.process import Ran
from envlock.system.settings import Settings
from envlock.validation.report import ProbeReport, read_report

PYTHON = f"{labels.VENV}/bin/python"
PROJECT = "/run/envlock/project"
_ENGINE_FAILED = 125
_NO_SUCH_ROUTE = re.compile(
    r"could not select device driver|unresolvable CDI|CDI spec not found|not an absolute path"
    r"|bad (?:mode|format)|failed to discover GPU vendor|no such file or directory",
    re.IGNORECASE,
)


class Probed(NamedTuple):
    """Without a report, `findings` say why."""

    report: ProbeReport | None
    access: str | None
    findings: tuple[Finding, ...] = ()

    @property
    def host(self) -> str:
        return self.report.host if self.report else socket.gethostname()


def run_probe(
    engine: Engine,
    image: ImageInfo,
    plan: ProbePlan,
    settings: Settings,
    folder: Path,
    network: str = "none",
    timeout: float | None = None,
) -> Probed:
    """Run the probe by the first route that gives the container a GPU, or raise `SurroundingsError`."""

    def start(*options: str) -> Ran:
        options += tuple(_options(plan, folder))
        return engine.run(
            image.id,
            command_for(plan, PYTHON),
            options=options,
            network=network,
            timeout=timeout or plan.time_limit,
        )

    if plan.device != "cuda":
        ran = start("--env=NVIDIA_VISIBLE_DEVICES=void")
        if ran.code == _ENGINE_FAILED:
            raise engine.failure("run", ran)
        return _read_outcome(ran, None)

    obstacles: dict[str, str] = {}
    broken: list[Finding] = []
    for route in routes(engine.kind, settings, image.env):
        if route.obstacle:
            obstacles[route.name] = route.obstacle
            continue
        ran = start(*route.options)
        probed = _read_outcome(ran, route.name)
        if ran.code == _ENGINE_FAILED and not refused_by_gate(ran.err):
            obstacles[route.name] = re.sub(r"^(?:docker: |Error[\w ]*: )+", "", ran.complaint)
            broken += [] if _NO_SUCH_ROUTE.search(ran.err) else [_broken_route(route, ran)]
        elif probed.report and probed.report.no_gpu:
            obstacles[route.name] = probed.report.no_gpu
        else:
            return probed._replace(findings=(*probed.findings, *broken))

    reasons = "".join(f"\n  {name}: {why}" for name, why in obstacles.items())
    fix = "validate on a GPU host or with --on; `--no-gpu` runs the checks that need none"
    raise SurroundingsError(f"no GPU can be given to a container{reasons}", fix)


def _options(plan: ProbePlan, folder: Path) -> list[str]:
    options = ["--uts=host", "--shm-size=1g", NO_RELABEL]
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        options.append("--env=CUDA_VISIBLE_DEVICES")
    remote = os.environ.get("DOCKER_HOST", "").startswith(("tcp:", "ssh:"))
    if plan.device == "cuda" and (plan.commands or plan.workload) and not remote:
        options += [bind(folder.resolve(), PROJECT), f"--env=ENVLOCK_PROJECT={PROJECT}"]
    return options


def _read_outcome(ran: Ran, access: str | None) -> Probed:
    report = read_report(ran.out)
    if report:
        return Probed(report, access)
    if ran.timed_out:
        message = "the container was stopped at its time limit, before the probe reported"
        return Probed(None, access, (gap("validation-timed-out", "image", message, "raise --timeout"),))
    return Probed(None, access, (unreported(ran.err, ran.complaint),))


def refused_by_gate(output: str) -> str | None:
    found = re.search(r"unsatisfied condition: [^\s,]+", output)
    return found[0] if found else None


def unreported(output: str, said: str) -> Finding:
    """Return why a container that was asked to start gave no report."""
    if condition := refused_by_gate(output):
        message = f"the container toolkit refuses the image on this host: {condition}"
        return error(
            "container-requirement", "image", message, "give the pool this host's driver, and solve again"
        )
    if PYTHON in output and re.search(r"no such file|not found", output, re.IGNORECASE):
        return error("image-not-locked", "image", f"the image has no {PYTHON}", "run `envlock build`")

    return error(
        "probe-failed",
        "image",
        f"the probe gave no report: {said}",
        f"check that {PYTHON} starts in the image",
    )


def _broken_route(route: GpuRoute, ran: Ran) -> Finding:
    message = f"starting a container with {' '.join(route.options[:1])} fails on this host: {ran.complaint}"
    return warning("gpu-route-broken", "driver", message, "mend it if your jobs are started that way")
