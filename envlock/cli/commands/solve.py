"""Choose one base, torch build, arch list and set of packages for all pools, and write them to [lock]."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import re
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, NamedTuple

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.cli.runs import show_runs
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, Verdict, strict_verdict
from envlock.model.lock import Lock
from envlock.model.wording import size_in_words, some_of
from envlock.workflows.check import Checked, check_lock

if TYPE_CHECKING:
    from envlock.solver.conflicts import Conflict
    from envlock.workflows.solve import Solved

EXAMPLE = """\
envlock solve
envlock solve --upgrade torch --dry-run
envlock solve --check"""


class Unsolved(NamedTuple):
    verdict: Verdict
    findings: tuple[Finding, ...]
    conflict: "Conflict"


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "--upgrade",
        metavar="ELEMENT",
        action="append",
        default=[],
        help="free torch, image, python, arch, a package by name, or all; repeatable",
    )
    for flag, meaning in {
        "--stack-only": "use no network, and lock no packages",
        "--no-registry": "leave the base's digest for `build` to pin",
        "--check": "write nothing, and fail if the lock is stale; uses no network",
        "--dry-run": "show the result, and write nothing",
        "--strict": "fail on warnings",
    }.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument("--resolver", choices=("uv", "pip-tools"), default="uv", help="default: uv")
    add_sources(parser)


def run(args: Namespace) -> "Solved | Unsolved | Checked":
    if args.check:
        if args.upgrade:
            raise InputError(
                "--check changes nothing, so it cannot upgrade", "use --dry-run, or `envlock outdated`"
            )
        checked = check_lock(args.file)
        return checked._replace(verdict=strict_verdict(checked.findings)) if args.strict else checked
    from envlock.workflows.solve import solve

    names = ("upgrade", "stack_only", "no_registry", "dry_run", "strict", "resolver")
    options = {name: getattr(args, name) for name in names}
    try:
        return solve(args.file, **options, settings=settings_of(args), progress=status)
    except Refusal as refusal:
        from envlock.solver.conflicts import NoSolution

        if not isinstance(refusal, NoSolution):
            raise
        return Unsolved("fails", refusal.findings, refusal.conflict)


def show(result: "Solved | Unsolved | Checked", out: Output) -> None:
    if isinstance(result, Checked):
        out.findings(finding for finding in result.findings if finding.severity != "note")
        out.verdict(result.verdict, "the lock is up to date" if result.verdict == "works" else "")
    elif isinstance(result, Unsolved):
        _show_conflict(result, out)
    else:
        _show_solved(result, out)


def _show_conflict(result: Unsolved, out: Output) -> None:
    conflict = result.conflict
    out.line(f"{out.paint('error:', 'bad')} {conflict.summary}")
    subjects = max((len(clash.subject) for clash in conflict.clashes), default=0)
    places = max((len(clash.where) for clash in conflict.clashes), default=0) + 2
    for clash in conflict.clashes:
        out.line(f"  {clash.subject:<{subjects}} {f'({clash.where})':<{places}} {clash.reason}")
    for number, fix in enumerate(conflict.fixes):
        out.line(f"{' or' if number else 'fix'}: {fix.description}")
    if not conflict.fixes and (advice := next((f.fix for f in result.findings if f.fix), None)):
        out.line(f"fix: {advice}")


def _show_solved(result: "Solved", out: Output) -> None:
    out.table(_choices(result.lock))
    show_runs(result.runs, out)
    if result.passed_over:
        out.line("why nothing newer:")
    for group in result.passed_over:
        out.line(f"  {some_of(group.builds, 1)}: {group.reason}")
    if result.diff and result.diff.elements:
        from envlock.cli.diffs import show_diff

        show_diff(result.diff, out)
    out.findings(result.findings)
    if not result.changed:
        outcome = f"{result.file} is up to date"
    else:
        outcome = f"wrote {result.file}" if result.written else f"{result.file} was not written"
    out.verdict(result.verdict, f"by the rules; {outcome}")


def _choices(lock: Lock) -> list[tuple[str, str]]:
    torch, base = lock.torch_build, lock.base_facts
    source = "PyPI" if torch and torch.on_pypi else "PyTorch's index"
    size = sum(package.size or 0 for package in lock.packages.values())
    count = f"{len(lock.packages)}, each with its hash" + (f" ({size_in_words(size)})" if size >= 1e8 else "")
    rows = {
        "torch": torch and f"{torch.label}, from {source}",
        "base": base.image + (f"@{base.digest[:19]}" if base.digest else ""),
        "builder": lock.builder and lock.builder.image,
        "python": lock.python,
        "arch list": lock.arch_list,
        "driver floor": f"{lock.driver_floor}{_gate(lock)}",
        "packages": "none locked (--stack-only)" if lock.stack_only else count,
    }
    return [(name, str(value)) for name, value in rows.items() if value]


def _gate(lock: Lock) -> str:
    """What the base asks of a driver besides."""
    gate = " ".join(lock.base.gates or ())
    if not (first := re.match(r"cuda>=([0-9.]+)", gate)) or first[1].endswith(".0"):
        return ""
    branches = ", ".join(dict.fromkeys(re.findall(r"driver>=([0-9]+)", gate)))
    listed = f", or a data-center GPU on {branches}" if branches else ""
    return f" (the base's gate wants one that reports CUDA {first[1]}{listed})"


COMMAND = Command(configure, run, show, by_verdict)
