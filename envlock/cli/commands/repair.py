"""Find the fewest limits on packages under which a command passes, write them, and solve.

With no command, it repairs validate's imports and smoke commands. Each trial runs in a container with no
network, on a copy of your files. The exit code is 0 if the command passes now, 1 if there is no cure, and 4
if the command is flaky or the time ran out. The file changes only for a cure, and `rollback` undoes that.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, command_for, progress
from envlock.model.spec.validate import Seconds
from envlock.model.wording import count_of, listed
from envlock.workflows.repair.run import Repaired, repair

EXAMPLE = """envlock repair
envlock repair -- python train.py --steps 1
envlock repair --since golden --dry-run -- pytest -x"""

_LISTED_CHANGES = 12


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add("command", nargs="*", metavar="COMMAND", help="after --; it should end soon, and fail each time")
    add("--no-gpu", action="store_true", help="give the trials no GPU, even if this host has one")
    add("--since", metavar="POINT", help="blame only what changed since a point, a file or a git revision")
    add("--dry-run", action="store_true", help="show the limits, and write nothing")
    add("--timeout", dest="limit", metavar="TIME", help="for the whole repair, such as 30m (default: 2h)")
    add("--network", metavar="NET", help="the network for building images; a trial never has one")
    add_sources(parser)


def run(args: Namespace) -> Repaired:
    return repair(
        args.file,
        command=args.command,
        no_gpu=args.no_gpu,
        since=args.since,
        dry_run=args.dry_run,
        timeout=Seconds.parse(args.limit) if args.limit else None,
        network=args.network,
        settings=settings_of(args),
        progress=progress,
    )


def show(result: Repaired, out: Output) -> None:
    if result.output:
        out.line(out.paint("the command ended with:", "bold"))
        for line in result.output.splitlines():
            out.line(f"  {line}")

    for limit in result.limits:
        out.line(f"{limit.key}: {out.paint(limit.requirement, 'bold')}")
        out.line(f"  {limit.reason}")
        if limit.last_good:
            out.line(f"  last good release: {limit.last_good}; first bad release: {limit.first_bad}")

    if result.verdict == "works" and result.limits:
        out.line(f"the lock gets {listed(result.trials[-1].changes, _LISTED_CHANGES)}")
    out.findings(result.findings)
    out.verdict(result.verdict, _detail(result))
    if result.verdict == "works":
        out.next_step(_next_step(result))


def _next_step(result: Repaired) -> str:
    if result.limits and not result.written:
        return "run this again without --dry-run to write the limits"
    return f"{command_for('validate', result.file)} runs every check on the image"


def _detail(result: Repaired) -> str:
    trials = count_of(len(result.trials), "trial")
    if result.verdict != "works":
        return f"{trials}; {result.file} is unchanged"

    passes = "the command passes" if result.command else "the imports and smoke commands pass"
    if not result.on_gpu:
        passes = "the command passes without a GPU" if result.command else "the imports pass without a GPU"
    if result.written:
        return f"{passes}; {trials}; wrote {result.file}, which `envlock rollback` undoes"
    if result.limits:
        return f"with these limits {passes}; {trials}; {result.file} was not written"
    return f"{passes}; nothing had to change"


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
