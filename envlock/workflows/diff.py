"""Comparing points, files and git revisions."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.history import git
from envlock.history.points import Stored
from envlock.history.saving import points_of
from envlock.image.build.records import load_build
from envlock.image.size import bytes_to_fetch
from envlock.lockfile.disk import DEFAULT_FILE, parents_of, raw_text, read_document
from envlock.lockfile.document import MAX_BYTES, Document, parse_document
from envlock.model.errors import InputError, suggest
from envlock.model.findings import Finding, Verdict, error, in_order, verdict_of
from envlock.model.identity import lock_id
from envlock.model.wording import all_of
from envlock.project import STATE_DIR, File, Project
from envlock.upgrade.changes import Change
from envlock.upgrade.consequences import Consequence
from envlock.upgrade.diff import Diff, diff_documents
from envlock.upgrade.elements import Move
from envlock.workflows.own_files import changed_paths, hash_own_files


class OneElement(NamedTuple):
    """A diff, judged: it fails if more than one element moved, or if the new side does not run."""

    verdict: Verdict
    old: str
    new: str
    elements: tuple[str, ...]
    consequences: tuple[Consequence, ...]
    changes: tuple[Move, ...]
    findings: tuple[Finding, ...]


def _of_point(stored: Stored, path: Path) -> Document:
    return parse_document(stored.point.text, f"point {stored.point.name}", parents_of(path))


def _of_revision(path: Path, reference: str) -> Document | None:
    revision, _, name = reference.partition(":")
    if not (commit := git.commit_of(path.parent, revision)):
        return None
    data = git.file_at(path.parent, commit, name or f"./{path.name}")
    if data is None:
        raise InputError(f"the git revision {revision} has no {name or path.name}")
    if len(data) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES // 2**20} MiB", file=reference)
    return parse_document(data.decode(errors="replace"), f"{revision}:{name or path.name}", parents_of(path))


def find_document(file: File, reference: str) -> Document:
    """Read the file that a name stands for: a point, else a file, else a git revision (`REV` or
    `REV:PATH`).
    """
    path = Path(file)
    points = points_of(file)
    if stored := points.lookup(reference):
        return _of_point(stored, path)
    if reference and "\0" not in reference and len(reference) < 250 and (other := Path(reference)).exists():
        return read_document(other / path.name if other.is_dir() else other)
    if document := _of_revision(path, reference):
        return document
    names = [entry.name for entry in points.store.entries()[-20:]]
    message = f"{reference[:100]!r} is not a point, a file or a git revision"
    raise InputError(message, suggest(reference, names) if names else None)


def _previous(path: Path) -> Document:
    if stored := points_of(path).last_replaced(raw_text(path)):
        return _of_point(stored, path)
    if document := _of_revision(path, "HEAD"):
        return document
    if stored := next(points_of(path).newest_first(), None):
        return _of_point(stored, path)
    raise InputError(f"there is no earlier state of {path}", "name a point, a file or a git revision")


def diff(file: File = DEFAULT_FILE, *, old: str | None = None, new: str | None = None) -> Diff:
    """Compare two files, points or git revisions.

    `new` defaults to the file; `old` to what the last `solve` or `rollback` replaced, else git's HEAD.
    """
    path = Path(file)
    after = read_document(path) if new is None else find_document(path, new)
    before = _previous(path) if old is None else find_document(path, old)
    found = diff_documents(before, after, Catalog.load(path.parent / STATE_DIR), bytes_to_fetch)
    return _with_own_files(found, _files_at(path, old, after), _files_at(path, new, after, is_new=True))


def _files_at(
    path: Path, reference: str | None, document: Document, *, is_new: bool = False
) -> Mapping[str, str]:
    """Return the hashes of the team's own files: in a point's image, on this disk, or in the last build."""
    if reference is not None:
        stored = points_of(path).lookup(reference)
        return stored.point.image.files if stored and stored.point.image else {}
    if is_new:
        return hash_own_files(Project(path, document))
    built = document.lock and load_build(path.parent / STATE_DIR, lock_id(document.spec, document.lock))
    return built.files if built else {}


def _with_own_files(found: Diff, before: Mapping[str, str], after: Mapping[str, str]) -> Diff:
    changes = tuple(Change(name, before[name][:8], after[name][:8]) for name in changed_paths(before, after))
    if not changes:
        return found
    return found._replace(
        elements=(*found.elements, "files"), changes=(*found.changes, Move("files", changes))
    )


def one_element(found: Diff) -> OneElement:
    """Judge whether at most one element moved.

    A lock that is missing or stale could hide a move, so it fails too.
    """
    hiding = ("lock-missing", "lock-stale")
    findings = [f._replace(severity="error") if f.code in hiding else f for f in found.findings]
    if len(found.elements) > 1:
        message = f"{len(found.elements)} elements moved together: {all_of(found.elements)}"
        fix = (
            "move one at a time, so that a failure has one suspect; `envlock plan --to FILE` gives the order"
        )
        findings.insert(0, error("several-elements", "image", message, fix))
    return OneElement(verdict_of(findings), *found._replace(findings=in_order(findings)))
