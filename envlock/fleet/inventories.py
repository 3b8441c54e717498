"""Hosts from files: snapshots, validation records, Kubernetes nodes, CSV inventories and pasted output."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from envlock.fleet.nodes import node_snapshot
from envlock.fleet.pasted.reader import read_pasted
from envlock.fleet.pasted.values import one_line
from envlock.model.codec import decode
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.findings import gap, warning
from envlock.model.snapshot import FORMAT, Snapshot, SnapshotGpu
from envlock.rules.names.gpus import find_gpu
from envlock.system.files import decode_pasted, read_bytes

MAX_BYTES = 1024 * 2**20
MAX_TEXT_BYTES = 32 * 2**20
FORMS = (
    "give snapshots, nvidia-smi or collect_env output, `kubectl get nodes -o json`, "
    "or a CSV with host, gpu and driver columns"
)
_OWN_TO_A_HOST = ("host", "taken")
_SPACE = re.compile(r"\s*")


def read_source(path: Path, limit: int = MAX_BYTES) -> str:
    """Return a file's text; `-` is standard input."""
    data = sys.stdin.buffer.read(limit + 1) if str(path) == "-" else read_bytes(path, limit)
    if len(data) > limit:
        raise InputError(f"standard input is larger than the limit of {limit // 2**20} MiB")
    return decode_pasted(data)


def files_under(path: Path) -> list[Path]:
    """Return the path itself, or the files in a folder and below it, without the hidden ones."""
    if not path.is_dir():
        return [path]
    visible = (child for child in sorted(path.iterdir()) if not child.name.startswith("."))
    return [
        file
        for child in visible
        if not (child.is_symlink() and child.is_dir())
        for file in files_under(child)
    ]


def read_hosts(paths: Iterable[Path], facts: Facts) -> list[Snapshot]:
    """Return every host in the files and folders, by its newest snapshot.

    A host with no name takes its file's.
    """
    hosts: dict[object, Snapshot] = {}
    names = GpuNames(facts)
    taken: dict[str, Path] = {}
    for path in paths:
        files = files_under(path)
        if not files:
            raise InputError("the folder holds no files", FORMS, file=str(path))
        for file in files:
            found = _in_folder(file) if file != path else hosts_in(read_source(file), str(file))
            if not found and file == path:
                raise InputError("no host is described in it", FORMS, file=str(file))
            for number, host in enumerate(found, 1):
                name = host.host or _name_after(file, taken) + (f"#{number}" if len(found) > 1 else "")
                key = _identity(host) or (file, number)
                if key not in hosts or (host.taken or "") >= (hosts[key].taken or ""):
                    hosts[key] = names.complete(host)._replace(host=name)
        if not hosts:
            raise InputError("no file in the folder describes a host", FORMS, file=str(path))
    return list(hosts.values())


def _name_after(file: Path, taken: dict[str, Path]) -> str:
    name = file.stem if taken.setdefault(file.stem, file) == file else str(file)
    return "stdin" if name == "-" else one_line(name)


def _identity(host: Snapshot) -> object:
    """Return what tells this host's snapshots from another host's.

    Only dated snapshots replace one another: of two undated accounts of a host, either may be true.
    """
    if not host.host or host.host == "localhost":
        return None
    return (
        (host.host, host.route == "probe") if host.taken else (host.host, host.driver, host.gpus, host.image)
    )


def _in_folder(file: Path) -> list[Snapshot]:
    """Read the hosts in one file of a folder.

    In a folder, one bad file is one host that cannot be judged, and does not hide the others.
    """
    try:
        text = read_source(file)
        # A picture or an archive is no host, whatever its bytes happen to spell.
        if text.strip("\0") and "\0" in text:
            return []
        found = hosts_in(text, str(file))
    except InputError as problem:
        return [_silent_host(problem.message)]
    return found or [_silent_host("its file is empty, or holds no host output")]


def _silent_host(why: str) -> Snapshot:
    fix = "run `envlock snapshot` on the host, and see what it says"
    return Snapshot(
        findings=(gap("host-unread", "hardware", f"the host gave no snapshot: {one_line(why)}", fix),)
    )


