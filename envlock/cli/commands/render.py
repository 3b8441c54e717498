"""Write the Dockerfile and requirements.txt, from the lock alone and offline.

The files that the Dockerfile copies go into envlock.d/ beside them.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output
from envlock.workflows.render import Rendered, render

EXAMPLE = """envlock render --out docker
envlock render --out docker --check
envlock render --devcontainer"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="the folder to write (default: the lock's)")
    parser.add_argument("--pylock", action="store_true", help="add pylock.toml, with URLs from the index")
    parser.add_argument(
        "--devcontainer",
        action="store_true",
        help="write only .devcontainer/devcontainer.json, for an editor",
    )
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is stale")
    parser.add_argument("--force", action="store_true", help="replace files that envlock did not write")
    add_sources(parser)


def run(args: Namespace) -> Rendered:
    settings = settings_of(args) if args.pylock else None
    return render(
        args.file,
        out=args.out,
        pylock=args.pylock,
        devcontainer=args.devcontainer,
        check=args.check,
        force=args.force,
        settings=settings,
    )


def show(result: Rendered, out: Output) -> None:
    out.table((file.state, file.path) for file in result.files)
    out.findings(result.findings)


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
