"""From an error message or a log to its causes."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, NamedTuple

from envlock.catalog.tables import Catalog
from envlock.explain.causes import Cause, causes_of
from envlock.explain.clues import Clues
from envlock.explain.particulars import Earlier, LockedVersions, with_particulars
from envlock.explain.symptoms import read_log
from envlock.history.points import Points
from envlock.lockfile.disk import DEFAULT_FILE, document_or_none
from envlock.lockfile.document import Document
from envlock.model.codec import Key
from envlock.model.errors import EnvlockError, InputError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict
from envlock.model.hardware import Gpu, Host
from envlock.model.packages import canonical_name
from envlock.model.stack import Stack
from envlock.project import STATE_DIR, File, Project
from envlock.rules.names.stack import stack_from
from envlock.solver.nearest_stacks import nearest_stacks
from envlock.workflows.snapshot import read_snapshots

MAX_BYTES = 256 * 2**20
_CHUNK = 2**20
_MOST_GUESSES = 3
_MOST_POINTS = 10
_TOO_LARGE = (
    f"the log is larger than the limit of {MAX_BYTES // 2**20} MiB",
    "pass the part around the first error, such as `tail -c 100M LOG | envlock explain -`",
)


class Given(NamedTuple):
    """One part of the stack by which the causes were ranked."""

    what: str
    values: tuple[str, ...]
    origin: Annotated[str, Key("flags, snapshot, log or lock.")]


class Explanation(NamedTuple):
    """`findings` and `causes` are the same causes, most likely first. With only guesses, it cannot tell."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    causes: tuple[Cause, ...]
    given: tuple[Given, ...]


def explain(
    file: File | None = DEFAULT_FILE,
    *,
    log: str | Path | IO[bytes],
    gpus: Sequence[str] = (),
    driver: str | None = None,
    torch: str | None = None,
    image: str | None = None,
    snapshot: File | None = None,
) -> Explanation:
    """Find the causes of the errors in a log.

    `log` is the text itself, a path or a binary stream.

    The GPU, driver, torch and image are each taken from the first that tells: the options, the snapshot, the
    log, the lock. The default file need not exist; with `file=None` no lock is read.
    """
    project = Project(file) if file and (str(file) != DEFAULT_FILE or Path(file).exists()) else None
    facts = project.facts if project else Catalog.load(Path(STATE_DIR))
    stacks = {"flags": stack_from(facts, gpus=gpus, driver=driver, torch=torch, image=image)}
    if snapshot:
        stacks["snapshot"] = _of_snapshot(snapshot, facts)

    sightings, clues = read_log(_chunks(log), facts, _own_modules(project))
    if not sightings:
        return Explanation(verdict="unknown", findings=(), causes=(), given=())
    locked = _of_project(project) if project else Stack()
    stack, given = _merged({**stacks, "log": _of_clues(clues, locked, facts), "lock": locked})
    causes = _with_checked_fix(causes_of(sightings, stack, facts), stack, facts)

    fault = next((each.fault for each in sightings if each.fault), None)
    versions = LockedVersions(
        _versions_in(project.document if project else None), partial(_earlier_version, project)
    )
    causes = tuple(with_particulars(cause, fault, versions, facts) for cause in causes)

    only_guesses = all(each.symptom.strength == "guess" for each in sightings)
    guessed = only_guesses and causes[0].confidence != "confirmed"
    causes = causes[:_MOST_GUESSES] if guessed else causes
    return Explanation(
        verdict="unknown" if guessed else "fails",
        findings=tuple(each.finding for each in causes),
        causes=causes,
        given=given,
    )


def _with_checked_fix(causes: tuple[Cause, ...], stack: Stack, facts: Facts) -> tuple[Cause, ...]:
    """Give the first cause a fix that the rules have judged.

    Where the rules confirm the first cause, they can also name changes that leave no error.
    """
    first = causes[0]
    if first.confidence != "confirmed":
        return causes
    fix = ", or ".join(repair.description for repair in nearest_stacks(stack, facts))
    return (first._replace(fix=fix or first.fix), *causes[1:])


def _own_modules(project: Project | None) -> set[str]:
    """Return the names under which the project's own files and folders could be imported."""
    if project is None:
        return set()
    folder = project.path.parent
    names = {path.stem for pattern in ("*.py", "src/*.py") for path in folder.glob(pattern)}
    names |= {path.parent.name for pattern in ("*/*.py", "src/*/*.py") for path in folder.glob(pattern)}
    # A folder may have the name of the package that it holds settings or scripts for.
    return {name for name in names if canonical_name(name) not in _versions_in(project.document)}


def _versions_in(document: Document | None) -> dict[str, str]:
    if document is None or document.lock is None:
        return {}
    return {name: package.version for name, package in document.lock.packages.items()}


def _earlier_version(project: Project | None, package: str) -> Earlier | None:
    """Return the other version that a package had at the latest of the last few rollback points."""
    if project is None:
        return None
    today = _versions_in(project.document).get(package)
    points = Points(project.path.parent / STATE_DIR, project.path.name)
    # A damaged point must not stand between the user and the explanation.
    with suppress(EnvlockError):
        for _, point in islice(points.lineage(), _MOST_POINTS):
            version = _versions_in(document_or_none(point.text, point.file, project.path)).get(package)
            if version and version != today:
                return Earlier(version, point.name)
    return None


