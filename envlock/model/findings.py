"""What a judgement is made of."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
Layer = Literal["hardware", "driver", "image", "toolkit", "libraries", "framework", "python", "code"]
Verdict = Literal["works", "fails", "unknown"]


class Finding(NamedTuple):
    """What a rule or a check saw. `undecided` marks a missing fact that could decide the outcome.

    `message` and `fix` are for people. Code reads `subject`, the package that the finding is about, and
    `proposes`, a requirement that would mend it.
    """

    code: str
    severity: Severity
    layer: Layer
    message: str
    fix: str | None = None
    pool: str | None = None
    undecided: bool = False
    subject: str | None = None
    proposes: str | None = None


def error(code: str, layer: Layer, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity="error", layer=layer, message=message, fix=fix)


def warning(code: str, layer: Layer, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity="warning", layer=layer, message=message, fix=fix)


def note(code: str, layer: Layer, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity="note", layer=layer, message=message, fix=fix)


def gap(code: str, layer: Layer, message: str, fix: str | None = None) -> Finding:
    """Return a finding that says a fact is missing, so that the verdict cannot be "works"."""
    return Finding(code=code, severity="warning", layer=layer, message=message, fix=fix, undecided=True)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    verdict: Verdict = "works"
    for finding in findings:
        if finding.severity == "error":
            return "fails"
        if finding.undecided:
            verdict = "unknown"
    return verdict


def strict_verdict(findings: Iterable[Finding]) -> Verdict:
    """Return the verdict with warnings counted as failures."""
    return "fails" if any(finding.severity != "note" for finding in findings) else "works"


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return the findings without repeats, the gravest first."""
    rank = {"error": 0, "warning": 1, "note": 2}
    return tuple(sorted(dict.fromkeys(findings), key=lambda f: (rank[f.severity], not f.undecided)))
