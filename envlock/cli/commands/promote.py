"""Advance the built image one stage, on evidence for exactly this lock and image.

canary  validation has passed on one host
pool    it has passed on every pool, and there the workload gives the baseline's numbers in its time
fleet   all of that still holds; the image is tagged golden, and becomes the next baseline
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.commands import rollback
from envlock.cli.flags import add_file
from envlock.cli.output import Output, Style, progress
from envlock.model.points import STAGES, GateStatus
from envlock.workflows.promote import Promotion, promote

EXAMPLE = """envlock promote canary
envlock promote pool --auto-rollback
envlock promote fleet --push"""

_STYLES: dict[GateStatus, Style] = {"passed": "good", "failed": "bad"}


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "stage", type=str.lower, choices=STAGES, metavar="STAGE", help="canary, pool or fleet"
    )
    parser.add_argument("--baseline", metavar="POINT", help="compare with this point, not the last baseline")
    parser.add_argument("--no-run", action="store_true", help="judge stored measurements; run nothing here")
    parser.add_argument(
        "--auto-rollback", action="store_true", help="if a gate fails, return to the last good point"
    )
    parser.add_argument("--push", action="store_true", help="at the fleet stage, also push the golden tag")


def run(args: Namespace) -> Promotion:
    return promote(
        args.file,
        stage=args.stage,
        baseline=args.baseline,
        run=not args.no_run,
        auto_rollback=args.auto_rollback,
        push=args.push,
        progress=progress,
    )


def show(result: Promotion, out: Output) -> None:
    image = result.image.tag if result.image else "no image"
    out.line(
        f"{result.stage}: {image}" + (f", against the baseline {result.baseline}" if result.baseline else "")
    )
    rows = [
        (gate.name, gate.pool or "", out.paint(gate.status, _STYLES.get(gate.status, "warn")), gate.detail)
        for gate in result.gates
    ]
    out.table(rows, indent="  ")
    out.findings(result.findings)
    if result.golden_point:
        out.line(f"tagged {', '.join(result.golden_tags)}; recorded as {result.golden_point}")
    if result.rolled_back:
        rollback.show(result.rolled_back, out)
    elif result.return_to:
        out.line(f"the point to return to is {result.return_to}: envlock rollback {result.return_to}")

    if result.verdict == "works":
        out.conclude("passed", "good", f"promoted to {result.stage}")
    else:
        out.verdict(result.verdict, f"stopped at {result.stage}")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
