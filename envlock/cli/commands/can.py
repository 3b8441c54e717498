"""Say whether each pool can use a capability, and if not, which link says no.

The links: the hardware has it, the driver allows it, the libraries have a path, the build turns it on.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.capabilities import add_subject, heading, status, when_and_where
from envlock.cli.command import Command, by_verdict
from envlock.cli.output import Output
from envlock.workflows.can import Matrix, can

EXAMPLE = """\
envlock can fp8
envlock can bf16 --gpu T4 --driver 535 --torch 2.8.0"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "capability",
        help="such as bf16, fp8 or torch.compile; `envlock matrix` lists them all",
    )
    add_subject(parser)


def run(args: Namespace) -> Matrix:
    return can(args.file, capability=args.capability, gpus=args.gpu, driver=args.driver, torch=args.torch)


def show(result: Matrix, out: Output) -> None:
    (row,) = result.capabilities
    about = [row.description, row.owner and f"owner: {row.owner}", row.required and "required"]
    out.line(out.paint(row.capability, "bold") + "".join(f"; {part}" for part in about if part))
    for cell in row.cells:
        tried = f", {when_and_where(cell.evidence)}" if cell.evidence else ""
        out.line()
        out.line(f"{heading(cell)}: {status(cell, out)}{tried}")
        out.table(((link.question, link.reply, link.reason) for link in cell.links), indent="  ")
        if cell.evidence and cell.evidence.detail:
            out.line(f"  tried: {cell.evidence.detail}")
        if cell.blocker and cell.blocker.fix:
            out.line(f"  fix: {cell.blocker.fix}")

    out.line()
    if row.use and any(cell.status in ("verified", "expected") for cell in row.cells):
        out.line(f"use: {row.use}")
    if result.verdict != "works":
        out.verdict(result.verdict)
    elif any(cell.status == "expected" for cell in row.cells):
        out.forecast(result.verdict, "expected by the rules, not tried on every pool")
        out.next_step(f"`envlock validate --capability {row.capability}` tries it on a GPU")
    else:
        out.conclude("verified", "good", "`validate` has tried it on every pool")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
