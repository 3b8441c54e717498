"""The way of `audit`: examine the lock, set aside what the file ignores, and try the upgrades."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.options import SolveOptions
from envlock.model.findings import Finding, Layer, Verdict, error, in_order, note, verdict_of, warning
from envlock.packages.vulnerabilities import Advisory
from envlock.project import File
from envlock.project.judging import open_locked
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.workflows.audit.examine import Examiner
from envlock.workflows.audit.mend import Mender, WayOut

Kind = Literal["python", "apt"]
_LONGEST_SUMMARY = 200


class Vulnerability(NamedTuple):
    """It has one of three: the reason why it is `ignored`, a `command` that was tried, or an `obstacle`.

    `also_moves` is what else the command changes. `brings` are the ids of the vulnerabilities that the lock
    would gain by it.
    """

    kind: Kind
    package: str
    version: str
    id: str
    aliases: tuple[str, ...]
    summary: str
    severity: str | None
    link: str | None
    fixed_in: tuple[str, ...]
    ignored: str | None = None
    command: str | None = None
    obstacle: str | None = None
    also_moves: tuple[str, ...] = ()
    brings: tuple[str, ...] = ()

    @property
    def awaits_the_distro(self) -> bool:
        """Every image has some of these, and nobody can act on them, so they do not fail the audit."""
        return self.kind == "apt" and not self.fixed_in


class Audited(NamedTuple):
    """`command` mends at once all that can be mended; null if nothing can, or not in one solve."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    vulnerabilities: tuple[Vulnerability, ...]
    command: str | None
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]


def audit(
    file: File = DEFAULT_FILE,
    *,
    no_registry: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Audited:
    """List the lock's known vulnerabilities, each with a way out. Nothing is written."""
    project = open_locked(file)
    lock = project.full_lock
    ignore = project.spec.audit.ignore
    options = SolveOptions(settings or load_settings(), no_registry=no_registry, progress=progress)

    examiner = Examiner(lock, options)
    python = examiner.of_python(lock)
    system = examiner.of_system(lock)

    mender = Mender(project, options, examiner)
    python_ways = {each: mender.for_python(each) for each in python if not _reason(each, ignore)}
    system_ways = mender.for_system([each for each in system if not _reason(each, ignore)])
    together = mender.for_all(python_ways, system_ways)

    def describe(kind: Kind, advisory: Advisory, way: WayOut | None) -> Vulnerability:
        summary = textwrap.shorten(advisory.summary, _LONGEST_SUMMARY, placeholder="...")
        described = Vulnerability(kind, **advisory._replace(summary=summary)._asdict())
        if way is None:
            return described._replace(ignored=_reason(advisory, ignore))
        if way.lock is None:
            return described._replace(obstacle=way.obstacle)

        gained = [each for each in examiner.of_python(way.lock) if not any(map(each.is_same_as, python))]
        return described._replace(
            command=mender.command_for(way.upgrade),
            also_moves=mender.also_moved(way),
            brings=tuple(each.id for each in gained if not _reason(each, ignore)),
        )

    found = [describe("python", each, python_ways.get(each)) for each in python]
    found += [describe("apt", each, system_ways.get(each)) for each in system]
    findings = [*map(_finding, found), *_unused(ignore, [*python, *system])]
    return Audited(
        verdict=verdict_of(findings),
        findings=in_order(findings),
        vulnerabilities=tuple(found),
        command=mender.command_for(together.upgrade) if together.lock else None,
        checked=tuple(examiner.checked),
        not_checked=tuple(examiner.not_checked),
    )


def _reason(advisory: Advisory, ignore: Mapping[str, str]) -> str | None:
    """Return why the file ignores a vulnerability, under any of its ids."""
    return next((reason for name, reason in ignore.items() if name.upper() in advisory.ids), None)


def _finding(found: Vulnerability) -> Finding:
    layer: Layer = "python" if found.kind == "python" else "image"
    message = f"{found.package} {found.version} has {found.id}"

    if found.ignored:
        finding = note("vulnerability-ignored", layer, f"{message}, which is ignored: {found.ignored}")
    elif found.awaits_the_distro:
        finding = warning("vulnerability-unfixed", layer, f"{message}, for which the distro has no fix yet")
    elif found.command:
        finding = error("vulnerability-found", layer, message, f"run `{found.command}`")
    else:
        fix = "if it does not apply to you, add it to audit.ignore with the reason"
        finding = error("vulnerability-found", layer, f"{message}; {found.obstacle}", fix)
    return finding._replace(subject=found.package)


def _unused(ignore: Mapping[str, str], advisories: Sequence[Advisory]) -> Iterator[Finding]:
    seen = {name for advisory in advisories for name in advisory.ids}
    for name in ignore:
        if name.upper() not in seen:
            message = f"audit.ignore names {name}, which was not found in what was checked"
            yield note("ignore-unused", "python", message, "remove it if it is mended, or check its spelling")
