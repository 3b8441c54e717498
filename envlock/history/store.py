"""A folder of immutable JSON files, each named NUMBER-NAME-HASH after its content.

An entry is one file, written in one step, so no crash leaves half of one. There is no index, so two
branches that each add an entry merge cleanly. The hash is of the data, not of the bytes, so it survives
a checkout that converts line endings.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from envlock.model.codec import decode, encode
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, error
from envlock.model.identity import canonical_json, digest_of
from envlock.model.points import FORMAT, NAME
from envlock.system.files import read_bytes, write_atomically

MAX_BYTES = 64 * 2**20
_FILE = re.compile(rf"([0-9]{{4,12}})-({NAME})-([0-9a-f]{{16}})\.json")


class Numbered(Protocol):
    @property
    def number(self) -> int: ...

    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Numbered)


class Entry(NamedTuple):
    """What a file's name says."""

    number: int
    name: str
    id: str

    @property
    def file(self) -> str:
        return f"{self.number:04}-{self.name}-{self.id}.json"


def _entry_for(value: Numbered, data: Any) -> Entry:
    compact = json.dumps(data, sort_keys=True)
    return Entry(value.number, value.name, digest_of(compact).removeprefix("sha256:")[:16])


class Store(Generic[T]):
    """Writers hold the project's folder lock; readers need none."""

    def __init__(self, folder: Path, kind: type[T]) -> None:
        self.folder = folder
        self._kind = kind

    def _files(self) -> list[str]:
        return [path.name for path in self.folder.iterdir()] if self.folder.is_dir() else []

    def entries(self) -> list[Entry]:
        """Return the entries, oldest first."""
        matches = filter(None, map(_FILE.fullmatch, self._files()))
        return sorted(Entry(int(found[1]), found[2], found[3]) for found in matches)

    def next_number(self) -> int:
        return max((entry.number for entry in self.entries()), default=0) + 1

    def add(self, value: T) -> Entry:
        data = encode(value, defaults=False)
        entry = _entry_for(value, data)
        self._sweep()
        write_atomically(self.folder / entry.file, canonical_json(data))
        self._flush()
        return entry

    def read(self, entry: Entry) -> T:
        """Return the value, or `Refusal` if the file is not what its name says."""
        path = self.folder / entry.file
        try:
            data = json.loads(read_bytes(path, MAX_BYTES))
            newer = data["format"] > FORMAT
            value = None if newer else decode(self._kind, data)
        except (InputError, ValueError, LookupError, TypeError, RecursionError):
            raise Refusal(self._damaged(entry)) from None

        if value is None:
            message = f"format {data['format']} is newer than this envlock, which reads format {FORMAT}"
            raise InputError(message, "upgrade envlock", file=str(path))
        if _entry_for(value, data) != entry:
            raise Refusal(self._damaged(entry))
        return value

    def read_all(self, entries: Iterable[Entry]) -> list[tuple[Entry, T]]:
        return [(entry, self.read(entry)) for entry in entries]

    def read_sound(self, damage: list[Finding]) -> Iterator[tuple[Entry, T]]:
        """Yield the entries with their values, newest first.

        What does not match its hash is reported in `damage` instead.
        """
        for entry in reversed(self.entries()):
            try:
                yield entry, self.read(entry)
            except Refusal as problem:
                damage += problem.findings

    def _damaged(self, entry: Entry) -> Finding:
        message = f"{self.folder / entry.file} does not match its hash: it was tampered with or is corrupt"
        return error("history-tampered", "image", message, "restore the file from git, or delete it")

    def _sweep(self) -> None:
        """Remove what a killed writer left."""
        for name in self._files():
            if name.startswith(".") and name.endswith(".tmp"):
                (self.folder / name).unlink(missing_ok=True)

    def _flush(self) -> None:
        """Flush the folder to the disk.

        The entry must be on the disk before the caller overwrites what it saves.
        """
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
