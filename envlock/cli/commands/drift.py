"""Hold hosts against the lock: their drivers, GPUs, images and packages.

A PATH is a snapshot, a folder of them, pasted nvidia-smi or collect_env output, `kubectl get nodes -o json`,
or a CSV inventory with host, gpu and driver columns. `envlock init --from PATH` derives pools from the same.
"""

import textwrap
from argparse import ArgumentParser, Namespace
from functools import partial

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.fleet.drift import Difference, Drift, PoolDrift
from envlock.model.wording import plural, some_of
from envlock.workflows.drift import drift

EXAMPLE = """envlock drift snapshots/
kubectl get nodes -o json | envlock drift -"""

LINES = 40
COLUMNS = 110
MOST_POOLS = 8


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file or folder; - is standard input")
    parser.add_argument(
        "--all",
        dest="show",
        action="store_const",
        const=partial(show, everything=True),
        default=show,
        help="show every pool, difference and host, however long",
    )


def run(args: Namespace) -> Drift:
    return drift(args.file, args.paths)


def show(result: Drift, out: Output, everything: bool = False) -> None:
    pools = sorted(result.pools, key=lambda pool: not (pool.drifted or pool.unknown))
    rows = [_row(pool) for pool in (pools if everything else pools[:MOST_POOLS])]
    out.table(rows, ("pool", "hosts", "drifted", "unknown", "floor", "drivers seen"))
    room = LINES - len(rows) - 5
    shown = 0
    for difference in result.differences:
        lines = _told(difference, everything)
        room -= len(lines) + 1
        if room < 0 and not everything:
            break
        shown += 1
        out.line()
        severity, _, rest = lines[0].partition(" ")
        out.line(f"{out.paint(severity, 'bad' if difference.severity == 'error' else 'warn')} {rest}")
        out.line("\n".join(lines[1:]))

    out.line()
    hidden = {"pools": len(pools) - len(rows), "differences": len(result.differences) - shown}
    if more := " and ".join(f"{count} more {what}" for what, count in hidden.items() if count):
        out.line(f"{more}: see --all or --json")

    unchecked = f"; not checked: {', '.join(result.not_checked)}" if result.not_checked else ""
    unknown = f", {result.unknown:,} cannot be told" if result.unknown else ""
    out.forecast(result.verdict, f"{result.drifted:,} of {result.hosts:,} hosts drifted{unknown}{unchecked}")


def _row(pool: PoolDrift) -> tuple[str, ...]:
    drivers = " to ".join(dict.fromkeys(map(str, (*pool.drivers[:1], *pool.drivers[-1:]))))
    counts = (f"{count:,}" for count in (pool.hosts, pool.drifted, pool.unknown))
    return pool.name or "(none)", *counts, str(pool.floor or "-"), drivers or "-"


def _told(each: Difference, everything: bool) -> list[str]:
    count = len(each.hosts)
    others = len(each.cases) - 1
    where = f"{count:,} {plural('host', count)}" + (f" of pool {each.pool}" if each.pool else "")
    alike = f" (and {others} more like it)" if others and not everything else ""
    names = some_of(each.hosts, count if everything else 2)
    cases = each.cases if everything else each.cases[:1]
    paragraphs = [
        f"{each.severity}: {where}: {names} [{each.layer}: {each.code}]",
        *(f"  {case}{alike}" for case in cases),
        f"  so {each.consequence}",
    ]
    if each.action:
        paragraphs.append(f"  fix: {each.action}")
    wrapper = textwrap.TextWrapper(COLUMNS, subsequent_indent="    ", break_on_hyphens=False)
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
