"""Show every capability on every pool: verified on a GPU, expected by the rules, or which link says no.

It fails only if a capability in policy.capabilities does.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.capabilities import add_subject, heading, status, when_and_where
from envlock.cli.command import Command, by_verdict
from envlock.cli.output import Output
from envlock.workflows.can import Cell, Matrix, Row, matrix

EXAMPLE = """\
envlock matrix
envlock matrix --gpu A100 --gpu H100 --gpu B200 --torch 2.8.0"""
_MOST_COLUMNS = 5


def configure(parser: ArgumentParser) -> None:
    add_subject(parser)


def run(args: Namespace) -> Matrix:
    return matrix(args.file, gpus=args.gpu, driver=args.driver, torch=args.torch)


def show(result: Matrix, out: Output) -> None:
    rows = result.capabilities
    hosts = rows[0].cells
    for start in range(0, len(hosts), _MOST_COLUMNS):
        part = slice(start, start + _MOST_COLUMNS)
        out.table(
            ([_name(row), _threshold(row), *(status(cell, out) for cell in row.cells[part])] for row in rows),
            ["capability", "from", *map(heading, hosts[part])],
        )
        out.line()

    tried: dict[str, list[str]] = {}
    for row in rows:
        for cell in row.cells:
            if cell.evidence:
                tried.setdefault(_trial(cell, when_and_where(cell.evidence)), []).append(row.capability)

    for trial, names in tried.items():
        out.line(f"{trial}: {', '.join(names)}")
    for row in rows:
        if row.owner:
            out.line(f"{row.capability}: ask {row.owner}")

    out.findings(result.findings)
    required = "* required by policy.capabilities; " if any(row.required for row in rows) else ""
    out.line(out.paint(f"{required}from: compute capability; `envlock can NAME` gives the reasons", "dim"))
    if required:
        out.forecast(result.verdict)


def _name(row: Row) -> str:
    return row.capability + (" *" if row.required else "")


def _threshold(row: Row) -> str:
    return str(row.min_capability or "any")


def _trial(cell: Cell, where: str) -> str:
    return f"pool {cell.pool}: {'failed' if cell.status == 'failed' else 'verified'} {where}"


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
