"""Order an upgrade as steps of one element each, so that no state on the way conflicts with a pool.

The target is a lock file, solved or not, a point or a git revision. Run the plan again at any time: it
starts from wherever the file is.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.diffs import show_diff
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.cli.solving import Unsolved, show_solution
from envlock.model.wording import all_of, count_of
from envlock.upgrade.migration import Migration
from envlock.upgrade.plan.steps import Step
from envlock.workflows.plan import Plan, plan

EXAMPLE = """envlock plan --to next.lock.toml
envlock plan --to next.lock.toml --apply
envlock plan --latest"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--to", metavar="FILE", help="the target")
    parser.add_argument(
        "--latest", action="store_true", help="to the newest that the file and the pools allow"
    )
    parser.add_argument(
        "--apply", action="store_true", help="take the next step, after storing its rollback point"
    )
    parser.add_argument("--stack-only", action="store_true", help="no network and no packages, as in solve")
    parser.add_argument(
        "--no-registry", action="store_true", help="leave a new base's digest for build to pin"
    )
    add_sources(parser)


def run(args: Namespace) -> Plan:
    return plan(
        args.file,
        to=args.to,
        latest=args.latest,
        apply=args.apply,
        stack_only=args.stack_only,
        no_registry=args.no_registry,
        settings=settings_of(args),
        progress=status,
    )


def _title(step: Step) -> str:
    elements = all_of(step.elements)
    if step.why_together:
        return f"{elements} together"
    return f"{elements} (a stop on the way)" if step.stopover else elements


def _show_step(step: Step, heading: str, out: Output) -> None:
    out.line(out.paint(f"{heading}: {_title(step)}", "bold"))
    for reason in step.why_together:
        out.line(f"  they can only move together: {reason}")
    show_diff(
        step.diff._replace(findings=tuple(f for f in step.diff.findings if f.severity != "note")), out, "  "
    )
    for action in step.on_hosts:
        out.line(f"  on the hosts: {action}")
    out.line(f"  validate: {', '.join(step.validate)}")
    out.line(f"  to undo: envlock rollback {step.rollback_point}")
    out.line()


def _show_migration(migration: Migration, out: Output) -> None:
    out.line(
        out.paint(f"new GPU: {migration.gpu} ({migration.generation}, {migration.capability.sm})", "bold")
    )
    for part in ("build_flags", "libraries", "precision_defaults", "measure_again"):
        out.line(f"  {part.replace('_', ' ')}")
        for line in getattr(migration, part):
            out.line(f"    - {line}")
    out.line()


def show(result: Plan, out: Output) -> None:
    steps = result.steps
    if result.conflict:
        out.findings(result.findings[:1])
        show_solution(Unsolved(result.verdict, result.findings, result.conflict), out)
        return
    if result.applied:
        _show_step(steps[0]._replace(**result.applied._asdict()), "applied", out)
    else:
        for step in steps:
            _show_step(step, f"step {step.number}", out)
        for migration in result.migrations:
            _show_migration(migration, out)

    out.findings(result.findings)
    if result.applied:
        left = ", then ".join(map(_title, steps[1:]))
        out.line(f"left to do: {left}" if left else f"that was the last step to {result.target}")
        out.next_step("nothing was run; `envlock build` and `envlock validate` try this step")
    elif steps:
        packages = "; the packages are resolved as each is applied" if result.not_checked else ""
        count = count_of(len(steps), "step")
        out.line(f"{count} to {result.target}; --apply takes the next{packages}")
    elif result.verdict != "fails":
        out.line(f"nothing to do: no element differs from {result.target}")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
