"""What every scheduler is asked, and what comes back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from envlock.containers.mounts import Mount
from envlock.model.spec.pools import Pool
from envlock.system.progress import Progress


class Work(NamedTuple):
    """What makes an order a user's own job: it has a network, and these. No text may show the `secrets`."""

    mounts: Sequence[Mount]
    env: Mapping[str, str]
    secrets: Mapping[str, str]
    workdir: str | None
    ports: Sequence[str]
    nodes: int
    gpus_per_node: int | None


class Order(NamedTuple):
    """A command to run in an image. `run` names all of its jobs, so that they can be cleaned up.

    `folder` is mounted read-only at $ENVLOCK_PROJECT on the nodes that have it. With no `seconds`, only the
    cluster limits the time.
    """

    run: str
    image: str
    command: Sequence[str]
    on_gpu: bool
    seconds: float | None
    folder: Path | None = None
    driver_dir: str | None = None
    non_root: bool = True
    work: Work | None = None


class Job(NamedTuple):
    """`node` None leaves the choice of host to the scheduler. `unavailable` says why it cannot take a job."""

    pool: Pool
    node: str | None = None
    unavailable: str | None = None


class JobReply(NamedTuple):
    """`silence` says why the job never finished. `image` is the id or digest that the node says it ran."""

    job: Job
    output: str = ""
    silence: str | None = None
    node: str | None = None
    image: str | None = None


class Scheduler(Protocol):
    def selects(self, pool: Pool) -> bool:
        """Say whether the pool says how its hosts are told from others."""

    def nodes(self, pool: Pool) -> list[Job]:
        """Return a job for each of the pool's hosts."""

    def specs(self, jobs: Sequence[Job]) -> str:
        """Return the jobs as a person would submit them."""

    def run(self, jobs: Sequence[Job], progress: Progress) -> list[JobReply]:
        """Submit, wait until the order's deadline, and leave no job behind however this ends."""

    def follow(self, job: Job, progress: Progress) -> int:
        """Submit a job, pass its log to this process's output, and return its exit code.

        An interrupt cancels it.
        """
