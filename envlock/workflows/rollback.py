"""`rollback`: return to a point, and say what else that takes."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from envlock.catalog.tables import Catalog
from envlock.containers.engine import Engine
from envlock.history.points import Points, Stored
from envlock.history.readiness import PoolAction, pool_actions
from envlock.history.saving import document_or_none, points_of, raw_text, save_text
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.lockfile.document import Document
from envlock.model.errors import EnvlockError, InputError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict, gap, in_order, note, verdict_of, warning
from envlock.model.hardware import Host
from envlock.model.points import ImageRef, Point
from envlock.model.rendered import HEADER
from envlock.project import STATE_DIR, File, Project
from envlock.rules.names.gpus import hosts_of
from envlock.rules.policy import policy_findings
from envlock.system.files import exclusive, read_bytes, write_atomically
from envlock.system.settings import Settings, load_settings
from envlock.upgrade.diff import Diff, diff_sides, is_stale
from envlock.upgrade.elements import Side
from envlock.workflows.history import PointSummary, summary_of
from envlock.workflows.record import image_of


class Availability(NamedTuple):
    """Where the point's image can be had. `unknown`: the engine or the registry did not answer."""

    where: Literal["engine", "registry", "gone", "never-built", "unknown"]
    message: str
    reference: str | None = None


class RolledBack(NamedTuple):
    """The verdict is whether today's hosts can run the restored lock. The file is restored either way."""

    verdict: Verdict
    point: PointSummary
    changed: bool
    saved_as: str | None
    image: Availability
    pools: tuple[PoolAction, ...]
    diff: Diff | None
    written: tuple[str, ...]
    findings: tuple[Finding, ...]


def _target(points: Points, name: str | None, text: str | None) -> Stored:
    if name is not None:
        return points.find(name)
    if stored := points.last_replaced(text):
        return stored
    raise InputError(
        f"no solve or rollback has replaced {points.file} yet", "name a point: see `envlock history`"
    )


def _in_engine(image: ImageRef, settings: Settings) -> Availability | None:
    engine = Engine.find(settings)
    if not (found := engine.inspect(image.id or image.tag)):
        return None
    tagged = engine.inspect(image.tag)
    name = image.tag if tagged and tagged.id == found.id else found.id
    return Availability("engine", f"{name} is still in {engine.kind} here", name)


def _in_registry(image: ImageRef, settings: Settings) -> Availability | None:
    from envlock.containers.registry.client import Registry

    if image.pushed and Registry(image.pushed, settings).digest():
        return Availability("registry", f"{image.pushed} is still in its registry", image.pushed)
    return None


def _availability(point: Point, project: Project | None, settings: Settings) -> Availability:
    """A point that `solve` saved names no image, so the one built from its lock is looked for."""
    if project is None or project.document.lock is None or project.document.lock.stack_only:
        return Availability("never-built", "there is none, as the point has no complete lock")
    image = point.image or (None if project.staleness else image_of(project))
    if image is None:
        return Availability("never-built", "none is known for this lock; `envlock build` makes one")
    unanswered = []
    for look in (_in_engine, _in_registry):
        try:
            if found := look(image, settings):
                return found
        except EnvlockError as problem:
            unanswered.append(problem.message)
    if unanswered:
        return Availability("unknown", f"cannot tell whether {image.tag} can be had: {unanswered[-1]}")
    places = "is neither here nor in its registry" if image.pushed else "is not here, and was never pushed"
    return Availability("gone", f"{image.tag} {places}; `envlock build` makes it again from the lock")


def _todays_hosts(document: Document | None, facts: Facts) -> tuple[Host, ...]:
    try:
        return hosts_of(document, facts) if document else ()
    except InputError:
        return ()


