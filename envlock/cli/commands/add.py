"""Add packages to python.packages, solve, and show what changed. On a refusal the file is untouched."""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file
from envlock.cli.solving import Unsolved, add_solve_flags, run_solver, show_solution
from envlock.workflows.add import add
from envlock.workflows.solve import Solved

EXAMPLE = """envlock add "transformers>=5" einops
envlock add "tool @ git+https://example.com/tool@v1" --dry-run"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("requirements", nargs="+", metavar="REQUIREMENT", help="whatever pip installs")
    add_solve_flags(parser)


def run(args: Namespace) -> Solved | Unsolved:
    return run_solver(add, args, requirements=args.requirements)


COMMAND = Command(configure=configure, run=run, show=show_solution, exit_code=by_verdict)
