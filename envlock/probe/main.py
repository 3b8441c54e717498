"""The probe: which steps run, in which order, and the report. It observes; envlock judges, outside.

torch is imported once, while the driver and the installed files are checked. The process that imported it
then forks one for each lane of torch's checks.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from typing import Any, Callable

from . import commands, installed
from .frameworks import FRAMEWORKS
from .plan import MARKER, ProbePlan
from .workers import Data, ProbeStep, Results, run_lanes

TORCH_LANES = (
    ("launch", "matmul", "attention"),
    ("cudnn", "convolution", "kernels"),
    ("archs", "loader", "bmm"),
)


def main(request: Data) -> None:
    plan = ProbePlan(**request)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # a container's first process has no default
    if plan.until_failure:
        _module("rehearsal").main(plan)

    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            os.environ["ENVLOCK_PROBE_SCRATCH"] = scratch = tempfile.mkdtemp()
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        results = run_lanes(_lanes(plan))
    results.update(_unfolded(plan, results.pop("with-torch", None)))
    report = {"host": socket.gethostname(), "seconds": round(time.monotonic() - started, 3), "steps": results}
    print(f"\n{MARKER}{json.dumps(report)}", flush=True)


def _module(name: str) -> Any:
    """Import one of the probe's modules.

    Imported by the worker that needs it, so that a missing ctypes or a broken torch fails one step.
    """
    return import_module(f"{__package__}.{name}")


def _lanes(plan: ProbePlan) -> list[list[ProbeStep]]:
    image = [
        ProbeStep("image", lambda _: installed.describe(plan), plan.timeout),
        ProbeStep("requirements", lambda _: _module("packages").requirements(), plan.timeout),
        ProbeStep("system", lambda _: _module("packages").libraries(plan.libraries), plan.timeout),
    ]
    if program := plan.program:
        image.append(ProbeStep("program", lambda _: commands.find_program(program), plan.timeout))
    driver = [ProbeStep("driver", lambda _: _module("driver").describe(), plan.timeout)]
    if plan.checks:
        image.append(ProbeStep("files", lambda _: installed.verify(plan), plan.command_timeout))
        image.append(ProbeStep("gpu-code", lambda _: installed.holders_of_gpu_code(), plan.timeout))
        driver.append(
            ProbeStep("ptx", lambda _: _module("driver").run_kernel(), plan.timeout, needs=["driver"])
        )
    if plan.device != "cuda":
        driver = []

    gpu = _names(driver[:1])
    torch = []
    if plan.torch and (plan.checks or plan.workload is None):
        # Timed steps wait for a quiet machine; checks only for the GPU, which may take one process at a time.
        earlier = _names(driver, image if plan.repeats else [])
        torch = [
            ProbeStep("import", lambda _: _module("torch_checks").describe(), plan.timeout),
            # If this fails the lane gets a clean process, and each of its workers imports torch for itself.
            ProbeStep(
                name="forkable",
                run=lambda _: _module("torch_checks").forkable(),
                timeout=plan.timeout,
                needs=["import"],
            ),
            ProbeStep(
                name="with-torch",
                run=lambda known: _with_torch(plan, known),
                timeout=plan.time_limit,
                needs=[*gpu, "import"],
                after=earlier,
            ),
        ]

    imports = [*_import_lanes(plan, with_torch=False), _code_lane(plan)]
    # One at a time, and after torch, since the GPU may take one process only.
    others: list[list[ProbeStep]] = []
    for step in _framework_steps(plan, with_torch=False):
        others.append([step._replace(needs=gpu, after=_names(driver, torch, *others))])

    before = _names(image, driver, torch, *imports, *others)
    own = [step._replace(needs=gpu, after=before) for step in _command_steps(plan)]
    return [torch, driver, image, *imports, *others, own]


def _import_lanes(plan: ProbePlan, *, with_torch: bool) -> list[list[ProbeStep]]:
    """Return the steps that import the packages.

    Each package gets a process of its own, and as many run at once as there are cores.
    """

    def step(name: str) -> ProbeStep:
        return ProbeStep(
            f"import {name}",
            lambda _: _module("packages").import_package(name, plan),
            plan.timeout,
        )

    steps = [step(name) for name in plan.imports if plan.checks and (name in plan.with_torch) == with_torch]
    cores = len(os.sched_getaffinity(0))
    return [
        [each._replace(after=[steps[n - cores].name] if n >= cores else [])] for n, each in enumerate(steps)
    ]


def _code_lane(plan: ProbePlan) -> list[ProbeStep]:
    """Return the steps that try the team's import lines, one for each package. They share a process."""
    if not plan.code:
        return []

    def step(package: str) -> ProbeStep:
        lines = {module: names for module, names in plan.code.items() if module.partition(".")[0] == package}
        return ProbeStep(
            f"code {package}",
            lambda known: _module("code").try_lines(lines, known["code"]["data"]["provided"]),
            plan.timeout,
            needs=["code"],
        )

    sorting = ProbeStep("code", lambda _: _module("code").sort_modules(plan), plan.timeout)
    packages = dict.fromkeys(module.partition(".")[0] for module in plan.code if plan.checks)
    return [sorting, *map(step, packages)]


