"""The folders and links of an image, and where a copy into it lands.

A layer that writes /bin/tool must know that /bin is a link, or it would replace the link with a folder. One
that writes into /tmp must repeat that folder's mode, or the engine would reset it.
"""

import json
import posixpath
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from envlock.image.assemble.tar import Entry, Member, folder, from_disk, from_tree, parents_of
from envlock.model.errors import InputError

_MOST_LINKS = 40


class Tree:
    """Takes a listing from templates/assembly/list_folders.py, and follows the layers planned on it."""

    def __init__(self, listing: bytes) -> None:
        found = json.loads(listing)
        self._entries: dict[str, Entry] = {}
        self._files: set[str] = set(found["files"])
        for path, mode, uid, gid, link in found["folders_and_links"]:
            kind = tarfile.SYMTYPE if link else tarfile.DIRTYPE
            self._entries[path] = Entry(path, kind, mode, link=link, uid=uid, gid=gid)

    def resolve(self, path: str) -> str:
        """Return a path with its links followed, and no slash at either end. It need not exist."""
        done = ""
        pending = path.split("/")
        links = 0
        while pending:
            candidate = posixpath.normpath(f"/{done}/{pending.pop(0)}").lstrip("/")
            entry = self._entries.get(candidate)
            if entry is None or entry.is_folder:
                done = candidate
                continue

            links += 1
            if links > _MOST_LINKS:
                raise InputError(f"in the image, {path} is a loop of links", "choose another path")
            pending = [*entry.link.split("/"), *pending]
            if entry.link.startswith("/"):
                done = ""
        return done

    def plan_folder(self, path: str) -> list[Member]:
        """Return the members that make a folder and those above it, or restate them as they are."""
        path = self.resolve(path)
        if not path:
            return []
        names = [*parents_of(path), path]
        return self._noted((self._entries.get(name) or folder(name), ()) for name in names)

    def plan_file(self, path: str, member: Member) -> list[Member]:
        """Return the members that put a file at a path."""
        path = self.resolve(path)
        entry, chunks = member
        return [
            *self.plan_folder(posixpath.dirname(path)),
            *self._noted([(entry._replace(path=path), chunks)]),
        ]

    def plan_copy(self, source: Path, names: Sequence[str], to: str) -> list[Member]:
        """Return the members of a Dockerfile's COPY. Of a folder, it takes the files in `names`."""
        target = self.resolve(to)
        if not source.is_dir():
            if to.endswith("/") or not target or target in self._entries:
                target = posixpath.join(target, source.name)
            return self.plan_file(target, from_disk("", source))

        members = self.plan_folder(target)
        inside = sorted({parent for name in names for parent in parents_of(name)})
        members += self._noted((folder(posixpath.join(target, name)), ()) for name in inside)
        return members + self._noted(from_tree(target, source, names))

    def _noted(self, members: Iterable[Member]) -> list[Member]:
        members = list(members)
        for entry, _ in members:
            self._check(entry)
            if entry.type == tarfile.REGTYPE:
                self._entries.pop(entry.path, None)
                self._files.add(entry.path)
            else:
                self._entries[entry.path] = entry
        return members

    def _check(self, entry: Entry) -> None:
        """Refuse an entry that would take away what the image has, as Docker's COPY does."""
        if posixpath.basename(entry.path).startswith(".wh."):
            raise InputError(f"in an image, the name /{entry.path} would delete another file", "rename it")

        old = self._entries.get(entry.path)
        if entry.is_folder and (entry.path in self._files or (old and not old.is_folder)):
            fix = "copy it to where the link leads, or to another path"
            raise InputError(f"a folder cannot be copied over the image's file or link /{entry.path}", fix)
        if not entry.is_folder and old and old.is_folder:
            raise InputError(f"a file cannot be copied over the image's folder /{entry.path}", "rename it")
