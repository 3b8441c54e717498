"""Show, for each element, the newest that could be locked, the newest there is, and what stands between."""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.model.bases import NVIDIA_CUDA
from envlock.upgrade.outdated import Update
from envlock.workflows.outdated import Outdated, outdated

EXAMPLE = """envlock outdated
envlock outdated --stack-only"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "--stack-only", action="store_true", help="use no network, and leave out the packages"
    )
    add_sources(parser)


def run(args: Namespace) -> Outdated:
    return outdated(args.file, stack_only=args.stack_only, settings=settings_of(args), progress=status)


def _name(update: Update) -> str:
    return f"{update.element} ({update.pool})" if update.pool else update.element


def _row(update: Update, out: Output) -> list[str]:
    locked, possible, newest = (
        (version or "?").removeprefix(f"{NVIDIA_CUDA}:")
        for version in (update.locked, update.possible, update.newest)
    )
    return [
        _name(update),
        locked,
        out.paint(possible, "good") if possible not in (locked, "?") else possible,
        newest,
    ]


def show(result: Outdated, out: Output) -> None:
    out.table((_row(update, out) for update in result.elements), ("element", "locked", "possible", "newest"))
    if held := [(_name(update), update.held_by) for update in result.elements if update.held_by]:
        out.line()
        out.line(out.paint("what stands between", "bold"))
        out.table(held, indent="  ")
    if result.not_checked:
        out.line(f"not checked: {', '.join(result.not_checked)}")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
