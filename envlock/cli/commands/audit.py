"""List known vulnerabilities, each with the smallest upgrade that mends it and still fits every pool.

`uv audit` checks the Python packages. grype or Trivy, where one is installed, checks the apt packages.
"""

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.model.wording import listed
from envlock.workflows.audit.run import Audited, Vulnerability, audit

EXAMPLE = """envlock audit
envlock audit --json"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "--no-registry", action="store_true", help="ask neither the base's registry nor the distro's archive"
    )
    add_sources(parser)


def run(args: Namespace) -> Audited:
    return audit(args.file, no_registry=args.no_registry, settings=settings_of(args), progress=status)


def _count(number: int) -> str:
    return "1 known vulnerability" if number == 1 else f"{number or 'no'} known vulnerabilities"


def _row(found: Vulnerability) -> list[str]:
    rating = f" ({found.severity})" if found.severity else ""
    summary = textwrap.shorten(found.summary, 70, placeholder="...")
    return [f"{found.package} {found.version}", found.id + rating, summary]


def _show_group(group: Sequence[Vulnerability], out: Output) -> None:
    """Print vulnerabilities that have one way out."""
    first = group[0]
    out.line()
    out.table(map(_row, group))
    if first.obstacle:
        out.line(f"  blocked: {first.obstacle}")
        return

    out.line(f"  fix: {first.command}")
    if first.also_moves:
        out.line(f"  that also takes {listed(first.also_moves, 6)}")
    if first.brings:
        out.line(f"  the new versions have {listed(first.brings)}")


def show(result: Audited, out: Output) -> None:
    counted = [each for each in result.vulnerabilities if not each.ignored]
    failing = [each for each in counted if not each.awaits_the_distro]
    waiting = len(counted) - len(failing)
    others = f", besides {waiting} for which the distro has no fix yet (see --json)" if waiting else ""
    out.line(out.paint(f"found {_count(len(failing))}{others}", "bad" if failing else "good"))

    groups: dict[tuple[str | None, str | None], list[Vulnerability]] = {}
    for found in failing:
        groups.setdefault((found.command, found.obstacle), []).append(found)
    for group in groups.values():
        _show_group(group, out)

    out.line()
    if result.command and sum(1 for command, _ in groups if command) > 1:
        out.line(f"all fixes at once: {result.command}")
    out.findings(finding for finding in result.findings if finding.severity == "note")
    out.line(f"checked: {'; '.join(result.checked)}")
    for what in result.not_checked:
        out.line(f"not checked: {what}")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
