"""`rollback`: return to a point, and say what else that takes."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.history.points import Points, Stored
from envlock.history.readiness import PoolAction, pool_actions
from envlock.history.saving import points_of
from envlock.image.size import bytes_to_fetch
from envlock.lockfile.disk import DEFAULT_FILE, document_or_none, raw_text
from envlock.lockfile.document import Document
from envlock.lockfile.editor import with_spec
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict, error, gap, in_order, note, verdict_of, warning
from envlock.model.hardware import Host
from envlock.model.identity import with_seal
from envlock.model.points import Point
from envlock.model.rendered import HEADER
from envlock.project import STATE_DIR, File, Project
from envlock.rules.names.gpus import hosts_of
from envlock.rules.policy import policy_findings
from envlock.system.files import exclusive, read_bytes, write_atomically
from envlock.system.settings import Settings, load_settings
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.diff import Diff, diff_sides, is_stale
from envlock.workflows.history import PointSummary, summary_of
from envlock.workflows.rollback_files import missing_secrets, restore_texts, still_stale, texts_to_restore
from envlock.workflows.rollback_golden import GoldenMove
from envlock.workflows.rollback_image import Availability, find_image, restore_image


class RolledBack(NamedTuple):
    """The verdict is whether the restored lock is fresh, and today's hosts can run it.

    The file is restored either way. `restored_files` are the requirements files that come back with it.
    `golden_tags` are those that `push` moved to the point's image, or that it would move in a dry run.
    """

    verdict: Verdict
    point: PointSummary
    changed: bool
    saved_as: str | None
    image: Availability
    pools: tuple[PoolAction, ...]
    diff: Diff | None
    written: tuple[str, ...]
    findings: tuple[Finding, ...]
    restored_files: tuple[str, ...] = ()
    golden_tags: tuple[str, ...] = ()
    dry_run: bool = False


def _target(points: Points, name: str | None, text: str | None) -> Stored:
    if name is not None:
        return points.find(name)
    if stored := points.last_replaced(text):
        return _with_its_own_top(stored, points)
    raise InputError(
        f"no solve or rollback has replaced {points.file} yet", "name a point: see `envlock history`"
    )


def _with_its_own_top(replaced: Stored, points: Points) -> Stored:
    """Return the point or, if its top had been edited already, another in which that lock was fresh."""
    path = points.folder / points.file
    stale = document_or_none(replaced.point.text, str(path), path)
    if stale is None or stale.lock is None or not is_stale(stale):
        return replaced
    if replaced.point.returned_to is not None:
        # A rollback overwrote this edit, so undoing the rollback must bring the edit back.
        return replaced

    for stored in points.newest_first():
        other = document_or_none(stored.point.text, str(path), path)
        if other is None or other.lock is None or is_stale(other):
            continue
        if (other.lock.inputs, other.lock.packages) == (stale.lock.inputs, stale.lock.packages):
            return stored
    return replaced


def _todays_hosts(document: Document | None, facts: Facts) -> tuple[Host, ...]:
    try:
        return hosts_of(document, facts) if document else ()
    except InputError:
        return ()


def _notes(restored: Document | None, point: Point) -> Iterator[Finding]:
    if restored is None or restored.lock is None:
        message = f"{point.name} was saved from a file with no valid lock, so there is nothing to judge"
        yield gap("rollback-unreadable", "image", message)
    if any(record.verdict == "fails" for record in point.validations) and "validation" in point.lacks:
        yield error("rollback-failed-validation", "image", f"the image of {point.name} failed validation")


def _on_todays_hosts(
    restored: Document | None, replaced: Document | None, facts: Facts
) -> tuple[list[Finding], tuple[PoolAction, ...]]:
    if restored is None or restored.lock is None:
        return [], ()
    stack = restored.lock.stack(restored.spec)
    today = _todays_hosts(replaced, facts)
    findings = list(
        policy_findings(restored.spec, stack._replace(hosts=today or stack.hosts), facts, restored.lock)
    )
    if not today:
        message = "the replaced file tells nothing of today's hosts, so they are taken to be the point's"
        findings.append(warning("rollback-hosts-assumed", "driver", message, "check with `envlock drift`"))
    return findings, tuple(pool_actions(stack, today or stack.hosts, facts))


def _what_moved(replaced: Document | None, restored: Document | None, facts: Facts) -> Diff | None:
    """Compare the replaced lock with the restored one.

    The findings are left to the judgement on today's hosts.
    """
    if not (replaced and replaced.lock and restored and restored.lock):
        return None
    sides = LockedSpec(replaced.spec, replaced.lock), LockedSpec(restored.spec, restored.lock)
    return diff_sides(*sides, facts, bytes_to_fetch, (replaced.name, restored.name))._replace(findings=())


def _on_todays_pools(restored: Document | None, current: Document | None, path: Path) -> Document:
    """Return today's file with the point's software."""
    if current is None:
        raise InputError("--keep-pools takes the pools from the file, which cannot be read", file=str(path))
    if restored is None or restored.lock is None or is_stale(restored):
        raise InputError("the point has no current lock to put on today's pools", "leave out --keep-pools")

    old = restored.spec
    spec = current.spec._replace(
        image=old.image._replace(repository=current.spec.image.repository),
        python=old.python,
        torch=old.torch,
        build=old.build,
        policy=old.policy,
        capabilities=old.capabilities,
    )
    lock = restored.lock._replace(hosts=Project(path, current).hosts)
    return with_spec(current, spec).with_lock(with_seal(lock, spec))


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
    keep_pools: bool = False,
    push: bool = False,
    settings: Settings | None = None,
) -> RolledBack:
    """Restore a point's file, or with no name the one last replaced. `out` receives its rendered files.

    Its image becomes the current one again. With `keep_pools`, today's pools stay. With `push`, the
    golden tag in its registry moves to it.
    """
    path = Path(file)
    points = points_of(file)
    saved = None
    settings = settings or load_settings()
    if not path.parent.is_dir():
        raise InputError("no such folder", file=str(path.parent))

    with exclusive(path.resolve().parent):
        text = raw_text(path)
        current = document_or_none(text, str(path), path)
        stored = _target(points, name, text)
        point = stored.point
        if out is not None and not point.rendered:
            raise InputError(
                f"{point.name} holds no rendered files", "leave out --out, and run `envlock render`"
            )
        restored = document_or_none(point.text, f"point {point.name}", path)
        if keep_pools:
            restored = _on_todays_pools(restored, current, path)
        golden = GoldenMove(point, path, restored, settings) if push else None

        new_text = restored.text if restored else point.text
        written = () if out is None or dry_run else _write_rendered(point, Path(out))
        texts = texts_to_restore(path, point, new_text)
        if changed := bool(texts) and not dry_run:
            saved = restore_texts(path, current, texts, point)

    facts = Catalog.load(path.parent / STATE_DIR)
    findings, pools = _on_todays_hosts(restored, current, facts)
    findings += _notes(restored, point)
    may_be_golden = verdict_of(findings) != "fails"
    findings += missing_secrets(texts)
    restored_files = tuple(name for name in texts if name != path.name)
    project = Project(path, restored) if restored and restored.lock else None
    # A dry run has not put the requirements files back, so it cannot tell what would be left to do.
    if project and not (dry_run and restored_files):
        findings += still_stale(project, point)
    if changed and not written and (path.parent / "Dockerfile").exists():
        message = "the Dockerfile beside the lock is left as it is"
        findings.append(note("rollback-render", "image", message, "run `envlock render`"))
    if restored and current and restored.spec.pools != current.spec.pools:
        message = f"{point.name} has other pools than the file that it replaces"
        fix = f"to keep today's: `envlock rollback`, then `envlock rollback {point.name} --keep-pools`"
        findings.append(note("rollback-pools-differ", "driver", message, fix))

    image = find_image(point, project, settings)
    if project and not dry_run:
        image, more = restore_image(point, project, image, settings, pull=not push)
        findings += more

    golden_tags: tuple[str, ...] = ()
    if golden:
        golden_tags, more = golden.make(is_allowed=may_be_golden, dry_run=dry_run)
        findings += more

    return RolledBack(
        verdict=verdict_of(findings),
        point=summary_of(stored, text if dry_run else new_text),
        changed=changed,
        saved_as=saved.point.name if saved else None,
        image=image,
        pools=pools,
        diff=_what_moved(current, restored, facts),
        written=written,
        findings=in_order(findings),
        restored_files=restored_files,
        golden_tags=golden_tags,
        dry_run=dry_run,
    )
