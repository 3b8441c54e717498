"""Name the tag that a promoted image gets."""

import re
from pathlib import Path

from envlock.history.points import GOLDEN
from envlock.lockfile.disk import DEFAULT_FILE, document_or_none, raw_text
from envlock.project import Project


def golden_tag(project: Project) -> str:
    """Return `golden`, or `golden-dev` for a dev.lock.toml whose image has the name of another file's."""
    if not _shares_its_name(project):
        return GOLDEN

    path = project.path.resolve()
    label = path.parent.name if path.name == DEFAULT_FILE else path.stem.removesuffix(".lock")
    return f"{GOLDEN}-{re.sub(r'[^a-z0-9]+', '-', label.lower())}"


def _shares_its_name(project: Project) -> bool:
    name = project.spec.name
    parent = project.document.parent
    if parent and parent.spec.name == name:
        return True
    if project.path.name == DEFAULT_FILE:
        return False

    beside = (path for path in project.folder.glob("*.lock.toml") if path.name != project.path.name)
    return any(_name_given_by(path) == name for path in beside)


def _name_given_by(path: Path) -> str | None:
    """Return the name of a file's image. A child that inherits its name has no claim to the plain tag."""
    document = document_or_none(raw_text(path), str(path), path)
    if document is None or (document.parent and document.parent.spec.name == document.spec.name):
        return None
    return document.spec.name