def hosts_in(text: str, name: str) -> list[Snapshot]:
    """Return the hosts in a text of any form; none if it is of no known form."""
    try:
        if re.match(r'\s*(?:\[\s*)?\{\s*"(?!sys\.platform)', text):
            return [host for data in _documents(text) for host in _from_json(data)]
        if len(text) > MAX_TEXT_BYTES:
            raise InputError(f"larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB for text")
        return read_pasted(text)
    except InputError as problem:
        raise InputError(
            problem.message, problem.fix, file=name, line=problem.line, key=problem.key
        ) from None
    except RecursionError:
        raise InputError("its JSON nests too deep", FORMS, file=name) from None


def _documents(text: str) -> Iterator[Any]:
    """Yield one JSON value, or many after one another, as `cat *.json` gives."""
    decoder = json.JSONDecoder()
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            data, position = decoder.raw_decode(text, space.end())
        except ValueError as problem:
            cause = getattr(problem, "msg", "a number is too long")
            line = getattr(problem, "lineno", None)
            raise InputError(f"not valid JSON: {cause}", "check that it was saved whole", line=line) from None
        yield data


def _from_json(data: Any) -> Iterator[Snapshot]:
    if isinstance(data, list):
        for item in data:
            yield from _from_json(item)
    elif not isinstance(data, dict):
        raise InputError("expected a snapshot or a node, and found a bare value", FORMS)
    elif isinstance(data.get("items"), list):
        yield from _from_json(data["items"])
    elif "metadata" in data:
        yield from filter(None, [node_snapshot(data)])
    elif isinstance(data.get("error"), dict):
        yield _silent_host(str(data["error"].get("message")))
    elif "gpus" in data or "driver" in data:
        yield _snapshot(data)


def _snapshot(data: dict[str, Any]) -> Snapshot:
    version = data.get("format", FORMAT)
    if type(version) is int and version > FORMAT:
        message = f"format {version} is newer than this envlock, which reads format {FORMAT}"
        raise InputError(message, "upgrade envlock")
    if "checks" in data:
        seen = {key: data.get(key) for key in ("host", "pool", "driver", "image")}
        data = {**seen, "gpus": data.get("gpus", []), "taken": data.get("when"), "route": "probe"}

    shared = {key: data[key] for key in Snapshot._fields if key in data and key not in _OWN_TO_A_HOST}
    host = data.get("host") or data.get("hostname")
    taken = data.get("taken")
    return _decoded(json.dumps(shared))._replace(
        host=one_line(str(host)) if host else None, taken=one_line(str(taken)) if taken else None
    )


@lru_cache(maxsize=1024)
def _decoded(text: str) -> Snapshot:
    """Read one of envlock's own snapshots.

    Most hosts of a fleet differ only in name and time, so they share one value.
    """
    data = json.loads(text, parse_float=str, object_hook=_printable)
    return decode(Snapshot, data)


def _printable(table: dict[str, Any]) -> dict[str, Any]:
    return {
        one_line(key): one_line(value) if isinstance(value, str) else value for key, value in table.items()
    }


class GpuNames:
    """Fills in what a GPU's name tells, looking each name up once."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[SnapshotGpu, SnapshotGpu] = {}

    def complete(self, host: Snapshot) -> Snapshot:
        gpus = tuple(map(self._gpu, host.gpus))
        unknown = dict.fromkeys(gpu.name for gpu in gpus if gpu.compute_capability is None)
        fix = "use `nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv`"
        findings = (warning("gpu-name-unknown", "hardware", why_unknown(name), fix) for name in unknown)
        return host._replace(gpus=gpus, findings=tuple(dict.fromkeys((*host.findings, *findings))))

    def _gpu(self, gpu: SnapshotGpu) -> SnapshotGpu:
        if gpu not in self._known:
            capability = gpu.compute_capability or find_gpu(gpu.name, self._facts).capability
            self._known[gpu] = gpu._replace(compute_capability=capability)
        return self._known[gpu]


def why_unknown(name: str) -> str:
    cause = (
        "is cut off, and does not tell one generation"
        if name.endswith("...")
        else "does not tell the generation"
    )
    return f'the name "{name}" {cause}, so its compute capability is unknown'
