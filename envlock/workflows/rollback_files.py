"""Bring back the files that a point's lock was solved from, and name those that only the team can."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from envlock.history.local import keep_original
from envlock.history.points import Stored
from envlock.history.saving import save_state
from envlock.history.states import state_on_disk
from envlock.lockfile.disk import raw_text
from envlock.lockfile.document import Document
from envlock.lockfile.masking import mask, masked_lines, unmask
from envlock.locking.extensions import changed_sources
from envlock.model.errors import InputError
from envlock.model.findings import Finding, error
from envlock.model.identity import is_for
from envlock.model.packages import canonical_name
from envlock.model.points import Point
from envlock.model.requirement import requirement_name
from envlock.model.secrets import without_credentials
from envlock.model.wording import listed
from envlock.project import STATE_DIR, Project
from envlock.project.judging import check_fresh, why_stale
from envlock.project.stated import read_all_stated, read_stated
from envlock.system.files import write_atomically


def texts_to_restore(path: Path, point: Point, text: str) -> dict[str, str]:
    """Return the files that differ from the point's, by their paths from the lock file's folder.

    `text` is for the lock file. A file outside its folder may serve other projects, and is left alone.
    """
    folder = path.parent
    texts = {name: "".join(lines) for name, lines in point.requirement_files.items() if _is_in(folder, name)}
    texts[path.name] = text
    return {name: each for name, each in texts.items() if raw_text(folder / name) != each}


def _is_in(folder: Path, name: str) -> bool:
    target = (folder / name).resolve()
    if not target.is_relative_to(folder.resolve()):
        return False
    return ".git" not in target.relative_to(folder.resolve()).parts


def restore_texts(path: Path, current: Document | None, texts: dict[str, str], point: Point) -> Stored | None:
    """Write the files, after saving what they held. The caller holds the folder's lock."""
    folder = path.parent
    overwritten = {name: old for name in texts if (old := raw_text(folder / name)) is not None}

    saved = None
    if overwritten:
        others = [name for name in overwritten if name != path.name]
        state = state_on_disk(path, raw_text(path) or "", current, others)
        saved = save_state(path, state, "rollback", point.number)
        for name, old in overwritten.items():
            if unmask(mask(old), [texts[name]]) != old:
                keep_original(folder / STATE_DIR, saved.point.name, folder / name)

    for name, text in texts.items():
        write_atomically(folder / name, text.encode(errors="surrogateescape"))
    return saved


def missing_secrets(texts: dict[str, str]) -> Iterator[Finding]:
    for name, text in texts.items():
        for line in masked_lines(text):
            message = f"{name}:{line} held a secret. A point stores none, and today's file no longer has it"
            yield error("rollback-secret-missing", "image", message, "type it in again, on that line")


def still_stale(project: Project, point: Point) -> list[Finding]:
    """Return what keeps the restored lock from being built, each with what to change."""
    lock = project.document.lock
    assert lock
    if not is_for(lock, project.spec):
        message = f"the lock of {point.name} is stale: the file had been edited, and not yet solved"
        if project.spec.extends:
            message += f", or {project.spec.extends} has changed since"
        return [error("lock-stale", "image", message, "undo that edit too, or return to a recorded point")]

    try:
        stale = why_stale(project)
    except InputError as problem:
        message = f"the lock of {point.name} is back, but {problem}"
        return [error("lock-stale", "python", message, problem.fix)]

    if stale is None:
        fix = f"restore it as it was{_at_commit(point)}"
        return [finding._replace(fix=fix) for finding in changed_sources(check_fresh(project))]
    if stale.code != "lock-stale":
        return [stale]
    return _other_files(project, point)


def _other_files(project: Project, point: Point) -> list[Finding]:
    """Return a finding for each file that has changed since the point, and that envlock does not rewrite."""
    findings = []
    for name, lines in {**point.requirement_files, **point.project_files}.items():
        today = raw_text(project.folder / name) or ""
        if edits := _edits(mask(today), mask("".join(lines)), _moved_packages(project)):
            message = f"the lock of {point.name} is back, but {name} has changed since, so it is stale"
            findings.append(error("lock-stale", "python", message, f"in {name}, {'; '.join(edits)}"))
    if findings:
        return findings

    # A point holds no copy of a parent file, and one from an earlier release holds no copy of any.
    stated = read_stated(project)
    names = [*stated.requirement_files, *stated.project_files, *filter(None, [project.spec.extends])]
    message = f"the lock of {point.name} is back, but it is stale: it was solved from another {listed(names)}"
    fix = f"restore that as it was{_at_commit(point)}"
    if asked := sorted(_asked_then(project) - _asked_now(project)):
        fix += f"; it asked for {', '.join(asked)}"
    return [error("lock-stale", "python", message, fix)]


def _asked_then(project: Project) -> set[str]:
    assert project.document.lock
    return set(project.document.lock.requested)


def _asked_now(project: Project) -> set[str]:
    return set(map(without_credentials, read_all_stated(project).packages))


def _moved_packages(project: Project) -> set[str]:
    return set(map(requirement_name, _asked_then(project) ^ _asked_now(project)))


def _edits(today: str, then: str, packages: set[str]) -> list[str]:
    """Return the edits that make a file what it was: those about `packages` if there are any, else all."""
    now_lines = [line.strip() for line in today.splitlines()]
    old_lines = [line.strip() for line in then.splitlines()]
    edits = []
    relevant = []
    for kind, start, end, first, last in difflib.SequenceMatcher(a=now_lines, b=old_lines).get_opcodes():
        present = " ".join(now_lines[start:end])
        wanted = " ".join(old_lines[first:last])
        if kind == "equal" or present == wanted:
            continue

        if not present:
            edits.append(f"add `{wanted}` before line {start + 1}")
        elif not wanted:
            edits.append(f"remove `{present}` at line {start + 1}")
        else:
            edits.append(f"change `{present}` at line {start + 1} to `{wanted}`")
        if packages.intersection(map(canonical_name, re.findall(r"[\w.-]+", f"{present} {wanted}"))):
            relevant.append(edits[-1])
    return relevant or edits


def _at_commit(point: Point) -> str:
    commit = point.origin.commit
    return f" (the point was stored at commit {commit[:12]})" if commit else ""