def _framework_steps(plan: ProbePlan, *, with_torch: bool) -> list[ProbeStep]:
    def step(name: str) -> ProbeStep:
        return ProbeStep(
            f"run {name}",
            lambda _: FRAMEWORKS[name].run(plan.device),
            plan.command_timeout,
        )

    wanted = plan.frameworks if plan.checks and plan.device != "none" else ()
    return [step(name) for name in wanted if FRAMEWORKS[name].uses_torch == with_torch]


def _names(*lanes: list[ProbeStep]) -> list[str]:
    return [step.name for lane in lanes for step in lane]


def _command_steps(plan: ProbePlan) -> list[ProbeStep]:
    def step(name: str, run: Callable[[str], Data], command: str, timeout: float) -> ProbeStep:
        return ProbeStep(name, lambda _: run(command), timeout)

    steps = [step(name, commands.smoke, command, plan.command_timeout) for name, command in plan.commands]
    for number in range(1, plan.repeats + 1) if plan.workload else ():
        steps.append(
            step(f"workload {number}", commands.workload, plan.workload or "", plan.workload_timeout)
        )
    return steps if plan.device != "none" else []


def _torch_lanes(plan: ProbePlan, ranks: int = 1) -> list[list[ProbeStep]]:
    def step(name: str, find: Callable[[], Callable[[str], Data]], timeout: float) -> ProbeStep:
        def run(_: Results) -> Data:
            if plan.device != "none":
                _module("torch_checks").prepare()
            return find()(plan.device)

        return ProbeStep(name, run, timeout)

    def check(name: str) -> ProbeStep:
        return step(name, lambda: getattr(_module("torch_checks"), name), plan.timeout)

    def trial(name: str) -> ProbeStep:
        return step(f"try {name}", lambda: _module("trials").TRIALS[name], plan.command_timeout)

    imports = _import_lanes(plan, with_torch=True)
    if plan.device == "none":
        return [[check("archs"), check("cudnn")], *imports]
    lanes = [list(map(check, names)) for names in TORCH_LANES if plan.checks]
    if plan.checks:
        lanes.append(
            [step("all_reduce", lambda: partial(_module("ranks").all_reduce, ranks=ranks), plan.timeout)]
        )

    lanes.append(list(map(trial, plan.trials)))
    lanes += [*imports, *([each] for each in _framework_steps(plan, with_torch=True))]
    for number in range(1, plan.repeats + 1) if plan.workload is None else ():
        repeat = step(f"workload {number}", lambda: _module("training").train, plan.workload_timeout)
        lanes.append([repeat._replace(after=_names(*lanes))])
    return lanes


def _with_torch(plan: ProbePlan, known: Results) -> Data:
    gpus = known["driver"]["data"]["gpus"] if plan.device == "cuda" else []
    lanes = _torch_lanes(plan, len(gpus) or plan.ranks)
    if gpus and not gpus[0]["shared"]:
        lanes = [[step._replace(after=_names(*lanes[:n])) for step in lane] for n, lane in enumerate(lanes)]
    return run_lanes(lanes)


def _unfolded(plan: ProbePlan, outcome: Data | None) -> Results:
    """Return the results of torch's steps; if they never ran, each gets the reason."""
    if outcome is None:
        return {}
    if outcome["status"] == "ok":
        return dict(outcome["data"])
    return {step.name: outcome for lane in _torch_lanes(plan) for step in lane}
