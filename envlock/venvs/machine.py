"""Which wheels a venv's Python takes, and which of them stand for the locked ones."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import packaging
from packaging.tags import parse_tag

from envlock.model.errors import SurroundingsError
from envlock.model.hardware import MACHINES, Platform
from envlock.model.packages import LockedPackage
from envlock.packages.index.client import Indexes
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.system.process import execute

# This runs in the venv's Python, with envlock's own copy of `packaging`.
_DESCRIBE = """
import json, sys
sys.path.append(sys.argv[1])
from packaging import markers, tags
print(json.dumps([[str(tag) for tag in tags.sys_tags()], markers.default_environment()]))
"""


class Machine(NamedTuple):
    """`tags` are the wheel tags that install here, the best first. `markers` is PEP 508's environment."""

    tags: tuple[str, ...]
    markers: Mapping[str, str]

    def __str__(self) -> str:
        system = self.markers["platform_system"].replace("Darwin", "macOS")
        return f"{system} on {self.markers['platform_machine']}"

    def is_of(self, platform: Platform) -> bool:
        is_linux = self.markers["sys_platform"] == "linux"
        return is_linux and self.markers["platform_machine"] == MACHINES[platform]

    def rank(self, file: str) -> int | None:
        """Return 0 for the wheel that suits this machine best, and None for a file that does not install."""
        if not file.endswith(".whl"):
            return None
        stated = "-".join(file.removesuffix(".whl").split("-")[-3:])
        offered = set(map(str, parse_tag(stated)))
        return next((rank for rank, tag in enumerate(self.tags) if tag in offered), None)


def read_machine(python: Path) -> Machine:
    library = Path(packaging.__file__).parents[1]
    ran = execute([str(python), "-I", "-S", "-B", "-c", _DESCRIBE, str(library)], timeout=60)
    if ran.code:
        raise SurroundingsError(f"{python} cannot say which wheels it takes: {ran.complaint}")
    tags, markers = json.loads(ran.out)
    return Machine(tuple(tags), markers)


def wheel_for(machine: Machine, name: str, locked: LockedPackage, indexes: Indexes) -> LockedPackage | None:
    """Return the locked wheel if it installs here, else this machine's wheel of its version, else None."""
    if machine.rank(locked.file) is not None:
        return locked
    if locked.url:
        # A package of the same name on an index may be someone else's.
        return None

    places = [(locked.index, locked.version)]
    release = locked.version.partition("+")[0]
    if locked.index == PYTORCH:
        # torch 2.8.0+cu126 is PyPI's torch 2.8.0 on a Mac, which has no CUDA builds.
        places.append((PYPI, release))
    elif release != locked.version:
        places.append((locked.index, release))

    for index, version in places:
        files = [file for file in indexes.files(name, index) if file.version == version]
        ranks = {file: rank for file in files if (rank := machine.rank(file.name)) is not None}
        if ranks:
            best = indexes.with_hash(min(ranks, key=lambda file: (ranks[file], -file.build)))
            return LockedPackage(version=version, index=index, file=best.name, sha256=best.sha256 or "")
    return None
