"""One self-contained HTML page about an environment."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock import __version__
from envlock.binaries.contents import Binary, BinaryRun
from envlock.binaries.coverage import coverage_of
from envlock.fleet.drift import Drift
from envlock.history.records import load_records
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.archs import Arch, RunMode
from envlock.model.codec import Key
from envlock.model.errors import EnvlockError, InputError
from envlock.model.findings import Finding, Verdict, in_order, verdict_of
from envlock.model.hardware import Host
from envlock.model.identity import lock_id
from envlock.model.rendered import REPORT
from envlock.model.secrets import redact
from envlock.model.stack import Stack
from envlock.model.validation import ReadCode, ValidationRecord
from envlock.project import File, Project
from envlock.project.judging import check_fresh, why_stale
from envlock.rules.forward import working_driver
from envlock.rules.judge import runs_of
from envlock.system.files import shipped, write_output
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings
from envlock.workflows.can import Matrix, matrix_of
from envlock.workflows.diff import diff
from envlock.workflows.drift import drift
from envlock.workflows.history import DamagedHistory, History, history
from envlock.workflows.inspect import inspect
from envlock.workflows.report.chains import Chain, chains_of
from envlock.workflows.report.history import Series, series_of


class Report(NamedTuple):
    """The page is written whatever it shows, so there is no verdict to fail on."""

    path: str
    shows: Annotated[Verdict, Key("What the page says of the environment as a whole.")]
    findings: Annotated[tuple[Finding, ...], Key("The errors and open questions on the page.")]
    left_out: Annotated[tuple[str, ...], Key("What it had no input for: binaries, drift, history.")]


class Reach(NamedTuple):
    """How some code runs on one GPU. `share` is the fatbins that run, where not all of them do."""

    mode: RunMode
    target: Arch | None
    share: str = ""


class CoverageRow(NamedTuple):
    """`cells` are by pool and GPU."""

    name: str
    origin: str
    cells: dict[tuple[str | None, str], Reach]


class Page(NamedTuple):
    """What the template is given. `general` are the findings that belong to no section."""

    project: Project
    # None if the lock is stale.
    lock_id: str | None
    general: tuple[Finding, ...]
    chains: tuple[Chain, ...]
    coverage: tuple[CoverageRow, ...]
    inspected: bool
    matrix: Matrix
    drift: Drift | None
    history: History | DamagedHistory
    series: tuple[Series, ...]
    to_fetch: str | None

    @property
    def problems(self) -> tuple[Finding, ...]:
        findings = [*self.general, *self.matrix.findings, *(self.drift.findings if self.drift else ())]
        findings += (finding for chain in self.chains for finding in chain.findings)
        return in_order(finding for finding in findings if verdict_of([finding]) != "works")


def report(
    file: File = DEFAULT_FILE,
    *,
    out: File = REPORT,
    hosts: Sequence[File] = (),
    binaries: Sequence[File] = (),
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Report:
    """Write the HTML page about a project.

    `hosts` are the files that `drift` reads, and `binaries` the subjects that `inspect` does.
    """
    project = Project(file)
    path = Path(out)
    if path.is_dir() or path.resolve() == project.path.resolve():
        raise InputError("the page cannot be written there", f"name a file, such as {REPORT}", file=str(out))
    if project.document.lock is None or hosts:
        check_fresh(project)
    page = _page(project, hosts, [_read(subject, settings, progress) for subject in binaries])
    write_output(path, _render(page).encode(errors="replace"))
    given = {"binaries": binaries, "drift": hosts, "history": page.history.points or page.history.promotions}
    left_out = tuple(part for part, there in given.items() if not there)
    return Report(path=str(path), shows=verdict_of(page.problems), findings=page.problems, left_out=left_out)


def _read(subject: File, settings: Settings | None, progress: Progress) -> "tuple[str, Sequence[Binary]]":
    contents = inspect(subject, settings=settings, progress=progress)
    return contents.subject, contents.binaries


def _page(project: Project, hosts: Sequence[File], read: "Sequence[tuple[str, Sequence[Binary]]]") -> Page:
    lock = project.document.lock
    stale = why_stale(project)
    assert lock
    stack = lock.stack(project.spec)._replace(hosts=project.hosts)
    rows, of_binaries = _by_the_binaries(read, stack, project) if read else ([], {})
    identity = None if stale else lock_id(project.spec, lock)
    records = load_records(project.state_dir, identity) if identity else ()
    validated = _by_validation(records)
    past = history(project.path)
    drifted = None
    if hosts:
        drifted = drift(project.path, hosts)

    return Page(
        project=project,
        lock_id=identity,
        general=(*filter(None, [stale]), *(past.findings if isinstance(past, DamagedHistory) else ())),
        chains=tuple(chains_of(project, stack, records, of_binaries)),
        coverage=(*_by_the_lock(stack, project), *validated, *rows),
        inspected=bool(read or validated),
        matrix=matrix_of(project),
        drift=drifted,
        history=past,
        series=series_of(project),
        to_fetch=_to_fetch(project),
    )


def _to_fetch(project: Project) -> str | None:
    """Return what the last change costs a host, if there is an earlier lock to compare with."""
    try:
        change = diff(project.path)
    except EnvlockError:
        return None
    sizes = (each.message for each in change.consequences if each.kind == "size")
    return next((f"Since {change.old}, {message}." for message in sizes), None)


def _by_the_lock(stack: Stack, project: Project) -> Iterator[CoverageRow]:
    runs = runs_of(stack, project.facts)
    for code in dict.fromkeys(run.code for run in runs):
        name = f"torch {stack.torch.label}" if code == "torch" and stack.torch else code
        cells = {(run.pool, run.gpu): Reach(run.mode, run.target) for run in runs if run.code == code}
        yield CoverageRow(name, "by its arch list", cells)


def _by_validation(records: Sequence[ValidationRecord]) -> list[CoverageRow]:
    """Return a row for each file that a validation read. A later record replaces an earlier one's cells."""
    rows: dict[str, CoverageRow] = {}
    for code in (code for record in records for code in record.gpu_code):
        row = rows.setdefault(code.path, CoverageRow(code.path, "read by validate", {}))
        row.cells[code.pool, code.gpu] = _reach(code)
    return list(rows.values())


def _reach(run: BinaryRun | ReadCode) -> Reach:
    share = f"{run.running} of {run.fatbins} fatbins run" if 0 < run.running < run.fatbins else ""
    return Reach(run.mode, run.target, share)


def _by_the_binaries(
    read: "Sequence[tuple[str, Sequence[Binary]]]", stack: Stack, project: Project
) -> tuple[list[CoverageRow], dict[Host, list[Finding]]]:
    rows: dict[tuple[str, str], CoverageRow] = {}
    findings: dict[Host, list[Finding]] = {}
    for subject, binaries in read:
        for host in stack.hosts:
            met = host._replace(driver=working_driver(stack, host, project.facts))
            runs, found = coverage_of(binaries, [met], project.facts)
            findings.setdefault(host, []).extend(found)
            for run in runs:
                row = rows.setdefault((subject, run.path), CoverageRow(run.path, f"read from {subject}", {}))
                row.cells[run.pool, run.gpu] = _reach(run)
    return list(rows.values()), findings


def _render(page: Page) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # noqa: PLC0415  (slow to load)

    environment = Environment(
        loader=FileSystemLoader(shipped("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: redact(value) if type(value) is str else value,
    )
    written = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    values = {
        **page._asdict(),
        "verdict": verdict_of(page.problems),
        "version": __version__,
        "written": written,
    }
    return environment.get_template("report.html.j2").render(values)
