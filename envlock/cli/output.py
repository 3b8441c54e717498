"""Text for people and JSON for programs. Colour appears only on a terminal, and never with NO_COLOR."""

import json
import os
import shlex
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TextIO

from envlock.cli.tables import table_lines
from envlock.model.codec import encode
from envlock.model.errors import EnvlockError, InputError, Refusal
from envlock.model.findings import Finding, Verdict
from envlock.model.secrets import redact
from envlock.model.wording import some_of

Style = Literal["bad", "warn", "good", "dim", "bold"]
_ANSI: dict[Style, str] = {"bad": "1;31", "warn": "33", "good": "32", "dim": "2", "bold": "1"}
_STYLES: dict[str, Style] = {
    "error": "bad",
    "fails": "bad",
    "warning": "warn",
    "unknown": "warn",
    "works": "good",
    "note": "dim",
}
_PRINTING = threading.Lock()


class ErrorDetail(NamedTuple):
    kind: str
    message: str
    fix: str | None
    file: str | None
    line: int | None
    key: str | None


class ErrorReport(NamedTuple):
    """What `--json` prints when a command stops early."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    error: ErrorDetail


def error_report(problem: EnvlockError) -> ErrorReport:
    file, line, key = (
        (problem.file, problem.line, problem.key) if isinstance(problem, InputError) else (None,) * 3
    )
    return ErrorReport(
        "fails" if problem.exit_code == 1 else "unknown",
        problem.findings if isinstance(problem, Refusal) else (),
        ErrorDetail(
            kind=problem.kind, message=problem.message, fix=problem.fix, file=file, line=line, key=key
        ),
    )


class Output:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def paint(self, text: str, style: Style) -> str:
        return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if self._colour else text

    def line(self, text: str = "") -> None:
        encoding = self._stream.encoding or "utf-8"
        print(redact(text).encode(encoding, "backslashreplace").decode(encoding), file=self._stream)

    def json(self, result: object) -> None:
        self.line(json.dumps(encode(result), indent=2))

    def table(self, rows: Iterable[Sequence[str]], header: Sequence[str] = (), indent: str = "") -> None:
        """Print aligned columns. Cells may be painted."""
        cells = [[self.paint(title, "bold") for title in header]] if header else []
        cells += [list(row) for row in rows]
        columns = os.get_terminal_size(self._stream.fileno()).columns if self._stream.isatty() else 0
        for line in table_lines(cells, room=columns - len(indent) if columns else None):
            self.line((indent + line).rstrip())

    def findings(self, findings: Iterable[Finding]) -> None:
        """Print findings. One that several pools share is printed once."""
        shared: dict[Finding, list[str]] = {}
        for finding in findings:
            shared.setdefault(finding._replace(pool=None), []).extend(filter(None, [finding.pool]))
        for finding, pools in shared.items():
            severity = self.paint(f"{finding.severity}:", _STYLES[finding.severity])
            pool = f"{pool_names(pools)}: " if pools else ""
            tag = self.paint(f"[{finding.layer}: {finding.code}]", "dim")
            self.line(f"{severity} {pool}{finding.message} {tag}")
            if finding.fix:
                self.line(f"  fix: {finding.fix}")

    def verdict(self, verdict: Verdict, detail: str = "") -> None:
        """Print the verdict of a command that ran something. Only such a command may say "works"."""
        self.conclude(verdict, _STYLES[verdict], detail)

    def forecast(self, verdict: Verdict, detail: str = "") -> None:
        """Print the verdict of a command that only applied the rules."""
        if verdict == "works":
            self.conclude("no conflict found", "good", detail)
        else:
            self.verdict(verdict, detail)

    def conclude(self, words: str, style: Style, detail: str = "") -> None:
        line = f"verdict: {self.paint(words, style)}"
        if detail:
            line += f" ({detail})"
        self.line(line)

    def next_step(self, advice: str) -> None:
        self.line(f"next: {advice}")

    def error(self, problem: EnvlockError) -> None:
        if isinstance(problem, Refusal):
            self.findings(problem.findings)
            return
        self.line(f"{self.paint('error:', 'bad')} {problem}")
        if problem.fix:
            self.line(f"fix: {problem.fix}")


def command_for(name: str, file: str) -> str:
    """Return a command to suggest, in backticks. It names the file, unless that is the default one."""
    if file == "env.lock.toml":
        return f"`envlock {name}`"
    return f"`envlock {name} -f {shlex.quote(file)}`"


def pool_names(names: Sequence[str]) -> str:
    return f"pool{'s' if len(names) > 1 else ''} {some_of(names)}"


def progress(line: str) -> None:
    """Print every line of long work, such as a build, on standard error."""
    # A build reports from several threads, whose lines would run together.
    with _PRINTING:
        Output(sys.stderr).line(line)


def status(line: str) -> None:
    """Print a line about a short wait, on a terminal only."""
    if sys.stderr.isatty():
        out = Output(sys.stderr)
        out.line(out.paint(line, "dim"))
