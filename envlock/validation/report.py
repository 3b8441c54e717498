"""The probe's report, and what every check does with it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.findings import Finding, Layer, error, verdict_of
from envlock.model.validation import Check, CheckStatus
from envlock.probe.plan import MARKER

_STATUS: Mapping[str, CheckStatus] = {"works": "passed", "fails": "failed", "unknown": "unknown"}
_BLOCKERS = {"driver": "the driver did not start", "import": "torch did not import"}


class StepResult(NamedTuple):
    """`status` is ok, failed, crashed, hung, blocked (by the step in `error`) or absent (not asked for)."""

    status: str = "absent"
    seconds: float = 0.0
    data: Mapping[str, Any] = EMPTY
    error: str = ""
    output: str = ""
    loaded: Iterable[str] = ()

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def ran(self) -> bool:
        return self.status not in ("absent", "blocked")

    @property
    def complaint(self) -> str:
        """What went wrong, with the last words of a process that could not say so itself."""
        said = " ".join(self.error.split())[:600]
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        if lines and (self.status != "failed" or said.startswith(("exit status", "killed by"))):
            said += f": {' | '.join(lines[-2:])[-400:]}"
        return "".join(char if char.isprintable() else "?" for char in said)


class ProbeReport(NamedTuple):
    host: str
    seconds: float
    steps: Mapping[str, StepResult]

    def step(self, name: str) -> StepResult:
        return self.steps.get(name, StepResult())

    @property
    def no_gpu(self) -> str | None:
        """Why the container had no GPU at all, as opposed to one that does not work."""
        driver = self.step("driver")
        no_device = 100
        return driver.error if driver.data.get("absent") or driver.data.get("number") == no_device else None


def read_report(output: str) -> ProbeReport | None:
    """Read the report in all that a container printed, or return None if the probe did not finish."""
    _, marker, rest = output.rpartition(MARKER)
    try:
        data, _ = json.JSONDecoder().raw_decode(rest if marker else "")
        return ProbeReport(
            data["host"], data["seconds"], {name: StepResult(**step) for name, step in data["steps"].items()}
        )
    except (ValueError, KeyError, TypeError):
        return None


class Outcome(NamedTuple):
    check: Check
    findings: tuple[Finding, ...] = ()


def outcome(
    name: str, layer: Layer, detail: str, findings: Iterable[Finding] = (), seconds: float = 0
) -> Outcome:
    """Return a row whose status follows from its findings.

    A failed one takes the layer of its first error.
    """
    findings = tuple(findings)
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        layer = errors[0].layer
        detail = ", ".join(dict.fromkeys(finding.code for finding in errors))

    return Outcome(
        Check(
            name=name,
            layer=layer,
            status=_STATUS[verdict_of(findings)],
            detail=detail,
            seconds=float(seconds),
        ),
        findings,
    )


def skipped(name: str, layer: Layer, why: str) -> Outcome:
    return Outcome(Check(name=name, layer=layer, status="skipped", detail=why))


def of_step(name: str, layer: Layer, step: StepResult, fix: str | None = None) -> Outcome:
    """Return the row of a step that judges itself."""
    if not step.ran:
        return skipped(name, layer, _BLOCKERS.get(step.error, "needs a GPU"))
    findings = () if step.ok else [mishap(name, layer, step, fix)]
    return outcome(name, layer, step.data.get("detail", ""), findings, step.seconds)


def mishap(name: str, layer: Layer, step: StepResult, fix: str | None = None) -> Finding:
    if step.status == "hung":
        fix = "if it is only slow, raise validate.timeout (validate.smoke_timeout for your own commands)"
        return error("check-hung", layer, f"{name} hung: {step.complaint}", fix)
    if step.data.get("wrong"):
        fix = fix or "validate on another host, to tell a faulty GPU from a faulty image"
        return error("wrong-result", layer, f"{name}: {step.complaint}", fix)
    code, verb = ("check-crashed", "crashed") if step.status == "crashed" else ("check-failed", "failed")
    return error(
        code, layer, f"{name} {verb}: {step.complaint}", fix or "pass this message to `envlock explain -`"
    )
