"""Checking what `run` is asked, and sending it to this host or to a cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from envlock.containers.gpu_access import parse_gpus
from envlock.image.build.run import parse_network
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.errors import InputError
from envlock.project import File
from envlock.project.judging import open_locked
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.workflows.run.cluster import Placement, run_on_cluster
from envlock.workflows.run.extras import Flags, extras_of
from envlock.workflows.run.local import run_here
from envlock.workflows.run.request import Finished, Request


def run(
    file: File = DEFAULT_FILE,
    *,
    command: Sequence[str] = (),
    no_gpu: bool = False,
    network: str | None = None,
    only_print: bool = False,
    mounts: Sequence[str] = (),
    env: Sequence[str] = (),
    env_files: Sequence[File] = (),
    ports: Sequence[str] = (),
    gpus: str | None = None,
    on: Literal["slurm", "kubernetes"] | None = None,
    pool: str | None = None,
    nodes: int | None = None,
    gpus_per_node: int | None = None,
    image: str | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Finished:
    """Run a command, or a shell, on this process's terminal. A missing image is pulled or built first.

    `mounts`, `env` and `ports` add to `[run]`. With `on`, the command is a job on a pool of that cluster.
    """
    if on:
        _refuse({"--gpus": gpus}, "names this host's GPUs", "ask the cluster for some with --gpus-per-node")
        _refuse({"--network": network}, "is for this host", "drop it: a job has its cluster's network")
    else:
        for_clusters = {"--pool": pool, "--nodes": nodes, "--gpus-per-node": gpus_per_node, "--image": image}
        _refuse(for_clusters, "needs a cluster", "add --on slurm or --on kubernetes")
    if no_gpu:
        _refuse(
            {"--gpus": gpus, "--gpus-per-node": gpus_per_node}, "contradicts --no-gpu", "drop one of them"
        )

    project = open_locked(file)
    flags = Flags(mounts, env, [Path(each) for each in env_files], ports)
    request = Request(
        project=project,
        command=command,
        extras=extras_of(project, flags, progress),
        on_gpu=not no_gpu,
        only_print=only_print,
        settings=settings or load_settings(),
        progress=progress,
    )
    if on:
        return run_on_cluster(request, Placement(on, pool, nodes, gpus_per_node, image))
    return run_here(request, network and parse_network(network), parse_gpus(gpus or "all"))


def _refuse(flags: Mapping[str, object], why: str, fix: str) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"{flag} {why}", fix)
