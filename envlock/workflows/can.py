"""Which pools can use which capabilities, and what has been verified on a GPU."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from envlock.catalog.tables import Catalog
from envlock.history.records import load_records
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.archs import Arch
from envlock.model.codec import Key
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict, error, in_order, verdict_of
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.validation import Trial, ValidationRecord
from envlock.model.versions import Dotted
from envlock.project import STATE_DIR, File, Project
from envlock.project.judging import check_fresh, why_stale
from envlock.rules.capabilities.check import answer_given, contents_of, host_links, required_capabilities
from envlock.rules.capabilities.links import Case, ImageExtras, Link, Question
from envlock.rules.capabilities.table import Capability, Own, all_capabilities, find_capability, spelling
from envlock.rules.names.stack import stack_from

Status = Literal["verified", "expected", "unknown", "no", "failed"]
_NO_PACKAGES = Link(
    question="libraries",
    reply="unknown",
    reason="no packages are locked",
    fix="run `envlock solve` without --stack-only",
)


class Evidence(NamedTuple):
    """The latest trial on such a GPU, in this pool, of an image of exactly this lock."""

    when: str
    host: str
    gpu: str | None
    driver: Dotted | None
    detail: str


class Cell(NamedTuple):
    """One capability on one kind of GPU in one pool."""

    pool: str | None
    gpu: str | None
    status: Annotated[Status, Key("verified and failed: tried on a GPU. The others: by the rules.")]
    blocked_by: Annotated[Question | None, Key("The first link that says no, or else that cannot tell.")]
    links: tuple[Link, ...]
    evidence: Evidence | None = None

    @property
    def blocker(self) -> Link | None:
        return next((link for link in self.links if link.question == self.blocked_by), None)


class Row(NamedTuple):
    capability: str
    description: str
    required: Annotated[bool, Key("Whether policy.capabilities names it.")]
    owner: str | None
    min_capability: Arch | None
    use: Annotated[str, Key("How a program turns it on.")]
    cells: tuple[Cell, ...]


class Matrix(NamedTuple):
    """The verdict is about the capability that was asked for; in a whole matrix, about the required ones."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    capabilities: tuple[Row, ...]


class _Subject(NamedTuple):
    stack: Stack
    facts: Facts
    own: Own
    contents: ImageExtras
    required: Sequence[Capability] = ()
    records: Sequence[ValidationRecord] = ()
    unsolved: Finding | None = None


def can(
    file: File = DEFAULT_FILE,
    *,
    capability: str,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    torch: str | None = None,
) -> Matrix:
    """Judge one capability on the file's pools or, with any option, on that stack and without the file."""
    subject = _subject(file, gpus, driver, torch)
    asked = [find_capability(capability, subject.facts, subject.own)]
    return _matrix(subject, asked, asked)


def matrix(
    file: File = DEFAULT_FILE,
    *,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    torch: str | None = None,
) -> Matrix:
    """Judge every capability, as `can` does."""
    return _whole(_subject(file, gpus, driver, torch))


def matrix_of(project: Project) -> Matrix:
    return _whole(_of_project(project))


def _whole(subject: _Subject) -> Matrix:
    known = {found.name: found for found in all_capabilities(subject.facts, subject.own).values()}
    return _matrix(subject, known.values(), subject.required)


def _subject(file: File, gpus: Sequence[str], driver: str | None, torch: str | None) -> _Subject:
    if not (gpus or driver or torch):
        return _of_project(Project(file))
    facts = Catalog.load(Path(file).parent / STATE_DIR)
    return _Subject(
        stack=stack_from(facts, gpus=gpus, driver=driver, torch=torch),
        facts=facts,
        own={},
        contents=ImageExtras(),
    )


def _of_project(project: Project) -> _Subject:
    spec = project.spec
    facts = project.facts
    required = required_capabilities(spec, facts)
    if unsolved := why_stale(project):
        platforms = [spec.image.platform, *(host.gpu.platform for host in project.hosts if host.gpu)]
        stack = Stack(project.hosts, next(filter(None, platforms), Stack().platform))
        return _Subject(
            stack=stack,
            facts=facts,
            own=spec.capabilities,
            contents=ImageExtras(),
            required=required,
            unsolved=unsolved,
        )

    project = check_fresh(project)
    stack = project.stack._replace(hosts=project.hosts)
    records = load_records(project.state_dir, project.lock_id)
    contents = contents_of(spec, stack, facts, project.lock)
    return _Subject(
        stack=stack, facts=facts, own=spec.capabilities, contents=contents, required=required, records=records
    )


