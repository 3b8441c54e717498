"""Run a command, or a shell, in the current image. A missing image is pulled or built first.

The container gets the GPU, enough shared memory, any InfiniBand devices, your uid, and the project's folder.
The exit code is the command's.
"""

import shlex
from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, progress
from envlock.workflows.run.local import Finished
from envlock.workflows.run.local import run as run_in_image

EXAMPLE = """envlock run -- python train.py
envlock run -f dev.lock.toml --no-gpu -- pytest
envlock run --print"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("command", nargs="*", metavar="COMMAND", help="after --; a shell if there is none")
    parser.add_argument("--no-gpu", action="store_true", help="give the container no GPU")
    parser.add_argument("--network", metavar="NET", help="the container's network, such as host or none")
    parser.add_argument("--print", action="store_true", help="print the engine's command, and run nothing")
    parser.add_argument(
        "--engine", metavar="COMMAND", help="docker or podman (default: the first that answers)"
    )
    add_sources(parser)


def run(args: Namespace) -> Finished:
    return run_in_image(
        args.file,
        command=args.command,
        no_gpu=args.no_gpu,
        network=args.network,
        only_print=args.print,
        settings=settings_of(args),
        progress=progress,
    )


def show(result: Finished, out: Output) -> None:
    if result.exit_code is None:
        out.line(shlex.join(result.command))


COMMAND = Command(configure=configure, run=run, show=show, exit_code=lambda result: result.exit_code or 0)
