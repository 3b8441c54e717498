"""The little that later steps need to know of a layer of packages.

`ldconfig` reads only the names of NVIDIA's libraries, and the build's check only the packages' requirements.
An outline holds those, and travels in the manifest. So both can run on stand-ins, and a build that takes a
layer from a registry never has to download it.
"""

import base64
import json
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from zlib_ng import zlib_ng

from envlock.binaries.soname import read_soname, stub_library
from envlock.image.assemble.image import LayerBlob, compact_json
from envlock.image.assemble.tar import Entry, Member, folder, from_bytes

# What templates/tools/finish.py looks at, from site-packages.
_LISTED = re.compile(r"nvidia/[^/]+/(?:include|lib[^/]*|bin)(?:/[^/]+)?|tensorrt[^/]*_libs(?:/[^/]+)?")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_WANTED_FIELD = re.compile(r"^(?:Name|Version|Requires-Dist):[^\r\n]*", re.IGNORECASE | re.MULTILINE)


class StandIn(NamedTuple):
    """`text` is a library's SONAME, or the wanted lines of a package's metadata."""

    path: str
    kind: Literal["folder", "file", "library", "metadata"]
    mode: int
    text: str = ""
    machine: int = 0


class Outliner:
    """Watches the members of one layer go by. `writable` names folders in `site`."""

    def __init__(self, site: str, writable: Sequence[str], scratch: Path) -> None:
        self._site = f"{site}/"
        self._writable = [posixpath.normpath(name) for name in writable]
        self._scratch = scratch
        self._found: list[StandIn] = []

    def watch(self, entry: Entry, chunks: Iterable[bytes]) -> Iterable[bytes]:
        """Note an entry if it belongs in the outline, and pass its contents on."""
        if not entry.path.startswith(self._site):
            return chunks
        name = entry.path.removeprefix(self._site)

        if entry.is_folder:
            if _LISTED.fullmatch(name) or {name, posixpath.dirname(name)} & set(self._writable):
                self._found.append(StandIn(entry.path, "folder", entry.mode))
        elif _METADATA.fullmatch(name):
            return self._watch_metadata(entry, chunks)
        elif _LISTED.fullmatch(name):
            if ".so" in posixpath.basename(name):
                return self._watch_library(entry, chunks)
            self._found.append(StandIn(entry.path, "file", entry.mode))
        return chunks

    def packed(self) -> str:
        """Return the outline as text for an annotation."""
        return base64.b64encode(zlib_ng.compress(compact_json(sorted(self._found)), 9)).decode()

    def _watch_metadata(self, entry: Entry, chunks: Iterable[bytes]) -> Iterator[bytes]:
        rest = iter(chunks)
        start = next(rest, b"")
        head = start.decode(errors="replace").replace("\r\n", "\n").partition("\n\n")[0]
        self._found.append(
            StandIn(entry.path, "metadata", entry.mode, "\n".join(_WANTED_FIELD.findall(head)))
        )
        yield start
        yield from rest

    def _watch_library(self, entry: Entry, chunks: Iterable[bytes]) -> Iterator[bytes]:
        # The name may lie before the table that points to it, so the file is read from a copy.
        with tempfile.TemporaryFile(dir=self._scratch) as copy:
            for chunk in chunks:
                copy.write(chunk)
                yield chunk
            library = read_soname(copy)

        if library:
            self._found.append(StandIn(entry.path, "library", entry.mode, library.soname, library.machine))
        else:
            self._found.append(StandIn(entry.path, "file", entry.mode))


def stand_ins_of(layers: Iterable[LayerBlob]) -> list[StandIn]:
    """Return the joined outlines of layers. Where two have a path, the upper one's counts."""
    found = {}
    for layer in layers:
        if layer.outline:
            for fields in json.loads(zlib_ng.decompress(base64.b64decode(layer.outline))):
                found[fields[0]] = StandIn(*fields)
    return sorted(found.values())


def as_members(stand_ins: Iterable[StandIn]) -> Iterator[Member]:
    for each in stand_ins:
        if each.kind == "folder":
            yield folder(each.path), ()
        elif each.kind == "library":
            yield from_bytes(each.path, stub_library(each.text, each.machine), each.mode)
        else:
            yield from_bytes(each.path, each.text.encode(), each.mode)
