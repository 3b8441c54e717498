"""Save the base image, wheels, apt packages, Python and uv of the lock in one folder, each verified by hash.

`envlock build --bundle DIR --network none` then builds the image with no registry and no index.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.model.rendered import BUNDLE
from envlock.model.wording import size_in_words
from envlock.workflows.bundle import Bundled, bundle

EXAMPLE = """envlock bundle --out /media/trainer
envlock bundle --verify /media/trainer"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=BUNDLE,
        help="the folder to write (default: %(default)s)",
    )
    what.add_argument(
        "--verify", metavar="DIR", type=Path, help="only check a bundle against the lock, offline"
    )
    add_sources(parser)


def run(args: Namespace) -> Bundled:
    folder = args.verify or args.out
    verify = args.verify is not None
    return bundle(args.file, out=folder, verify=verify, settings=settings_of(args), progress=status)


def show(result: Bundled, out: Output) -> None:
    rows = ((part.name, str(part.files), size_in_words(part.bytes)) for part in result.parts)
    out.table(rows, ("part", "files", "size"))
    out.findings(result.findings)
    if result.verdict == "works":
        out.line(f"{result.path} holds all that the lock needs, and every hash is right")
        out.line(f"next: envlock build --bundle {result.path} --network none")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
