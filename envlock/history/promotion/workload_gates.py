"""The gates that hold a workload against the baseline's."""

from collections.abc import Sequence
from statistics import median

from envlock.history.promotion.statistics import MIN_REPEATS, agreement, slowdown, step_times
from envlock.model.findings import Finding, error, gap, warning
from envlock.model.points import Gate
from envlock.model.spec.promote import PromoteSpec
from envlock.model.validation import Workload


def workload_gates(found: Workload, baselines: Sequence[Workload], spec: PromoteSpec) -> list[Gate]:
    """Judge a workload's numbers and time against the baselines.

    Numbers are compared with another GPU model's if need be; times never are.
    """
    if errors := tuple(finding for finding in found.findings if finding.severity == "error"):
        return [Gate("workload", "failed", errors[0].message, findings=errors)]
    gaps = tuple(finding for finding in found.findings if finding.undecided)
    if gaps or not found.runs:
        gaps = gaps or (gap("promote-too-few-repeats", "code", "no run of the workload finished"),)
        return [Gate("workload", "undecided", gaps[0].message, findings=gaps)]

    same_model = next((baseline for baseline in baselines if baseline.gpu == found.gpu), None)
    baseline = same_model or baselines[0]
    if found.command != baseline.command:
        message = (
            f"the baseline was measured with another workload: {baseline.command or 'the built-in step'}"
        )
        problem = gap("promote-workload-changed", "code", message, "record a new baseline with this one")
        return [Gate("workload", "undecided", message, findings=(problem,))]
    return [_numbers(found, baseline, spec), _time(found, same_model, spec)]


def _values(workload: Workload, metric: str) -> list[float]:
    return [run.metrics[metric] for run in workload.runs if metric in run.metrics]


def _numbers(found: Workload, baseline: Workload, spec: PromoteSpec) -> Gate:
    metrics = sorted({name for run in baseline.runs for name in run.metrics} - set(spec.ignore))
    if not metrics:
        problem = gap(
            "promote-no-metrics",
            "code",
            "the baseline holds no metric, so wrong numbers would go unseen",
            "have the workload print one, such as loss=0.52, and record a new baseline",
        )
        return Gate("numbers", "undecided", problem.message, findings=(problem,))

    findings = [finding for metric in metrics for finding in _metric(metric, found, baseline, spec)]
    if wrong := [finding.message for finding in findings if finding.severity == "error"]:
        return Gate("numbers", "failed", wrong[0], findings=tuple(findings))
    detail = f"{', '.join(metrics)}: as the baseline's on {baseline.gpu}"
    return Gate("numbers", "passed", detail, findings=tuple(findings))


def _metric(metric: str, found: Workload, baseline: Workload, spec: PromoteSpec) -> list[Finding]:
    values = _values(found, metric)
    if len(values) < len(found.runs):
        message = f"the workload did not print {metric}, which the baseline has"
        return [error("promote-wrong-numbers", "code", message, "print it, or list it in promote.ignore")]

    share = spec.tolerances.get(metric, spec.tolerance)
    result = agreement(_values(baseline, metric), values, share, spec.absolute_tolerance)
    if not result.holds:
        message = (
            f"{metric} is {result.found:.6g} and the baseline's is {result.expected:.6g}; "
            f"it may differ by {result.allowed:.2g}"
        )
        fix = "find what changed the result; if the new one is right, record a new baseline"
        return [error("promote-wrong-numbers", "code", message, fix)]
    if result.noise > result.allowed / 2:
        message = (
            f"{metric} varies among the baseline's repeats, so a change below {result.allowed:.2g} passes"
        )
        fix = "seed the workload, or list the metric in promote.ignore"
        return [warning("promote-noisy-metric", "code", message, fix)]
    return []


def describe_times(times: Sequence[float]) -> str:
    """Describe step times, as in `12.1 ms (11.9 to 12.4, 5 repeats)`."""
    scale, unit = (1000, "ms") if median(times) < 1 else (1, "s")
    middle, low, high = (f"{seconds * scale:.4g}" for seconds in (median(times), min(times), max(times)))
    return f"{middle} {unit} ({low} to {high}, {len(times)} repeats)"


def _time(found: Workload, baseline: Workload | None, spec: PromoteSpec) -> Gate:
    if baseline is None:
        message = f"the baseline never ran on {found.gpu}, so the step time is not compared"
        return Gate(
            "time", "skipped", message, findings=(warning("promote-time-not-compared", "code", message),)
        )

    before = step_times(baseline.runs)
    after = step_times(found.runs)
    if min(len(before), len(after)) < MIN_REPEATS:
        message = (
            f"{len(after)} timed repeats against {len(before)} show no spread; each side needs {MIN_REPEATS}"
        )
        problem = gap("promote-too-few-repeats", "code", message, "raise promote.repeats and measure again")
        return Gate("time", "undecided", message, findings=(problem,))

    result = slowdown(before, after)
    change = f"{result.estimate:+.1%} ({result.low:+.1%} to {result.high:+.1%}), limit +{spec.max_slowdown}"
    detail = f"{describe_times(after)} against {describe_times(before)}: {change}"
    if result.high <= spec.max_slowdown:
        return Gate("time", "passed", detail)
    if result.low > spec.max_slowdown:
        message = f"a step on {found.gpu} is slower than the baseline's: {change}"
        fix = "profile the workload in both images; if the cost is accepted, record a new baseline"
        return Gate("time", "failed", detail, findings=(error("promote-slower", "code", message, fix),))

    message = f"the times on {found.gpu} vary too much to tell: {change}"
    fix = (
        "measure on an idle host, with longer runs or more promote.repeats, and record the baseline likewise"
    )
    return Gate("time", "undecided", detail, findings=(gap("promote-too-noisy", "code", message, fix),))
