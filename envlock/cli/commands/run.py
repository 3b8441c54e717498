"""Run a command, or a shell, in the current image. A missing image is pulled or built first.

The container gets the GPU, enough shared memory, any InfiniBand devices, your uid, and the project's folder.
Downloaded models and compiled kernels last from one run to the next. The exit code is the command's.
"""

import shlex
from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, progress
from envlock.workflows.run.request import Finished
from envlock.workflows.run.start import run as run_in_image

EXAMPLE = """envlock run -- python train.py
envlock run -f dev.lock.toml --no-gpu -- pytest
envlock run -v /data:/data:ro -e WANDB_API_KEY -- torchrun train.py
envlock run -- jupyter lab
envlock run --on slurm --nodes 2 -- torchrun train.py
envlock run --print"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add("command", nargs="*", metavar="COMMAND", help="after --; a shell if there is none")
    add("--no-gpu", action="store_true", help="give the container no GPU")
    add("--print", action="store_true", help="print the engine's command or the job, and run nothing")

    add = parser.add_argument_group("added to [run]; each may be repeated").add_argument
    add("-v", "--volume", action="append", metavar="MOUNT", help="mount SOURCE:TARGET, or SOURCE:TARGET:ro")
    add("-e", "--env", action="append", metavar="NAME[=VALUE]", help="set a variable, or pass this host's")
    add("--env-file", action="append", metavar="FILE", help="set the variables in a file of NAME=VALUE lines")
    add("-p", "--publish", action="append", metavar="PORT", help="publish a port, by default on 127.0.0.1")

    add = parser.add_argument_group("on this host").add_argument
    add("--gpus", metavar="LIST", help="the GPUs to use, such as 0,1 (default: all)")
    add("--network", metavar="NET", help="the container's network, such as host or none")
    add("--engine", metavar="COMMAND", help="docker or podman (default: the first that answers)")

    add = parser.add_argument_group("on a cluster").add_argument
    add("--on", type=str.lower, choices=("slurm", "kubernetes"), help="run the command as a job")
    add("--pool", help="the pool to run on, if the file has several")
    add("--nodes", type=int, metavar="N", help="on Slurm, run it on N nodes, which torchrun then joins")
    add("--gpus-per-node", type=int, metavar="N", help="the GPUs to ask for (default: the pool's gres, or 1)")
    add("--image", help="the image for the nodes (default: the one that was pushed, by its digest)")
    add_sources(parser)


def run(args: Namespace) -> Finished:
    return run_in_image(
        args.file,
        command=args.command,
        no_gpu=args.no_gpu,
        network=args.network,
        only_print=args.print,
        mounts=args.volume or (),
        env=args.env or (),
        env_files=args.env_file or (),
        ports=args.publish or (),
        gpus=args.gpus,
        on=args.on,
        pool=args.pool,
        nodes=args.nodes,
        gpus_per_node=args.gpus_per_node,
        image=args.image,
        settings=settings_of(args),
        progress=progress,
    )


def show(result: Finished, out: Output) -> None:
    if result.exit_code is None:
        out.line(result.job or shlex.join(result.command))


COMMAND = Command(configure=configure, run=run, show=show, exit_code=lambda result: result.exit_code or 0)
