"""Remove packages from python.packages, solve, and show what changed."""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file
from envlock.cli.solving import Unsolved, add_solve_flags, run_solver, show_solution
from envlock.workflows.add import remove
from envlock.workflows.solve import Solved

EXAMPLE = """envlock remove einops"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("names", nargs="+", metavar="NAME", help="a package's name")
    add_solve_flags(parser)


def run(args: Namespace) -> Solved | Unsolved:
    return run_solver(remove, args, names=args.names)


COMMAND = Command(configure=configure, run=run, show=show_solution, exit_code=by_verdict)
