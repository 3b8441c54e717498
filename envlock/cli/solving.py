"""What `solve`, `add` and `remove` share: their flags, and how their results are shown."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

from envlock.cli.diffs import show_diff
from envlock.cli.flags import add_sources, settings_of
from envlock.cli.output import Output, command_for, status
from envlock.cli.runs import show_runs
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, Verdict
from envlock.model.lock import Lock
from envlock.model.wording import size_in_words
from envlock.solver.conflicts import Conflict, NoSolution
from envlock.workflows.solve import Solved

_LINES_OF_A_FILE = 16


class Unsolved(NamedTuple):
    verdict: Verdict
    findings: tuple[Finding, ...]
    conflict: Conflict


def add_solve_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--upgrade",
        metavar="ELEMENT",
        action="append",
        default=[],
        help="free torch, image, python, apt, apt:NAME, a package or all, or move to NAME==VERSION",
    )
    for flag, meaning in {
        "--stack-only": "use no network, and lock no packages",
        "--no-registry": "leave the base's digest for `build` to pin",
        "--dry-run": "show the result, and write nothing",
        "--strict": "fail on warnings",
    }.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument("--resolver", choices=("uv", "pip-tools"), default="uv", help="default: uv")
    add_sources(parser)


def run_solver(solver: Callable[..., Solved], args: Namespace, **more: Any) -> Solved | Unsolved:
    names = ("upgrade", "stack_only", "no_registry", "dry_run", "strict", "resolver")
    flags = {name: getattr(args, name) for name in names}
    try:
        return solver(args.file, **flags, **more, settings=settings_of(args), progress=status)
    except Refusal as refusal:
        if not isinstance(refusal, NoSolution):
            raise
        return Unsolved("fails", refusal.findings, refusal.conflict)


def show_solution(result: Solved | Unsolved, out: Output) -> None:
    if isinstance(result, Unsolved):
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
    for text in next((fix.files for fix in conflict.fixes if fix.files), ()):
        out.line("for a second image, move its pools to a file beside this one, such as second.lock.toml:")
        lines = text.splitlines()
        if len(lines) > _LINES_OF_A_FILE:
            lines = [*lines[:_LINES_OF_A_FILE], "", "# ... and so on: --json has the whole file"]
        out.line("\n".join(f"    {line}".rstrip() for line in lines))
    if not conflict.fixes and (advice := next((f.fix for f in result.findings if f.fix), None)):
        out.line(f"fix: {advice}")


def _show_solved(result: Solved, out: Output) -> None:
    if result.news is None:
        out.table(_choices(result.lock))
        show_runs(result.runs, out)
        _show_passed_over(result, out)
    if result.diff and result.diff.elements:
        show_diff(result.diff, out)
        if "torch" in result.diff.elements:
            _show_passed_over(result, out)

    out.findings(result.findings if result.news is None else result.news)
    if not result.changed:
        outcome = f"{result.file} is up to date"
    elif result.written:
        outcome = f"wrote {result.file}"
    else:
        outcome = f"{result.file} was not written"
    out.forecast(result.verdict, outcome)
    if result.verdict != "fails":
        out.next_step(_next_step(result))


def _next_step(result: Solved) -> str:
    if result.changed and not result.written:
        return "run this again without --dry-run to write the lock"
    if result.lock.stack_only:
        return f"{command_for('solve', result.file)} without --stack-only locks the packages"

    build = command_for("build", result.file)
    validate = command_for("validate", result.file)
    return f"{build}, then {validate} to try the image; nothing has been run yet"


def _show_passed_over(result: Solved, out: Output) -> None:
    if result.passed_over:
        out.line("why no newer torch:")
    for group in result.passed_over:
        out.line(f"  {group.reason}")


def _choices(lock: Lock) -> list[tuple[str, str]]:
    torch = lock.torch_build
    base = lock.base_facts
    source = "PyPI" if torch and torch.on_pypi else "PyTorch's index"
    size = sum(package.size or 0 for package in lock.packages.values())
    count = f"{len(lock.packages)}, each with its hash" + (f" ({size_in_words(size)})" if size >= 1e8 else "")
    rows = {
        "torch": torch and f"{torch.label}, from {source}",
        "base": base.image + (f"@{base.digest[:19]}" if base.digest else ""),
        "builder": lock.builder and lock.builder.image,
        "python": lock.python,
        "arch list": lock.arch_list and f"{lock.arch_list} (the image's TORCH_CUDA_ARCH_LIST)",
        "host drivers": f"NVIDIA {lock.driver_floor} or later{_gate(lock)}",
        "packages": "none locked (--stack-only)" if lock.stack_only else count,
    }
    return [(name, str(value)) for name, value in rows.items() if value]


def _gate(lock: Lock) -> str:
    """Return what the base asks of a driver besides."""
    required = " ".join(lock.base.gates or ())
    if not (first := re.match(r"cuda>=([0-9.]+)", required)) or first[1].endswith(".0"):
        return ""
    branches = ", ".join(dict.fromkeys(re.findall(r"driver>=([0-9]+)", required)))
    gate = f"; the base image starts only on a driver for CUDA {first[1]}"
    if branches:
        gate += f", or on a data-center GPU with driver {branches}"
    return gate
