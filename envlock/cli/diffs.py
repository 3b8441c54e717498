"""A diff as text and as Markdown."""

import re
from collections.abc import Iterator

from envlock.cli.output import Output
from envlock.model.wording import some_of
from envlock.upgrade.changes import Change
from envlock.upgrade.diff import Diff
from envlock.upgrade.elements import Move

_LONGEST = 60


def _value(text: str) -> str:
    plain = "".join(char if char.isprintable() else " " for char in text)
    return plain if len(plain) <= _LONGEST else f"{plain[: _LONGEST - 3]}..."


def describe_change(change: Change) -> str:
    if change.old is None or change.new is None:
        return f"added: {_value(change.new)}" if change.new else f"removed: {_value(change.old or '')}"
    return f"{_value(change.old)} -> {_value(change.new)}"


def _rows(move: Move) -> Iterator[tuple[str, str]]:
    for number, change in enumerate(move.changes):
        name = "" if change.name == move.element else f"{change.name} "
        yield "" if number else move.element, name + describe_change(change)
    if move.bound and not move.changes:
        yield move.element, "as it was; for it:"
    for change in move.bound:
        yield "", f"  {change.name} {describe_change(change)}"


def show_diff(diff: Diff, out: Output, indent: str = "") -> None:
    for consequence in diff.consequences:
        grave = consequence.kind in ("pool-lost", "capability-lost", "rollout-order")
        out.line(f"{indent}- {out.paint(consequence.message, 'warn') if grave else consequence.message}")
    if diff.consequences and diff.changes and not indent:
        out.line()

    rows = [row for move in diff.changes for row in _rows(move)]
    out.table(((element and out.paint(element, "bold"), text) for element, text in rows), indent=indent)
    if not rows and not any(finding.code == "lock-missing" for finding in diff.findings):
        out.line(f"{indent}no element moved")
    if indent:
        for finding in diff.findings:
            pool = f"pool {finding.pool}: " if finding.pool else ""
            out.line(f"{indent}{finding.severity}: {pool}{finding.message} [{finding.code}]")
    else:
        out.findings(diff.findings)


def _prose(text: str) -> str:
    """Return text that Markdown shows as it is, and that mentions nobody."""
    plain = "".join(char if char.isprintable() else " " for char in text)
    return re.sub(r"([\\`*_\[\]<>|&#~$!])", r"\\\1", plain).replace("@", "@<!-- -->")


def _table(changes: tuple[Change, ...], element: str | None = None) -> Iterator[str]:
    for change in changes:
        cells = [change.name, *(_value(value or "-") for value in (change.old, change.new))]
        yield "| " + " | ".join(map(_prose, [element, *cells] if element else cells)) + " |"


def markdown(diff: Diff) -> Iterator[str]:
    """Yield lines for a pull request."""
    moved = some_of(diff.elements, 8)
    yield f"### envlock: {_prose(moved) or 'no element'} moved"
    yield from ("", f"From {_prose(diff.old)} to {_prose(diff.new)}.")
    bullets = [f"- {_prose(consequence.message)}" for consequence in diff.consequences]
    for finding in diff.findings:
        pool = f"pool {finding.pool}: " if finding.pool else ""
        bullets.append(f"- **{finding.severity}:** {_prose(pool + finding.message)} (`{finding.code}`)")

    if bullets:
        yield from ("", *bullets)
    if rows := [row for move in diff.changes for row in _table(move.changes, move.element)]:
        yield from ("", "| element | what | from | to |", "| --- | --- | --- | --- |", *rows)

    for move in diff.changes:
        if move.bound:
            yield from ("", f"<details><summary>{len(move.bound)} moved with {move.element}</summary>", "")
            yield from ("| what | from | to |", "| --- | --- | --- |", *_table(move.bound), "", "</details>")
