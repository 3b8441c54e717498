"""Timing whole processes in turn."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ENVLOCK = Path(sys.executable).parent / "envlock"


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def install_peer(requirement: str, folder: Path) -> Path:
    """A peer from PyPI in an environment of its own, on this Python. Returns the folder of its commands."""
    subprocess.run([sys.executable, "-m", "venv", folder / "peer"], check=True)
    subprocess.run([folder / "peer/bin/pip", "install", "-q", requirement], check=True, capture_output=True)
    return folder / "peer/bin"


def cost(command: Sequence[str | Path], folder: Path, code: int = 0) -> Cost:
    """Run a command, which must exit with `code`."""
    # Installed programs are compiled to bytecode, which a checkout may be set not to keep.
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != code:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def in_turn(trials: Mapping[str, Callable[[], Cost]], runs: int) -> dict[str, Cost]:
    """The median time and the greatest memory of each, after one round to warm up."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(runs + 1)][1:]
    return {
        name: Cost(statistics.median(r[name].seconds for r in rounds), max(r[name].mebibytes for r in rounds))
        for name in trials
    }
