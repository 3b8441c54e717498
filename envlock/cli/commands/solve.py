"""Choose one base, torch build, arch list and set of packages for all pools, and write them to [lock]."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.cli.solving import Unsolved, add_solve_flags, run_solver, show_solution
from envlock.model.errors import InputError
from envlock.model.findings import strict_verdict, verdict_of
from envlock.workflows.check_lock import Checked, check_lock
from envlock.workflows.solve import Solved, solve

EXAMPLE = """\
envlock solve
envlock solve --upgrade torch --dry-run
envlock solve --check env.lock.toml dev.lock.toml"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser, several=True)
    parser.add_argument(
        "others", nargs="*", type=Path, metavar="FILE", help="with --check: the files to check"
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if a lock is stale; uses no network"
    )
    add_solve_flags(parser)


def run(args: Namespace) -> Solved | Unsolved | Checked:
    files = [*args.files, *args.others] or [args.file]
    if args.check:
        return _check(files, args)
    if len(files) > 1 or args.others:
        raise InputError("solve takes one file, named with -f", "only --check takes several")

    return run_solver(solve, args)


def _check(files: list[Path], args: Namespace) -> Checked:
    if args.upgrade:
        raise InputError(
            "--check changes nothing, so it cannot upgrade", "use --dry-run, or `envlock outdated`"
        )

    results = {file: check_lock(file) for file in files}
    findings = tuple(
        finding._replace(message=f"{file}: {finding.message}") if len(results) > 1 else finding
        for file, result in results.items()
        for finding in result.findings
    )
    verdict = strict_verdict(findings) if args.strict else verdict_of(findings)
    return results[files[0]]._replace(verdict=verdict, findings=findings)


def show(result: Solved | Unsolved | Checked, out: Output) -> None:
    if isinstance(result, Checked):
        out.findings(finding for finding in result.findings if finding.severity != "note")
        if result.verdict == "works":
            out.forecast(result.verdict, "the lock is up to date")
            out.next_step("nothing was run; `envlock build` and `envlock validate` try the image")
        else:
            out.forecast(result.verdict)
    else:
        show_solution(result, out)


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
