"""The user's own commands, and the metrics that a workload prints."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import subprocess
import time
from collections import deque
from pathlib import Path
from typing import Iterator

from .workers import Data, Failed, ending

_STEP_UNITS = {"step_seconds": 1.0, "step_time": 1.0, "step_ms": 0.001}
_PAIR = re.compile(
    r"(?<![\w./-])([A-Za-z_][\w./-]{0,99}) ?(?:=|: ) *"
    r"([-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf(?:inity)?))(?![\w:/-]|\.\w)",
    re.IGNORECASE,
)
_MAX_STEPS = 1000
_MAX_METRICS = 200


def _lines(command: str) -> Iterator[str]:
    """Yield what a command prints, run in the project's folder; `Failed` unless it succeeds."""
    folder = os.environ.get("ENVLOCK_PROJECT")
    if folder and not os.access(folder, os.R_OK | os.X_OK):
        print(f"the project's folder is closed to the image's user ({os.getuid()})", flush=True)
        folder = None

    with subprocess.Popen(["/bin/sh", "-c", command], stdout=subprocess.PIPE, cwd=folder) as process:
        assert process.stdout
        while chunk := process.stdout.readline(2**16):
            line = chunk.decode(errors="replace")
            print(line.encode("ascii", "backslashreplace").decode(), end="", flush=True)
            yield line
    if process.returncode:
        raise Failed(ending(process.returncode))


def find_program(name: str) -> Data:
    """Return whether the image's user could start a program, and whether a file of that name is there."""
    return {"executable": shutil.which(name) is not None, "exists": Path(name).exists()}


def smoke(command: str) -> Data:
    """Run a smoke command.

    Its output goes straight to the log, so a server that it leaves behind does not hold the step.
    """
    if code := subprocess.call(["/bin/sh", "-c", command]):
        raise Failed(ending(code))
    return {}


def workload(command: str) -> Data:
    metrics: dict[str, float] = {}
    steps: deque[float] = deque(maxlen=_MAX_STEPS)
    started = time.monotonic()
    for line in _lines(command):
        for name, value in numbers_in(line):
            if name in _STEP_UNITS:
                steps.append(value * _STEP_UNITS[name])
            elif name in metrics or len(metrics) < _MAX_METRICS:
                metrics[name] = value
    return measured(metrics, list(steps) or [time.monotonic() - started])


def measured(metrics: dict[str, float], steps: list[float]) -> Data:
    if broken := [f"{name} = {value}" for name, value in metrics.items() if not math.isfinite(value)]:
        raise Failed(f"it gave {', '.join(broken)}", wrong=True)
    if not all(0 < step < math.inf for step in steps):
        raise Failed("it gave a step time that is not a positive number", wrong=True)
    return {"metrics": metrics, "step_seconds": steps}


def numbers_in(line: str) -> Iterator[tuple[str, float]]:
    """Yield the numbers in a JSON object, or in pairs such as `loss=0.3` and `loss: 0.3`."""
    try:
        data = json.loads(line)
    except ValueError:
        data = None

    if not isinstance(data, dict):
        yield from (
            (name, float(value)) for name, value in _PAIR.findall(line.replace("'", "").replace('"', ""))
        )
        return

    for name, value in data.items():
        values = value if isinstance(value, list) and name in _STEP_UNITS else [value]
        yield from ((name, float(item)) for item in values if type(item) in (int, float))
