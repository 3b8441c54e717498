"""Name the tags that move: that of the promoted image, and that of the last push."""

import re
from pathlib import Path

from envlock.history.points import GOLDEN
from envlock.lockfile.disk import DEFAULT_FILE, document_or_none, raw_text
from envlock.model.spec import Spec
from envlock.project import Project


def golden_tag(project: Project) -> str:
    """Return `golden`, or `golden-dev` for a dev.lock.toml that shares a name or repository with another."""
    return GOLDEN + _ending(project)


def newest_tag(project: Project) -> str:
    """Return `newest`, or `newest-dev`, by the same rule."""
    return "newest" + _ending(project)


def _ending(project: Project) -> str:
    if not _shares_a_name(project):
        return ""

    path = project.path.resolve()
    label = path.parent.name if path.name == DEFAULT_FILE else path.stem.removesuffix(".lock")
    return f"-{re.sub(r'[^a-z0-9]+', '-', label.lower())}"


def _shares_a_name(project: Project) -> bool:
    names = _names_in(project.spec)
    parent = project.document.parent
    if parent and names & _names_in(parent.spec):
        return True
    if project.path.name == DEFAULT_FILE:
        return False

    beside = (path for path in project.folder.glob("*.lock.toml") if path.name != project.path.name)
    return any(names & _names_given_by(path) for path in beside)


def _names_given_by(path: Path) -> set[str]:
    """Return the names of a file's images. A child has no claim to the plain tag of one that it inherits."""
    document = document_or_none(raw_text(path), str(path), path)
    if document is None:
        return set()
    if document.parent:
        return _names_in(document.spec) - _names_in(document.parent.spec)
    return _names_in(document.spec)


def _names_in(spec: Spec) -> set[str]:
    return set(filter(None, [spec.name, spec.image.repository]))
