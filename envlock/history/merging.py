"""Settle a merge of two locks, with what git knows of where they started."""

from pathlib import Path

from envlock.history.git import common_ancestor_of
from envlock.lockfile.disk import document_or_none
from envlock.lockfile.document import Document
from envlock.lockfile.merge import merged_document


def settle_merge(text: str, path: Path) -> Document:
    """Return the document for a text with conflict markers in its `[lock]`."""
    earlier = common_ancestor_of(path) or b""
    ancestor = document_or_none(earlier.decode(errors="replace"), str(path), path)
    return merged_document(text, path, ancestor.lock if ancestor else None)
