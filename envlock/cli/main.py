"""Dispatch, JSON output and exit codes.

A command is a module in `commands/`, imported only when it is run. Its docstring is its help,
`EXAMPLE` holds one or more command lines, and `COMMAND` is its `Command`.
"""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from itertools import takewhile
from types import ModuleType
from typing import NoReturn

from envlock import __version__
from envlock.cli.command import Command
from envlock.cli.output import Output, error_report
from envlock.model.errors import EnvlockError, InputError, SurroundingsError, suggest

GROUPS = {
    "the main commands, in order": {
        "init": "write env.lock.toml, from a repository, a Dockerfile, this host or flags",
        "solve": "choose the base image, torch and packages for your GPUs, and lock them",
        "repair": "if your code fails, find the limits on packages that make it run",
        "build": "build the image",
        "validate": "try the image on a GPU",
        "run": "run a command or a shell in the image",
    },
    "every day": {
        "sync": "make a local venv of the locked packages, for an editor or a laptop",
        "add": "add packages, and solve",
        "remove": "remove packages, and solve",
        "why": "say what brings a package in, and what holds its version",
        "render": "write the Dockerfile and hashed requirements",
    },
    "upgrade and return": {
        "outdated": "show what is newer, and what stands in the way",
        "audit": "list known vulnerabilities, each with the smallest upgrade that mends it",
        "plan": "order an upgrade as safe steps of one element each",
        "diff": "show what changed, and what it means",
        "record": "store a rollback point",
        "history": "list the rollback points",
        "rollback": "return to a rollback point, or undo the last solve",
        "promote": "advance the image to canary, pool or fleet, on evidence",
    },
    "find out": {
        "check": "look for conflicts between a GPU, a driver and torch, or in the lock",
        "explain": "find the causes of an error message or a log",
        "inspect": "show the GPU code in a binary, wheel, environment or image",
        "can": "say whether each pool can use a capability",
        "matrix": "show every capability on every pool",
    },
    "the fleet": {
        "snapshot": "describe this host's GPUs, driver and packages",
        "drift": "compare hosts with the lock",
        "report": "write one HTML page about the environment",
    },
    "others": {
        "bundle": "save all that a build needs, for a site with no network",
        "sbom": "write a CycloneDX bill of materials",
        "catalog": "show the facts with their sources, or refresh them",
        "clean": "free the caches, and the images that nothing needs",
        "completion": "print a shell completion script",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"see `{self.prog} --help`")


def load_command(name: str) -> ModuleType:
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}", suggest(name, COMMANDS))
    return import_module(f"envlock.cli.commands.{name}")


def parser_for(name: str) -> Parser:
    command = load_command(name)
    parser = Parser(
        prog=f"envlock {name}",
        description=command.__doc__,
        epilog="example:\n" + "\n".join(f"  {line}" for line in command.EXAMPLE.splitlines()),
        # With no width, argparse imports shutil to ask the terminal, even when it prints no help.
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=110),
        allow_abbrev=False,
    )
    command.COMMAND.configure(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    parser.add_argument(
        "--verbose", action="store_true", help="show each process and request on standard error"
    )
    return parser


def _overview() -> str:
    commands = ""
    for title, group in GROUPS.items():
        commands += (
            f"{title}:\n" + "".join(f"  {name:<11} {summary}\n" for name, summary in group.items()) + "\n"
        )

    return (
        "usage: envlock COMMAND [--help] [--json] [--verbose]\n\n"
        "Solve, build and prove one PyTorch image for a fleet of mixed NVIDIA GPUs.\n\n"
        f"{commands}"
        "example:\n"
        "  envlock init --from . --gpu A100 --driver 535\n"
        "  envlock solve\n"
        "  envlock build\n"
        "  envlock validate\n"
        "  envlock run -- python train.py"
    )


def _dispatch(argv: Sequence[str], out: Output) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        out.line(_overview())
        return 0 if argv else InputError.exit_code
    if argv[0] in ("-V", "--version"):
        out.line(f"envlock {__version__}")
        return 0

    command: Command[object] = load_command(argv[0]).COMMAND
    args = parser_for(argv[0]).parse_args(argv[1:])
    with _verbose() if args.verbose else nullcontext():
        result = command.run(args)

    if args.json:
        out.json(result)
    else:
        # A flag such as `diff --markdown` may choose another way to show the result.
        vars(args).get("show", command.show)(result, out)
    return command.exit_code(result)


@contextmanager
def _verbose() -> Iterator[None]:
    """Print what the library logs, for the length of the block."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("+ %(message)s"))
    logger = logging.getLogger("envlock")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _report(problem: EnvlockError, argv: Sequence[str], out: Output) -> int:
    as_json = "--json" in takewhile(lambda word: word != "--", argv)
    try:
        if as_json:
            out.json(error_report(problem))
        sys.stdout.flush()
    except OSError:
        as_json = False
        _discard_output()
    if not as_json:
        Output(sys.stderr).error(problem)
    return problem.exit_code


def _discard_output() -> None:
    """Point standard output at the null device.

    Otherwise Python would try standard output again at exit.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code with all of its output written."""
    argv = sys.argv[1:] if argv is None else argv
    out = Output(sys.stdout)
    try:
        code = _dispatch(argv, out)
        sys.stdout.flush()
    except EnvlockError as problem:
        return _report(problem, argv, out)
    except KeyboardInterrupt:
        _report(EnvlockError("interrupted"), argv, out)
        return 130
    except BrokenPipeError:
        _discard_output()
        return 141
    except OSError as problem:
        return _report(SurroundingsError(str(problem)), argv, out)
    except RuntimeError as problem:
        # Before Python 3.13, this is how pathlib reports a loop of symlinks.
        if not isinstance(problem.__context__, OSError):
            raise
        return _report(InputError(str(problem), "remove the link"), argv, out)
    return code
