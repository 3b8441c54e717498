"""Make a venv on this machine hold exactly the lock, for an editor or a laptop. The project is editable.

On a machine that the lock is not for, such as a Mac, it takes the same versions, and names what it left out.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, progress
from envlock.model.wording import count_of, listed
from envlock.workflows.sync import Synced, sync

EXAMPLE = """envlock sync
envlock sync --venv .venv-dev -f dev.lock.toml"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--venv", metavar="DIR", type=Path, help="the venv (default: .venv beside the lock)")
    add_sources(parser)


def run(args: Namespace) -> Synced:
    return sync(args.file, venv=args.venv, settings=settings_of(args), progress=progress)


def show(result: Synced, out: Output) -> None:
    holds = f"{result.venv} holds {count_of(len(result.packages), 'package')}"
    if result.left_out:
        out.line(f"{holds}, and lacks {len(result.left_out)} of the lock's")
    else:
        out.line(f"{holds}, as locked")

    if result.installed:
        out.line(f"installed: {listed(result.installed)}")
    if result.removed:
        out.line(f"removed: {', '.join(result.removed)}")
    out.findings(result.findings)


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
