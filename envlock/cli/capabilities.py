"""What `can` and `matrix` share."""

from argparse import ArgumentParser

from envlock.cli.flags import add_file
from envlock.cli.output import Output, Style
from envlock.workflows.can import Cell, Evidence, Status

_STYLES: dict[Status, Style] = {
    "verified": "good",
    "expected": "good",
    "unknown": "warn",
    "no": "bad",
    "failed": "bad",
}


def add_subject(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--gpu", action="append", default=[], help="ask about this GPU, not the file's pools")
    parser.add_argument("--driver", help="and this driver")
    parser.add_argument("--torch", help="and this torch, such as 2.8.0+cu128")


def heading(cell: Cell) -> str:
    return f"{cell.pool} ({cell.gpu})" if cell.pool else cell.gpu or "any GPU"


def status(cell: Cell, out: Output) -> str:
    return out.paint(cell.status + (f": {cell.blocked_by}" if cell.blocked_by else ""), _STYLES[cell.status])


def when_and_where(evidence: Evidence) -> str:
    return f"{evidence.when[:10]} on {evidence.host} ({evidence.gpu}, driver {evidence.driver})"