def _matrix(subject: _Subject, shown: Iterable[Capability], judged: Sequence[Capability]) -> Matrix:
    general = {host: _general_links(subject, host) for host in subject.stack.hosts or (Host(),)}
    trials = _latest_trials(subject.records)
    rows = []
    findings = list[Finding]()
    for capability in shown:
        cells = []
        for host, links in general.items():
            cell, found = _cell(subject, capability, host, links, trials)
            cells.append(cell)
            findings += found if capability in judged else ()
        name = capability.name
        required = capability in subject.required
        about = (capability.description, required, capability.own.owner, capability.min_gpu, capability.use)
        rows.append(Row(name, *about, tuple(cells)))
    return Matrix(verdict_of(findings), in_order(findings), tuple(rows))


def _general_links(subject: _Subject, host: Host) -> tuple[Link, ...]:
    links = host_links(subject.stack, host, subject.facts)
    if host.gpu is None:
        return (*links, Link(question="hardware", reply="unknown", reason="no GPU is given", fix="add --gpu"))
    if unsolved := subject.unsolved:
        return (
            *links,
            Link(question="libraries", reply="unknown", reason=unsolved.message, fix=unsolved.fix),
        )
    return links


_Trials = Mapping[tuple[str, str | None, Arch | None], Sequence[tuple[ValidationRecord, Trial]]]


def _latest_trials(records: Sequence[ValidationRecord]) -> _Trials:
    """Return each host's last trial, oldest first, by capability, pool and GPU."""
    latest: dict[tuple[str, str | None, Arch | None], dict[str, tuple[ValidationRecord, Trial]]] = {}
    for record, trial in _tried(records):
        by_host = latest.setdefault((spelling(trial.capability), record.pool, record.compute_capability), {})
        by_host.pop(record.host, None)
        by_host[record.host] = record, trial
    return {key: list(by_host.values()) for key, by_host in latest.items()}


def _tried(records: Sequence[ValidationRecord]) -> Iterator[tuple[ValidationRecord, Trial]]:
    for record in records:
        trials = () if record.partial else record.capabilities
        yield from ((record, trial) for trial in trials if trial.status in ("verified", "failed"))


def _cell(
    subject: _Subject, capability: Capability, host: Host, general: Sequence[Link], trials: _Trials
) -> tuple[Cell, list[Finding]]:
    """Return the status of one capability on one GPU.

    A failure on any host outweighs the others' passes, and no pass outweighs a rule's no.
    """
    if capability.own.min_packages and subject.contents.packages is None:
        general = (*general, _NO_PACKAGES)
    answer = answer_given(
        Case(
            capability=capability,
            stack=subject.stack,
            host=host,
            facts=subject.facts,
            contents=subject.contents,
        ),
        general,
    )
    status: Status = "expected" if answer.reply == "yes" else answer.reply
    cell = Cell(
        pool=host.pool,
        gpu=host.gpu.name if host.gpu else None,
        status=status,
        blocked_by=answer.blocked_by,
        links=answer.links,
    )
    tried = trials.get((spelling(capability.name), host.pool, host.gpu.capability if host.gpu else None))
    if not tried or answer.reply == "no":
        return cell, list(answer.findings(host))

    record, trial = next((pair for pair in reversed(tried) if pair[1].status == "failed"), tried[-1])
    evidence = Evidence(
        when=record.when, host=record.host, gpu=record.gpu, driver=record.driver, detail=trial.detail
    )
    if trial.status == "verified" and answer.blocked_by == "driver":
        # That host's driver may be newer than the pool's oldest, about which the rules are in doubt.
        return cell._replace(evidence=evidence), list(answer.findings(host))
    if trial.status == "verified":
        return cell._replace(status="verified", blocked_by=None, evidence=evidence), []

    message = f"{capability.name} failed when it was tried on {record.host}: {trial.detail}"
    finding = error("capability-failed", "libraries", message, "run `envlock validate` there for the details")
    return cell._replace(status="failed", evidence=evidence), [finding._replace(pool=host.pool)]
