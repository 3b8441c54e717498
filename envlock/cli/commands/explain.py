"""Find the causes of an error message or a whole log, most likely first.

The GPU, driver and torch decide between causes. Each is taken from the first that tells: the flags, the
snapshot, the log itself, the lock. Exit 1: a cause was found. Exit 4: cannot tell.
"""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import IO

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.explain.causes import Cause
from envlock.model.errors import InputError
from envlock.workflows.explain import Explanation, explain

EXAMPLE = """\
envlock explain train.log
envlock explain "CUDA error: no kernel image is available" --gpu V100 --torch 2.11.0+cu128
docker build . 2>&1 | envlock explain -"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", metavar="LOG", help="a file, a message in quotes, or - for standard input (default)"
    )
    parser.add_argument("--gpu", action="append", default=[], help="the GPU that it ran on")
    parser.add_argument("--driver", help="the host's driver")
    parser.add_argument("--torch", help="the installed torch, such as 2.8.0+cu128")
    parser.add_argument("--image", help="the base image")
    parser.add_argument(
        "--snapshot", metavar="FILE", help="the host: from `envlock snapshot`, nvidia-smi or collect_env"
    )
    add_file(parser)
    parser.add_argument("--no-lock", action="store_true", help="the log is not from this project's image")


def run(args: Namespace) -> Explanation:
    return explain(
        None if args.no_lock else args.file,
        log=_log(args.log),
        gpus=args.gpu,
        driver=args.driver,
        torch=args.torch,
        image=args.image,
        snapshot=args.snapshot,
    )


def _log(argument: str | None) -> str | Path | IO[bytes]:
    if argument is None and sys.stdin.isatty():
        raise InputError("no log is given", "name a file, give the message in quotes, or pipe it in")
    if argument is None or argument == "-":
        return sys.stdin.buffer
    is_message = re.search(r"\s|^(?:cudaError|[A-Z]+_[A-Z_]+$|\d+$)", argument)
    is_file = os.access(argument[:4096], os.F_OK) or re.search(r"\.(?:log|txt|out|err)$", argument)
    return argument if is_message and not is_file else Path(argument)


def show(result: Explanation, out: Output) -> None:
    if not result.causes:
        out.line("cannot tell: the log holds no known message about GPUs, CUDA or Python packages")
        out.line("If it is cut short, pass all of it: the cause often stands far above the last error.")
        return
    if result.verdict == "unknown":
        out.line("cannot tell: the log holds no known message. These are guesses from its words:")

    quoted: set[tuple[int, str]] = set()
    for number, cause in enumerate(result.causes, 1):
        if (cause.line, cause.evidence) not in quoted:
            quoted.add((cause.line, cause.evidence))
            out.line(out.paint(f"line {cause.line}: {cause.evidence}", "dim"))
        _show_cause(number, cause, out)

    if result.given:
        out.line("judged for:")
        out.table(
            ((g.what, ", ".join(g.values), f"(from the {g.origin})") for g in result.given), indent="  "
        )
    elif any(cause.confidence == "possible" for cause in result.causes):
        out.line("--gpu, --driver and --torch, or --snapshot, help to decide between these.")


def _show_cause(number: int, cause: Cause, out: Output) -> None:
    heading = out.paint(f"{cause.confidence}:", "bad" if cause.finding.severity == "error" else "warn")
    pool = f"pool {cause.pool}: " if cause.pool else ""
    tag = out.paint(f"[{cause.layer}: {cause.code}]", "dim")
    out.line(f"{number}. {heading} {pool}{cause.message} {tag}")
    if cause.confidence != "unlikely":
        out.line(f"   look at: {cause.look_first}")
        out.line(f"   fix: {cause.fix}")
    out.line()


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
