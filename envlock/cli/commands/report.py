"""Write one self-contained HTML page about the environment.

It shows the chain of each pool, which code runs on which GPU, the capability matrix, drift, and the history
of points and step times. The exit code is 0 once the page is written, whatever it shows.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file
from envlock.cli.output import Output, status
from envlock.model.rendered import REPORT
from envlock.model.wording import count_of
from envlock.workflows.report.page import Report, report

EXAMPLE = """\
envlock report
envlock report snapshots/ --inspect trainer:1.4 --out public/index.html"""
_HOW = {
    "binaries": "binaries (add --inspect IMAGE)",
    "drift": "drift (name the hosts' snapshots)",
    "history": "history (`envlock record NAME` starts it)",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("hosts", nargs="*", metavar="PATH", help="the hosts, in any form that `drift` reads")
    add_file(parser)
    parser.add_argument("-o", "--out", default=REPORT, help="the page to write (default: %(default)s)")
    parser.add_argument(
        "--inspect",
        action="append",
        default=[],
        metavar="SUBJECT",
        help="an image, environment, wheel or file whose binaries are shown against the pools",
    )


def run(args: Namespace) -> Report:
    return report(args.file, out=args.out, hosts=args.hosts, binaries=args.inspect, progress=status)


def show(result: Report, out: Output) -> None:
    errors = sum(finding.severity == "error" for finding in result.findings)
    counts = {"error": errors, "open question": len(result.findings) - errors}
    shown = " and ".join(count_of(count, word) for word, count in counts.items() if count) or "no error"
    out.line(f"wrote {result.path}; it shows {shown}")
    if result.left_out:
        out.line(out.paint("not on it: " + ", ".join(_HOW[part] for part in result.left_out), "dim"))


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