def _chunks(log: str | Path | IO[bytes]) -> Iterator[str]:
    if isinstance(log, str):
        yield from _decoded(io.BytesIO(log.encode(errors="replace")))
    elif isinstance(log, Path):
        try:
            with log.open("rb") as stream:
                if log.stat().st_size > MAX_BYTES:
                    raise InputError(*_TOO_LARGE, file=str(log))
                yield from _decoded(stream)
        except OSError as problem:
            fix = "name a log file, give the message in quotes, or pipe it to `envlock explain -`"
            raise InputError(f"cannot be read: {problem.strerror}", fix, file=str(log)) from None
    else:
        yield from _decoded(log)


def _decoded(stream: IO[bytes]) -> Iterator[str]:
    data = stream.read(_CHUNK)
    size = 0
    if re.match(rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd", data):
        raise InputError("the log is compressed", "unpack it, such as `zcat LOG | envlock explain -`")

    # Dropping NULs reads UTF-16 that has no mark, and logs to which PowerShell appended some.
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if marked else "utf-8-sig")("replace")
    while data:
        if (size := size + len(data)) > MAX_BYTES:
            raise InputError(*_TOO_LARGE)
        yield decoder.decode(data).replace("\0", "")
        data = stream.read(_CHUNK)


def _of_project(project: Project) -> Stack:
    """Return the stack that a project describes.

    A stale lock still says what was built, and the top of the file where it now runs.
    """
    lock = project.document.lock
    return (lock.stack(project.spec) if lock else Stack())._replace(hosts=project.hosts)


def _of_clues(clues: Clues, locked: Stack, facts: Facts) -> Stack:
    return Stack(hosts=clues.hosts(facts), torch=clues.torch(locked.platform, facts))


def _of_snapshot(path: File, facts: Facts) -> Stack:
    seen = read_snapshots([path])
    if len(seen) != 1:
        raise InputError(f"it describes {len(seen)} hosts", "give the snapshot of one host", file=str(path))
    (host,) = seen
    release = re.match(r"\d+\.\d+\.\d+", host.torch.version) if host.torch else None
    cuda = host.torch.cuda if host.torch else None
    stack = stack_from(
        facts,
        gpus=[gpu.name for gpu in host.gpus],
        driver=str(host.driver) if host.driver else None,
        torch=f"{release[0]}+{cuda.series}" if release and cuda else None,
        platform=host.platform,
    )
    stated = {gpu.name: gpu.compute_capability for gpu in host.gpus}
    hosts = (
        each._replace(gpu=Gpu(each.gpu.name, stated.get(each.gpu.name)))
        if each.gpu and not each.gpu.capability
        else each
        for each in stack.hosts
    )
    return stack._replace(hosts=tuple(hosts))


def _merged(stacks: dict[str, Stack]) -> tuple[Stack, tuple[Given, ...]]:
    """Merge stacks, taking each part from the first that has it.

    The rest of the lock counts only with the lock's torch.
    """
    hosts, given = _merged_hosts(stacks)
    origin, stack = next((item for item in stacks.items() if item[1].torch), ("lock", stacks["lock"]))
    locked = stacks["lock"].torch
    if stack.torch:
        given.append(Given("torch", (stack.torch.label,), origin))
        if locked and locked.label == stack.torch.label:
            stack = stacks["lock"]
    if base := stacks["flags"].base or stack.base:
        given.append(Given("image", (base.image,), "flags" if stacks["flags"].base else "lock"))
    return stack._replace(hosts=hosts, base=base), tuple(given)


def _merged_hosts(stacks: dict[str, Stack]) -> tuple[tuple[Host, ...], list[Given]]:
    def first(part: str) -> tuple[str, tuple[Host, ...]]:
        telling = (name for name, stack in stacks.items() if any(getattr(h, part) for h in stack.hosts))
        name = next(telling, "lock")
        return name, stacks[name].hosts

    (gpu_origin, hosts) = first("gpu")
    (driver_origin, driven) = first("driver")
    if driver_origin != "lock":
        hosts = tuple(host._replace(driver=driven[0].driver) for host in hosts or (Host(),))
    elif gpu_origin != "lock":
        hosts = tuple(each for host in hosts for each in _in_pools(host, driven))

    names = dict.fromkeys(host.gpu.name for host in hosts if host.gpu)
    drivers = dict.fromkeys(str(host.driver) for host in hosts if host.driver)
    given = Given("gpu", tuple(names), gpu_origin), Given("driver", tuple(drivers), driver_origin)
    return hosts, [part for part in given if part.values]


def _in_pools(host: Host, pools: Sequence[Host]) -> list[Host]:
    """Return a GPU under the driver of each pool that has its like."""
    capability = host.gpu and host.gpu.capability
    like = (pool for pool in pools if pool.gpu and pool.gpu.capability == capability)
    return [pool._replace(gpu=host.gpu) for pool in like] or [host]
