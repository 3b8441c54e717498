"""What the file asks to be tried: capabilities, smoke commands and the workload."""

from collections.abc import Iterator, Sequence

from envlock.model.facts import Facts
from envlock.model.findings import Finding, warning
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.validation import Check, Trial, Workload, WorkloadRun
from envlock.probe.plan import TRIALS, ProbePlan
from envlock.rules.capabilities.check import answer, contents_of, required_capabilities
from envlock.rules.capabilities.table import Capability
from envlock.validation.checks.host import Seen
from envlock.validation.checks.image import default_program
from envlock.validation.report import Outcome, ProbeReport, StepResult, mishap, of_step, outcome


def wanted_capabilities(spec: Spec, facts: Facts, also: Sequence[str]) -> tuple[Capability, ...]:
    names = [*spec.policy.capabilities, *also]
    if spec.build.torch_compile and spec.torch:
        names.append("torch.compile")
    return (
        required_capabilities(spec._replace(policy=spec.policy._replace(capabilities=tuple(names))), facts)
        if names
        else ()
    )


def plan_for(spec: Spec, lock: Lock, capabilities: Sequence[Capability]) -> ProbePlan:
    commands = [(f"prove {c.name}", c.own.smoke) for c in capabilities if c.own.smoke]
    commands += [(f"smoke {number}", command) for number, command in enumerate(spec.validate.smoke, 1)]
    return ProbePlan(
        program=default_program(spec.image),
        torch=lock.torch is not None,
        trials=[c.name for c in capabilities if c.name in TRIALS and lock.torch],
        commands=commands,
        timeout=spec.validate.timeout,
        command_timeout=spec.validate.smoke_timeout,
        workload_timeout=spec.promote.timeout,
    )


def check_capability(
    name: str, report: ProbeReport, seen: Seen, stack: Stack, spec: Spec, lock: Lock, facts: Facts
) -> tuple[Outcome, Trial]:
    """Judge one capability's trial.

    The rules go first: torch emulates some types that the hardware lacks, which is not having them.
    """
    steps = [step for step in map(report.step, (f"try {name}", f"prove {name}")) if step.status != "absent"]
    if not seen.gpus or not all(step.ran for step in steps):
        row = of_step(name, "libraries", next((step for step in steps if not step.ran), StepResult()))
        return row, Trial(name, "untried", row.check.detail)

    host = seen.hosts(facts)[0]
    seconds = sum(step.seconds for step in steps)
    expected = answer(name, stack, host, facts, spec.capabilities, contents_of(spec, stack, facts, lock))
    worked = bool(steps) and all(step.ok for step in steps)
    if expected.reply == "no" and expected.blocker and not (worked and expected.blocked_by == "build"):
        detail = f"refused by the {expected.blocked_by}: {expected.blocker.reason}"
        return outcome(name, "libraries", "", expected.findings(host), seconds), Trial(
            name, "refused", detail
        )
    if worked:
        detail = "; ".join(step.data.get("detail", "its smoke command passed") for step in steps)
        return outcome(name, "libraries", detail, (), seconds), Trial(name, "verified", detail)
    if broken := next((step for step in steps if not step.ok), None):
        finding = mishap(name, "libraries", broken)._replace(code="capability-failed")
        return outcome(name, "libraries", "", [finding], seconds), Trial(name, "failed", broken.complaint)

    message = f"{name} was not tried, because it has no smoke command"
    fix = f"add a smoke command to [capabilities.{name}]"
    findings = (warning("capability-untried", "code", message, fix), *expected.findings(host))
    return Outcome(
        Check(name=name, layer="code", status="unknown", detail="no smoke command"), findings
    ), Trial(name, "untried", message)


def check_smoke(report: ProbeReport, spec: Spec) -> Iterator[Outcome]:
    for number, command in enumerate(spec.validate.smoke, 1):
        name = f"smoke {number}"
        shown = " ".join(command.split())
        step = report.step(name)
        if not step.ran:
            yield of_step(name, "code", step)
            continue
        findings = [] if step.ok else [_own_mishap(f"`{shown[:200]}`", "smoke-failed", step)]
        yield outcome(name, "code", shown if len(shown) <= 70 else f"{shown[:67]}...", findings, step.seconds)


def _own_mishap(what: str, code: str, step: StepResult) -> Finding:
    finding = mishap(what, "code", step)
    return (
        finding
        if step.status == "hung"
        else finding._replace(code=code, fix="run it in the image to see all it prints")
    )


def workload_in(report: ProbeReport, plan: ProbePlan, seen: Seen, pool: str | None) -> Workload:
    runs = []
    findings = []
    for step in (report.step(f"workload {number}") for number in range(1, plan.repeats + 1)):
        if step.ok:
            runs.append(WorkloadRun(step.data["metrics"], tuple(step.data["step_seconds"])))
            continue
        cause = report.step(step.error) if step.status == "blocked" else step
        finding = _own_mishap("the workload", "workload-failed", cause)
        findings.append(
            finding._replace(fix="if it is only slow, raise promote.timeout")
            if cause.status == "hung"
            else finding
        )

    gpu = seen.gpus[0].name if seen.gpus else "unknown"
    return Workload(
        command=plan.workload,
        gpu=gpu,
        runs=tuple(runs),
        findings=tuple(dict.fromkeys(findings)),
        host=report.host,
        pool=pool,
        driver=seen.driver,
    )
