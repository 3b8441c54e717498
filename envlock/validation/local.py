"""The probe in a container of the local engine."""

import re
import socket
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo, failed_to_start
from envlock.containers.entry import PROJECT, PYTHON, bind, engine_is_remote, host_options
from envlock.containers.gpu_access import Attempt, GpuRoute, first_working_route, routes, toolkits_refusal
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, gap
from envlock.probe.plan import ProbePlan, command_for
from envlock.system.process import Ran
from envlock.system.settings import Settings
from envlock.validation.report import ProbeReport, read_report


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
    """Run the probe by the first route that gives the container a GPU, or raise `NoGpu`."""
    options = ["--uts=host", *host_options()]
    if plan.device == "cuda" and (plan.commands or plan.workload) and not engine_is_remote():
        options += [
            bind(folder.resolve(), PROJECT),
            f"--env=ENVLOCK_PROJECT={PROJECT}",
        ]

    def start(*gpu_options: str) -> Ran:
        return engine.run(
            image.id,
            command_for(plan, PYTHON),
            options=[*gpu_options, *options],
            network=network,
            timeout=timeout or plan.time_limit,
        )

    def attempt(route: GpuRoute) -> Attempt:
        ran = start(*route.options)
        report = read_report(ran.out)
        return Attempt(ran, report.no_gpu if report else None)

    if plan.device != "cuda":
        ran = start()
        if failed_to_start(ran, PYTHON):
            raise engine.failure("run", ran)
        return _read_outcome(ran, None)

    try:
        working = first_working_route(routes(engine.kind, settings, image.env), attempt)
    except Refusal as refusal:
        return Probed(None, None, refusal.findings)
    probed = _read_outcome(working.ran, working.route.name)
    return probed._replace(findings=(*probed.findings, *working.warnings))


def _read_outcome(ran: Ran, access: str | None) -> Probed:
    report = read_report(ran.out)
    if report:
        return Probed(report, access)
    if ran.timed_out:
        message = "the container reached its time limit before the checks had ended"
        return Probed(None, access, (gap("validation-timed-out", "image", message, "raise --timeout"),))
    return Probed(None, access, (unreported(ran.err, ran.complaint),))


def unreported(output: str, said: str) -> Finding:
    """Return why a container that was asked to start gave no report."""
    if refusal := toolkits_refusal(output):
        return refusal
    if PYTHON in output and re.search(r"no such file|not found", output, re.IGNORECASE):
        return error("image-not-locked", "image", f"the image has no {PYTHON}", "run `envlock build`")

    return error(
        "probe-failed",
        "image",
        f"the checks gave no result: {said}",
        f"check that {PYTHON} starts in the image",
    )
