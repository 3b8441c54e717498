"""Store a rollback point: the lock, its rendered files, its image, its validations, who and when.

A point that lacks an image or a validation is kept, and marked. Record the same name again to add them.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file
from envlock.cli.output import Output, progress
from envlock.workflows.record import Recorded, record

EXAMPLE = """envlock record v1 -m "before the driver upgrade"
envlock record v1 --baseline"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("name", metavar="NAME", help="letters, digits and . _ + -")
    parser.add_argument("-m", "--message", help="a note to keep with the point")
    parser.add_argument(
        "--baseline",
        action="store_true",
        help="measure the workload on this GPU, for `promote` to compare with",
    )


def run(args: Namespace) -> Recorded:
    return record(args.file, name=args.name, baseline=args.baseline, message=args.message, progress=progress)


def show(result: Recorded, out: Output) -> None:
    point = result.point
    out.line(f"{'recorded' if result.created else 'already recorded:'} {point.name} ({point.id[:8]})")
    if point.image:
        out.line(f"image: {point.image.pushed or point.image.tag}")
    if point.validated_on:
        out.line(f"validated on: {', '.join(point.validated_on)}")
    out.findings(result.findings)


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
