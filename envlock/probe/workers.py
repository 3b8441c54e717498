"""Steps in forked processes, so that a crash or a hang costs one step and no more.

A lane is a list of steps that share a process; lanes run side by side. After a step that did not end well
its lane goes on in a new process, since a CUDA error spoils the context for good.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import sys
import time
from typing import Any, Callable, Dict, NamedTuple, NoReturn, Sequence

from .libraries import loaded_libraries

Data = Dict[str, Any]
Results = Dict[str, Data]
_KEPT_OUTPUT = 2000
_PR_SET_PDEATHSIG = 1


class Failed(Exception):
    """A step's own verdict, with what it had learnt by then."""

    def __init__(self, message: str, **data: Any) -> None:
        super().__init__(message)
        self.data = data


class ProbeStep(NamedTuple):
    """`run` gets the results so far. It waits for the steps in `after`, and for those in `needs` to pass."""

    name: str
    run: Callable[[Results], Data]
    timeout: float
    needs: Sequence[str] = ()
    after: Sequence[str] = ()


class Lane:
    def __init__(self, steps: Sequence[ProbeStep]) -> None:
        self.steps = list(steps)
        self.pid = 0
        self.started: float | None = None

    def start(self, results: Results) -> None:
        if not self.pid:
            self._fork()
        self.reply = b""
        self.output = b""
        self.started = time.monotonic()
        with contextlib.suppress(OSError):  # a dead worker is noticed by `poll`
            self.channel.sendall(json.dumps([self.steps[0].name, results]).encode() + b"\n")

    def _fork(self) -> None:
        self.channel, theirs = socket.socketpair()
        self.log, their_log = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            _serve(self.steps, theirs, their_log)
        theirs.close()
        os.close(their_log)

    def poll(self) -> Data | None:
        """Return the running step's result, once it has one."""
        assert self.started is not None
        self.output = (self.output + _waiting(self.log))[-_KEPT_OUTPUT:]
        self.reply += _waiting(self.channel.fileno())
        seconds = time.monotonic() - self.started
        if self.reply.endswith(b"\n"):
            result: Data = json.loads(self.reply)
        elif death := self._death():
            result = {"status": "crashed", "error": death}
        elif seconds > self.steps[0].timeout:
            result = {"status": "hung", "error": f"no answer in {self.steps[0].timeout:g} s"}
        else:
            return None
        if result["status"] != "ok":
            result["output"] = (self.output + _waiting(self.log))[-_KEPT_OUTPUT:].decode(errors="replace")
        return {**result, "seconds": round(seconds, 3)}

    def _death(self) -> str | None:
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if not pid:
            return None
        return ending(-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))

    def stop(self) -> None:
        """End the process and all that it started. One stuck in the kernel is not waited for long."""
        if not self.pid:
            return
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)

        deadline = time.monotonic() + 5
        with contextlib.suppress(ChildProcessError):
            while not os.waitpid(self.pid, os.WNOHANG)[0] and time.monotonic() < deadline:
                os.kill(self.pid, signal.SIGKILL)
                time.sleep(0.002)

        self.channel.close()
        os.close(self.log)
        self.pid = 0


def ending(code: int) -> str:
    """Return how a process ended, from a code as `subprocess` gives it."""
    if code >= 0:
        return f"exit status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"killed by {names.get(-code, -code)}"


def run_lanes(plan: Sequence[Sequence[ProbeStep]], known: Results | None = None) -> Results:
    """Run the lanes, and return each step's `status` (ok, failed, crashed, hung or blocked), `seconds` and
    `data`.
    """
    results = dict(known or {})
    lanes = [Lane(steps) for steps in plan]
    try:
        while lanes_left := [lane for lane in lanes if lane.steps]:
            if not any([_advance(lane, results) for lane in lanes_left]):  # noqa: C419
                busy = [lane for lane in lanes_left if lane.started is not None]
                select.select(
                    [end for lane in busy for end in (lane.channel.fileno(), lane.log)], [], [], 0.1
                )
    finally:
        for lane in lanes:
            lane.stop()
    return {name: result for name, result in results.items() if name not in (known or {})}


def _advance(lane: Lane, results: Results) -> bool:
    """Move a lane on if it can be, and say whether it moved."""
    step = lane.steps[0]
    if lane.started is not None:
        result = lane.poll()
    elif any(name not in results for name in (*step.needs, *step.after)):
        return False
    elif unmet := [name for name in step.needs if results[name]["status"] != "ok"]:
        result = {"status": "blocked", "error": unmet[0]}
    else:
        lane.start(results)
        return True
    if result is None:
        return False

    lane.steps.pop(0)
    lane.started = None
    if result["status"] not in ("ok", "blocked") or not lane.steps:
        lane.stop()
    results[step.name] = result
    return True


def _waiting(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 2**20) if select.select([descriptor], [], [], 0)[0] else b""
    except OSError:
        return b""


def _serve(steps: Sequence[ProbeStep], channel: socket.socket, log: int) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _die_with_parent()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        for line in channel.makefile("rb"):
            name, results = json.loads(line)
            result = _attempt(next(step for step in steps if step.name == name), results)
            sys.stdout.flush()
            channel.sendall(json.dumps({**result, "loaded": loaded_libraries()}).encode() + b"\n")
    finally:
        os._exit(1)


def _die_with_parent() -> None:
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _attempt(step: ProbeStep, results: Results) -> Data:
    try:
        return {"status": "ok", "data": step.run(results)}
    except Failed as problem:
        return {"status": "failed", "error": str(problem), "data": problem.data}
    except BaseException as problem:
        return {"status": "failed", "error": f"{type(problem).__name__}: {problem}"[:_KEPT_OUTPUT]}
