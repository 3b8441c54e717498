"""Whether each package's GPU code covers every pool, and not only the host that validates."""

import time
from collections.abc import Mapping, Sequence

from envlock.binaries.contents import Binary
from envlock.binaries.coverage import coverage_of, judge_binaries
from envlock.binaries.scan import scan_tar
from envlock.containers.engine import Engine
from envlock.model.facts import Facts
from envlock.model.findings import gap
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.validation import ReadCode
from envlock.rules.forward import working_driver
from envlock.validation.report import Outcome, ProbeReport, of_step, outcome

NAME = "GPU code"


class Scanner:
    """Reads what the probe found GPU code in, once for all hosts. With no engine it cannot."""

    def __init__(self, engine: Engine | None, image: str) -> None:
        self._engine = engine
        self._image = image
        self._read: dict[str, tuple[Binary, ...]] = {}

    def check(self, report: ProbeReport, stack: Stack, here: Sequence[Host], facts: Facts) -> Outcome:
        step = report.step("gpu-code")
        started = time.monotonic()
        if not step.ok:
            return of_step(NAME, "code", step)

        holders: Mapping[str, str] = step.data["holders"]
        names = ", ".join(sorted(set(holders.values())))
        if not holders:
            return outcome(NAME, "code", "only torch's own packages hold GPU kernels", (), step.seconds)
        if self._engine is None:
            message = f"the GPU code of {names} was not read: no engine here has the image"
            unread = gap(
                "gpu-code-unread", "code", message, "pull the image on this machine, and validate again"
            )
            return outcome(NAME, "code", "not read", [unread])

        binaries = [
            binary for path, name in holders.items() for binary in self._binaries(self._engine, path, name)
        ]
        hosts = [host._replace(driver=working_driver(stack, host, facts)) for host in (*stack.hosts, *here)]
        detail = f"checked the kernels of {names} against each pool's GPUs"
        return outcome(
            NAME, "code", detail, judge_binaries(binaries, hosts, facts), round(time.monotonic() - started, 3)
        )

    def code_read(self, stack: Stack, facts: Facts) -> tuple[ReadCode, ...]:
        """Return how each file that `check` has read runs on each pool."""
        binaries = [binary for found in self._read.values() for binary in found]
        hosts = [host._replace(driver=working_driver(stack, host, facts)) for host in stack.hosts]
        runs, _ = coverage_of(binaries, hosts, facts)
        return tuple(
            ReadCode(
                path=run.path,
                pool=run.pool,
                gpu=run.gpu,
                mode=run.mode,
                target=run.target,
                running=run.running,
                fatbins=run.fatbins,
            )
            for run in runs
        )

    def _binaries(self, engine: Engine, path: str, package: str) -> tuple[Binary, ...]:
        if path not in self._read:
            with engine.export(self._image, path) as stream:
                self._read[path] = tuple(
                    binary._replace(package=package) for binary in scan_tar(stream, path)
                )
        return self._read[path]
