"""Show what changed between two locks, and what it means.

A and B are each a rollback point, a file or a git revision. B defaults to the lock file, and A to what the
last solve or rollback replaced, else to git's HEAD.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.diffs import markdown, show_diff
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.upgrade.diff import Diff
from envlock.workflows.diff import OneElement, diff, one_element

EXAMPLE = """envlock diff
envlock diff v1 next.lock.toml
envlock diff origin/main --one-element --markdown"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("old", nargs="?", metavar="A", help="the earlier side")
    parser.add_argument("new", nargs="?", metavar="B", help="the later side")
    parser.add_argument("--one-element", action="store_true", help="fail if more than one element moved")
    parser.add_argument(
        "--markdown",
        dest="show",
        action="store_const",
        const=show_markdown,
        default=show,
        help="print Markdown, for a pull request",
    )


def run(args: Namespace) -> Diff | OneElement:
    found = diff(args.file, old=args.old, new=args.new)
    return one_element(found) if args.one_element else found


def _as_diff(result: Diff | OneElement) -> Diff:
    return result if isinstance(result, Diff) else Diff(*result[1:])


def show(result: Diff | OneElement, out: Output) -> None:
    out.line(out.paint(f"from {result.old} to {result.new}", "dim"))
    show_diff(_as_diff(result), out)


def show_markdown(result: Diff | OneElement, out: Output) -> None:
    for line in markdown(_as_diff(result)):
        out.line(line)


def exit_code(result: Diff | OneElement) -> int:
    return by_verdict(result) if isinstance(result, OneElement) else 0


COMMAND = Command(configure=configure, run=run, show=show, exit_code=exit_code)