def _notes(restored: Document | None, point: Point) -> Iterator[Finding]:
    if restored is None or restored.lock is None:
        message = f"{point.name} was saved from a file with no valid lock, so there is nothing to judge"
        yield gap("rollback-unreadable", "image", message)
    elif is_stale(restored):
        message = f"{point.name} holds an edit that had not been solved yet, so its lock is stale"
        yield warning("lock-stale", "image", message, "undo that edit too, or return to a recorded point")
    if any(record.verdict == "fails" for record in point.validations) and "validation" in point.lacks:
        yield warning("rollback-failed-validation", "image", f"the image of {point.name} failed validation")


def _on_todays_hosts(
    restored: Document | None, replaced: Document | None, facts: Facts
) -> tuple[list[Finding], tuple[PoolAction, ...]]:
    if restored is None or restored.lock is None:
        return [], ()
    stack, today = restored.lock.stack(restored.spec), _todays_hosts(replaced, facts)
    findings = list(
        policy_findings(restored.spec, stack._replace(hosts=today or stack.hosts), facts, restored.lock)
    )
    if not today:
        message = "the replaced file tells nothing of today's hosts, so they are taken to be the point's"
        findings.append(warning("rollback-hosts-assumed", "driver", message, "check with `envlock drift`"))
    return findings, tuple(pool_actions(stack, today or stack.hosts, facts))


def _what_moved(replaced: Document | None, restored: Document | None, facts: Facts) -> Diff | None:
    """From lock to lock. The findings are left to the judgement on today's hosts."""
    if not (replaced and replaced.lock and restored and restored.lock):
        return None
    sides = Side(replaced.spec, replaced.lock), Side(restored.spec, restored.lock)
    return diff_sides(*sides, facts, (replaced.name, restored.name))._replace(findings=())


def _write_rendered(point: Point, folder: Path) -> tuple[str, ...]:
    targets = {name: folder / name for name in point.rendered}
    if not all(target.resolve().is_relative_to(folder.resolve()) for target in targets.values()):
        raise InputError(f"{point.name} holds a file that would land outside {folder}")
    for target in (each for each in targets.values() if each.parent == folder and each.exists()):
        if HEADER.encode() not in read_bytes(target, 2**26).partition(b"\n")[0]:
            raise InputError("envlock did not write this file", "name another folder", file=str(target))
    for name, target in targets.items():
        write_atomically(target, "".join(point.rendered[name]))
    return tuple(map(str, targets.values()))


def rollback(
    file: File = DEFAULT_FILE,
    *,
    name: str | None = None,
    out: File | None = None,
    dry_run: bool = False,
    settings: Settings | None = None,
) -> RolledBack:
    """Restore a point's file, or with no name the one last replaced. `out` receives its rendered files."""
    path, points, saved = Path(file), points_of(file), None
    settings = settings or load_settings()
    if not path.parent.is_dir():
        raise InputError("no such folder", file=str(path.parent))
    with exclusive(path.resolve().parent):
        text = raw_text(path)
        current = document_or_none(text, str(path))
        stored = _target(points, name, text)
        point = stored.point
        if out is not None and not point.rendered:
            raise InputError(
                f"{point.name} holds no rendered files", "leave out --out, and run `envlock render`"
            )
        written = () if out is None or dry_run else _write_rendered(point, Path(out))
        if changed := text != point.text and not dry_run:
            saved = None if text is None else save_text(path, text, current, "rollback", point.number)
            write_atomically(path, point.text.encode(errors="surrogateescape"))

    facts = Catalog.load(path.parent / STATE_DIR)
    restored = document_or_none(point.text, f"point {point.name}")
    findings, pools = _on_todays_hosts(restored, current, facts)
    findings += _notes(restored, point)
    if changed and not written and (path.parent / "Dockerfile").exists():
        message = "the Dockerfile beside the lock is left as it is"
        findings.append(note("rollback-render", "image", message, "run `envlock render`"))
    return RolledBack(
        verdict_of(findings),
        summary_of(stored, text if dry_run else point.text),
        changed,
        saved.point.name if saved else None,
        _availability(point, Project(path, restored) if restored else None, settings),
        pools,
        _what_moved(current, restored, facts),
        written,
        in_order(findings),
    )
