"""Write a CycloneDX bill of materials: the base and its packages, apt, Python, wheels and extensions.

The base's own packages are read from its files, in the engine or else in its registry.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file
from envlock.cli.output import Output, status
from envlock.workflows.sbom import Sbom, sbom

EXAMPLE = "envlock sbom --out trainer.cdx.json"


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="the file to write (default: standard output)"
    )
    parser.add_argument("--no-registry", action="store_true", help="do not read the base from its registry")


def run(args: Namespace) -> Sbom:
    return sbom(args.file, out=args.out, no_registry=args.no_registry, progress=status)


def show(result: Sbom, out: Output) -> None:
    if result.path:
        out.line(f"wrote {result.path}: {len(result.document['components'])} components")
    else:
        out.line(result.text.rstrip())
    Output(sys.stderr).findings(result.findings)


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
