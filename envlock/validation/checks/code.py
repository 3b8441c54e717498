"""Whether the import lines of the team's code run."""

import re
from collections.abc import Collection, Iterator, Sequence

from envlock.model.findings import Finding, error, note, warning
from envlock.model.wording import count_of, some_of
from envlock.probe.plan import NEEDS_THE_DRIVER, ProbePlan
from envlock.validation.code import ImportLine
from envlock.validation.report import Outcome, ProbeReport, of_step, outcome, skipped

_NAME = "your imports"


def check_code(report: ProbeReport, plan: ProbePlan, lines: Sequence[ImportLine]) -> Outcome:
    """Judge the lines. Those that fail with one error share a finding."""
    sorting = report.step("code")
    if not sorting.ok:
        return of_step(_NAME, "code", sorting)

    tried = [line for line in lines if line.module in sorting.data["provided"]]
    failing: dict[str, list[ImportLine]] = {}
    left = []
    for line in tried:
        problem = _problem_of(line, report)
        if problem and plan.device == "none" and re.search(NEEDS_THE_DRIVER, problem):
            left.append(line.place)
        elif problem:
            failing.setdefault(problem, []).append(line)

    findings = [_failure(problem, alike) for problem, alike in failing.items()]
    findings += unprovided(lines, sorting.data["absent"])
    if left:
        message = f"the imports at {some_of(list(dict.fromkeys(left)))} could not be tried without the driver"
        findings.append(note("import-left", "code", message, "run `envlock validate` on a GPU host"))

    if not tried:
        return skipped(_NAME, "code", "no line imports a locked package")._replace(findings=tuple(findings))
    places = {line.place for line in tried}
    files = {line.file for line in tried}
    detail = f"ran {count_of(len(places), 'import line')} from {count_of(len(files), 'file')} of yours"
    seconds = sum(step.seconds for name, step in report.steps.items() if name.startswith("code "))
    return outcome(_NAME, "code", detail, findings, seconds)


def _problem_of(line: ImportLine, report: ProbeReport) -> str | None:
    step = report.step(f"code {line.module.partition('.')[0]}")
    if not step.ok:
        return step.complaint
    problem = step.data["errors"].get(line.statement)
    return problem and step._replace(error=problem, output="").complaint


def _failure(problem: str, lines: Sequence[ImportLine]) -> Finding:
    first = lines[0]
    message = f"{first.place}: `{first.statement}` fails: {problem}"
    if others := [place for place in dict.fromkeys(line.place for line in lines) if place != first.place]:
        message += f" (also at {some_of(others)})"
    fix = "run `envlock repair`; to leave out a file that you never run, list the others in validate.code"
    return error("code-import-failed", "code", message, fix)


def unprovided(lines: Sequence[ImportLine], absent: Collection[str]) -> Iterator[Finding]:
    """Warn of each module that the code imports and the image does not have."""
    places: dict[str, list[ImportLine]] = {}
    for line in lines:
        if line.module in absent and not line.may_be_own:
            places.setdefault(line.module.partition(".")[0], []).append(line)

    for alike in places.values():
        where = some_of(list(dict.fromkeys(line.place for line in alike)))
        message = f"no locked package provides {alike[0].module}, which is imported at {where}"
        fix = "if that code is to run, add the package with `envlock add`"
        yield warning("code-import-unprovided", "code", message, fix)
