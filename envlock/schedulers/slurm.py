"""A command through `srun`, whose output comes back with no shared file system."""

import math
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from envlock.model.errors import InputError, SurroundingsError
from envlock.model.spec.pools import Pool
from envlock.model.wording import listed
from envlock.schedulers.jobs import Job, JobReply, Order
from envlock.schedulers.srun import flags, srun_options, under_node_script, under_pyxis
from envlock.system.process import Process, execute, spawn
from envlock.system.progress import Progress

_AT_ONCE = 100
_UNUSABLE = re.compile(r"down|drain|fail|maint|inval|unk|future|\*", re.IGNORECASE)


class Slurm:
    def __init__(self, order: Order, patience: float) -> None:
        self._order = order
        self._patience = patience

    def selects(self, pool: Pool) -> bool:
        return bool(pool.slurm.partition or pool.slurm.constraint or pool.slurm.nodes)

    def nodes(self, pool: Pool) -> list[Job]:
        target = pool.slurm
        narrowing = flags(partition=target.partition, nodes=target.nodes)
        listing = self._call("sinfo", "--noheader", "--Node", "--format=%N|%T|%f", *narrowing)
        rows = {row[0]: row for line in listing.splitlines() if len(row := line.strip().split("|", 2)) == 3}
        return [
            Job(pool, node, f"Slurm has it as {state}" if _UNUSABLE.search(state) else None)
            for node, state, features in rows.values()
            if _satisfies(set(features.split(",")), target.constraint)
        ]

    def specs(self, jobs: Sequence[Job]) -> str:
        work = self._order.work
        texts = []
        for number, job in enumerate(jobs):
            lines = [f"# pool {job.pool.name}"]
            if work and work.secrets:
                lines.append(f"# export these first: {' '.join(work.secrets)}")
            lines.append(" \\\n  ".join(map(shlex.quote, self._command(job, number))))
            texts.append("\n".join(lines))
        return "\n\n".join(texts)

    def _command(self, job: Job, number: int) -> list[str]:
        order = self._order
        target = job.pool.slurm
        srun = ["srun", *srun_options(order, job)]
        if target.nodes and not job.node and (others := self._nodes_outside(job.pool)):
            # --nodelist would ask for every one of the pool's nodes.
            srun.append(f"--exclude={','.join(others)}")

        if target.runtime == "pyxis" or (target.runtime is None and self._has_pyxis):
            return [*srun, *under_pyxis(order)]
        return [*srun, *under_node_script(order, target, f"{order.run}-{number}")]

    def _nodes_outside(self, pool: Pool) -> list[str]:
        every = self._call("sinfo", "--noheader", "--Node", "--format=%N").split()
        return sorted(set(every) - {job.node for job in self.nodes(pool)})

    @cached_property
    def _has_pyxis(self) -> bool:
        return (
            bool(shutil.which("srun"))
            and "--container-image" in execute(["srun", "--help"], timeout=self._patience).out
        )

    def run(self, jobs: Sequence[Job], progress: Progress) -> list[JobReply]:
        self._call("sinfo", "--noheader", "--summarize")
        deadline = time.monotonic() + (self._order.seconds or math.inf)
        waiting = list(enumerate(jobs))
        running: dict[int, subprocess.Popen[bytes]] = {}
        replies: dict[int, JobReply] = {}
        with ExitStack() as stack:
            logs = Path(stack.enter_context(TemporaryDirectory(prefix="envlock-")))
            stack.callback(self._cancel, running)
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < _AT_ONCE:
                    number, job = waiting.pop(0)
                    running[number] = _start(self._command(job, number), logs / str(number))
                for number in [number for number, process in running.items() if process.poll() is not None]:
                    del running[number]
                    replies[number] = _reply(jobs[number], logs / str(number))
                    progress(f"{len(replies)} of {len(jobs)} jobs have ended")
                time.sleep(0.05)
            for number in running:
                reply = _reply(jobs[number], logs / str(number))
                state = "it was still running" if reply.node else "it was still in the queue"
                replies[number] = reply._replace(silence=f"{state} after {self._order.seconds:g} s")

        return [
            replies.get(n, JobReply(job, silence="time ran out before its turn"))
            for n, job in enumerate(jobs)
        ]

    def follow(self, job: Job, progress: Progress) -> int:
        work = self._order.work
        assert work
        self._call("sinfo", "--noheader", "--summarize")
        if work.ports:
            progress(f"the job has its node's network, so it serves on that node's port {listed(work.ports)}")

        # In a session of its own, so that Ctrl-C reaches envlock, which cancels, and not srun.
        srun = spawn(self._command(job, 0), stdout=None, stderr=None, env=work.secrets, own_session=True)
        try:
            code = srun.wait()
        finally:
            self._cancel({0: srun})
        return code if code >= 0 else 128 - code

    def _cancel(self, running: dict[int, Process]) -> None:
        """Cancel the jobs that still run.

        scancel lets the node's script remove its container; a signal to srun would not.
        """
        try:
            deadline = time.monotonic() + 15
            while (left := [p for p in running.values() if p.poll() is None]) and time.monotonic() < deadline:
                execute(["scancel", "--quiet", f"--name={self._order.run}"], timeout=self._patience)
                with suppress(subprocess.TimeoutExpired):
                    left[0].wait(2)
        finally:
            for process in running.values():
                process.kill()
                process.wait()

    def _call(self, *command: str) -> str:
        if not shutil.which(command[0]):
            raise SurroundingsError(f"{command[0]} is not on PATH", "run this on a login node of the cluster")
        ran = execute(command, timeout=self._patience)
        if ran.code:
            raise SurroundingsError(
                f"Slurm does not answer: {'timed out' if ran.timed_out else ran.complaint}"
            )
        return ran.out


def _satisfies(features: set[str], constraint: str | None) -> bool:
    if constraint is None:
        return True
    if re.search(r"[][()*]", constraint) or ("|" in constraint and re.search("[&,]", constraint)):
        message = f"hosts cannot be listed by the constraint {constraint!r}"
        raise InputError(message, "join features by only & or only |, or list the hosts in `nodes`")
    return any(set(re.split("[&,]", choice)) <= features for choice in constraint.split("|"))


def _start(command: list[str], log: Path) -> Process:
    """Start srun in a session of its own, so that Ctrl-C reaches envlock, which cancels, and not srun."""
    with log.open("wb") as out, log.with_suffix(".err").open("wb") as err:
        return spawn(command, stdout=out, stderr=err, own_session=True)


def _reply(job: Job, log: Path) -> JobReply:
    output = "\n".join(path.read_text(errors="replace") for path in (log, log.with_suffix(".err")))
    said = dict(re.findall(r"(?m)^ENVLOCK-(NODE|IMAGE) (\S+)$", output))
    image = "sha256:" + said["IMAGE"].removeprefix("sha256:") if "IMAGE" in said else None
    noise = r"(?m)\x1b\[[0-9;]*m|^ENVLOCK-(?:NODE|IMAGE) .*$|srun: error: .*: task 0: Exited with .*$"
    return JobReply(job, re.sub(noise, "", output), node=said.get("NODE"), image=image)


def first_node(hostlist: str) -> str:
    """Return gpu01 for gpu[01-08],big."""
    return re.sub(r"\[([0-9]+)[^\]]*\]", r"\1", hostlist).partition(",")[0]
