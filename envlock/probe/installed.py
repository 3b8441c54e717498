"""What is installed, and whether its files are still those that were installed."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
import platform
import re
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, NamedTuple

from .plan import ProbePlan
from .workers import Data

HASHED_UP_TO = 2**20
_LISTED = 5
_READERS = 4
_BATCH = 100
# Judged by torch's arch list instead: these choose among their kernels at run time, by design.
_TORCHS_OWN = re.compile(r"torch|(?:pytorch-)?triton|nvidia-.*|cuda-(?:bindings|toolkit|pathfinder)")


class Distribution(NamedTuple):
    name: str
    version: str
    info: Path

    def files(self) -> Iterator[tuple[str, str, str]]:
        """Yield RECORD's rows: a path below the site folder, a hash and a size."""
        try:
            lines = (self.info / "RECORD").read_text(encoding="utf-8", errors="replace").splitlines()
        except OSError:
            return
        yield from ((row[0], row[1], row[2]) for row in csv.reader(lines) if len(row) == 3)


def distributions() -> Iterator[Distribution]:
    """Yield the installed packages, in the order in which imports would find them."""
    for folder in dict.fromkeys(Path(entry).resolve() for entry in sys.path):
        for info in sorted(folder.glob("*.*-info")) if folder.is_dir() else ():
            head = head_of(next((f for f in (info / "METADATA", info / "PKG-INFO") if f.is_file()), info))
            name, version = (re.search(rf"(?mi)^{key}: *(\S+)", head) for key in ("Name", "Version"))
            if name and version:
                yield Distribution(re.sub(r"[-_.]+", "-", name[1]).lower(), version[1], info)


def head_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").partition("\n\n")[0]
    except OSError:
        return ""


def _lock_id(manifest: Path) -> str | None:
    """Return the id that the image's lock.json states, or else its hash."""
    try:
        data = manifest.read_bytes()
    except OSError:
        return None
    stated = re.search(rb'(?m)^ "id": "(sha256:\w+)"', data)
    return stated[1].decode() if stated else "sha256:" + hashlib.sha256(data).hexdigest()


def describe(plan: ProbePlan) -> Data:
    lock_id = _lock_id(Path(plan.manifest))
    packages = [[dist.name, dist.version, str(dist.info.parent)] for dist in distributions()]
    return {"lock_id": lock_id, "python": platform.python_version(), "packages": packages}


def verify(plan: ProbePlan) -> Data:
    """Return the files that differ from RECORD. A file that two packages install may be either's."""
    rows = [
        (dist.name, name, f"{dist.info.parent}/{name}", digest, size)
        for dist in distributions()
        for name, digest, size in dist.files()
        if not name.endswith(".pyc") and not name.startswith(dist.info.name)
    ]

    def intact_among(start: int) -> list[str]:
        return [row[2] for row in rows[start : start + _BATCH] if _matches(*row[2:], plan.deep)]

    # On a host that has just pulled the image, the time goes in waiting for the disk.
    with ThreadPoolExecutor(_READERS) as pool:
        intact = {path for batch in pool.map(intact_among, range(0, len(rows), _BATCH)) for path in batch}
    changed: dict[str, list[str]] = {}
    for package, name, path, _, _ in rows:
        if path not in intact:
            changed.setdefault(package, []).append(name)
    listed = {package: {"count": len(names), "files": names[:_LISTED]} for package, names in changed.items()}
    return {"intact": len(intact), "changed": listed}


def _matches(path: str, digest: str, size: str, deep: bool) -> bool:
    algorithm, _, wanted = digest.partition("=")
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 (pathlib would double this step's time)
            actual = os.fstat(stream.fileno()).st_size
            if size.isdigit() and actual != int(size):
                return False
            if algorithm not in hashlib.algorithms_guaranteed or (actual > HASHED_UP_TO and not deep):
                return True
            hasher = hashlib.new(algorithm)
            while chunk := stream.read(2**20):
                hasher.update(chunk)
    except OSError:
        return False

    return wanted.rstrip("=") in (
        base64.urlsafe_b64encode(hasher.digest()).decode().rstrip("="),
        hasher.hexdigest(),
    )


def holders_of_gpu_code() -> Data:
    """Return the top-level files and folders that hold GPU code, each with its package."""
    holders = {}
    for dist in distributions():
        for name, _, _ in () if _TORCHS_OWN.fullmatch(dist.name) else dist.files():
            if re.search(r"\.so(?:\.[0-9]+)*$", name) and _embeds_gpu_code(dist.info.parent / name):
                holders[str(dist.info.parent / name.partition("/")[0])] = dist.name
    return {"holders": {path: name for path, name in holders.items() if not path.endswith("/..")}}


def _embeds_gpu_code(path: Path) -> bool:
    """Say whether a 64-bit ELF file's table of section names has one for fatbins."""
    try:
        with path.open("rb") as stream:
            magic, sections, entry_size, names_index = struct.unpack("<5s35xQ10xH2xH", stream.read(64))
            stream.seek(sections + entry_size * names_index)
            offset, size = struct.unpack("<24xQQ", stream.read(40))
            stream.seek(offset)
            return magic == b"\x7fELF\x02" and b".nv_fatbin\0" in stream.read(min(size, 2**24))
    except (OSError, ValueError, OverflowError, struct.error):
        return False
