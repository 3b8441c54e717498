"""Which installed distribution a file belongs to, from the RECORD files beside it."""

import posixpath
import re
from collections.abc import Iterable

from envlock.binaries.contents import Binary
from envlock.binaries.host_code import printable
from envlock.model.packages import canonical_name

RECORD_LIMIT = 16 * 2**20


def is_record(path: str) -> bool:
    return path.endswith(".dist-info/RECORD")


def is_candidate(path: str, executable: bool = False) -> bool:
    """Say by its name whether a file may be a binary."""
    name = path.rpartition("/")[2]
    if executable or "." not in name:
        return ".dist-info/" not in path
    return re.search(r"\.(?:so(?:\.[\w.-]+)?|a|o|out|bin|cubin|fatbin|ptx)$", name) is not None


def distribution_of(folder: str) -> str:
    """Return torch for torch-2.8.0.dist-info."""
    return printable(canonical_name(folder.partition("-")[0]))


class Owners:
    def __init__(self) -> None:
        self._owners: dict[str, str] = {}

    def add(self, record: str, content: bytes) -> None:
        site, folder = posixpath.split(posixpath.dirname(record))
        name = distribution_of(folder)
        for line in content.decode(errors="replace").splitlines():
            path = line.rsplit(",", 2)[0].strip('"')
            if not path.endswith((".py", ".pyc", ".h")) and is_candidate(path):
                self._owners[posixpath.normpath(posixpath.join(site, path))] = name

    def assign(self, binaries: Iterable[Binary]) -> tuple[Binary, ...]:
        named = (b._replace(package=self._owners.get(posixpath.normpath(b.path))) for b in binaries)
        return tuple(sorted(named, key=lambda binary: binary.path))
