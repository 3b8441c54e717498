"""The time that a command costs, with the daemons and containers that work for it. Linux only."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36


class Spent(NamedTuple):
    """`mebibytes` is the peak memory of the command's largest process."""

    wall: float
    cpu: float
    mebibytes: float
    out: str

    def plus(self, other: "Spent") -> "Spent":
        return Spent(self.wall + other.wall, self.cpu + other.cpu, max(self.mebibytes, other.mebibytes), "")

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} CPU s"


def adopt_orphans() -> None:
    """Keep containers below this process, although their parents leave them."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def cpu_below() -> float:
    """Return the CPU seconds of all processes below this one, running or ended."""
    parents = {}
    ticks = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            parents[int(stat.parent.name)] = int(fields[1])
            ticks[int(stat.parent.name)] = sum(map(int, fields[11:15]))

    def is_below(pid: int) -> bool:
        return pid in parents and (parents[pid] == os.getpid() or is_below(parents[pid]))

    ended = os.times().children_user + os.times().children_system
    return ended + sum(ticks[pid] for pid in ticks if is_below(pid)) / os.sysconf("SC_CLK_TCK")


def spend(*command: str | Path, env: Mapping[str, str]) -> Spent:
    """Run a command that must succeed."""
    cpu = cpu_below()
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as out:
        process = subprocess.Popen(command, stdout=out, env={**os.environ, **env})
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        wall = time.perf_counter() - started
        out.seek(0)
        said = out.read()

    if process.returncode:
        raise SystemExit(f"{command} failed:\n{said}")
    return Spent(wall, cpu_below() - cpu, usage.ru_maxrss / 1024, said)
