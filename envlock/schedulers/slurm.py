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

from envlock.containers.entry import PROJECT
from envlock.containers.registry.hosts import hub_host, with_host
from envlock.model.bases import Reference
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.spec.pools import Pool
from envlock.schedulers.jobs import Job, JobReply, Order
from envlock.system.files import shipped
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
        narrowing = _flags(partition=target.partition, nodes=target.nodes)
        listing = self._call("sinfo", "--noheader", "--Node", "--format=%N|%T|%f", *narrowing)
        rows = {row[0]: row for line in listing.splitlines() if len(row := line.strip().split("|", 2)) == 3}
        return [
            Job(pool, node, f"Slurm has it as {state}" if _UNUSABLE.search(state) else None)
            for node, state, features in rows.values()
            if _satisfies(set(features.split(",")), target.constraint)
        ]

    def specs(self, jobs: Sequence[Job]) -> str:
        commands = (" \\\n  ".join(map(shlex.quote, self._command(job, n))) for n, job in enumerate(jobs))
        return "\n\n".join(
            f"# pool {job.pool.name}\n{text}" for job, text in zip(jobs, commands, strict=True)
        )

    def _command(self, job: Job, number: int) -> list[str]:
        order = self._order
        target = job.pool.slurm
        srun = ["srun", "--nodes=1", "--ntasks=1", "--chdir=/tmp", "--input=none"]
        srun += _flags(
            job_name=order.run,
            time=math.ceil(order.seconds / 60),
            partition=target.partition,
            constraint=target.constraint,
            nodelist=job.node,
            gres=target.gres if order.on_gpu and target.gres != "none" else None,
            account=target.account,
            qos=target.qos,
            cpus_per_task=target.cpus,
            mem=target.memory,
        )
        folder = str(order.folder or "")
        # No runtime can mount a path that holds its separators.
        if re.search(r"[:,]", folder):
            folder = ""
        if target.runtime == "pyxis" or (target.runtime is None and self._has_pyxis):
            srun += [f"--container-image={_for_enroot(order.image)}", "--no-container-mount-home"]
            if not order.on_gpu:
                # Otherwise the image's own variable makes Enroot look for a driver.
                srun += ["--export=ALL,NVIDIA_VISIBLE_DEVICES=void", "--container-env=NVIDIA_VISIBLE_DEVICES"]
            if folder:
                srun += [
                    f"--container-mounts={folder}:{PROJECT}:ro",
                    f"--export=ALL,ENVLOCK_PROJECT={PROJECT}",
                ]
            return [
                *srun,
                "/bin/sh",
                "-c",
                'echo "ENVLOCK-NODE $SLURMD_NODENAME"; exec "$@"',
                order.run,
                *order.command,
            ]

        script = (shipped("templates") / "slurm-node.sh").read_text()
        full_name = order.image
        if not order.image.startswith("/"):
            full_name = with_host(order.image, hub_host())
        settings = [
            target.runtime or "",
            order.image,
            full_name,
            "gpu" if order.on_gpu else "",
            order.driver_dir or "",
            folder,
        ]
        return [*srun, "/bin/sh", "-c", script, f"{order.run}-{number}", *settings, *order.command]

    @cached_property
    def _has_pyxis(self) -> bool:
        return (
            bool(shutil.which("srun"))
            and "--container-image" in execute(["srun", "--help"], timeout=self._patience).out
        )

    def run(self, jobs: Sequence[Job], progress: Progress) -> list[JobReply]:
        self._call("sinfo", "--noheader", "--summarize")
        deadline = time.monotonic() + self._order.seconds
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


def _flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def _satisfies(features: set[str], constraint: str | None) -> bool:
    if constraint is None:
        return True
    if re.search(r"[][()*]", constraint) or ("|" in constraint and re.search("[&,]", constraint)):
        message = f"hosts cannot be listed by the constraint {constraint!r}"
        raise InputError(message, "join features by only & or only |, or list the hosts in `nodes`")
    return any(set(re.split("[&,]", choice)) <= features for choice in constraint.split("|"))


def _for_enroot(image: str) -> str:
    """Name an image as REGISTRY#IMAGE:TAG.

    Enroot 3 knows no @, and takes a digest in the place of the tag.
    """
    if image.startswith("/"):
        return image
    return (image.replace("/", "#", 1) if Reference.parse(image).registry else image).replace("@", ":")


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
