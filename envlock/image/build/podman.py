"""Stop a Podman build cleanly. By itself, Podman leaves its step running and its containers behind."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from envlock.containers.engine import Engine
from envlock.system.process import Process, execute, terminate


def stop_podman(process: Process) -> None:
    """End the running step, so that the build fails by itself and removes what it made."""
    for pid in _descendants(process.pid):
        with suppress(OSError, subprocess.TimeoutExpired):
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"buildah-oci-runtime"):
                os.kill(pid, signal.SIGTERM)
                process.wait(20)
    terminate(process)


def _descendants(pid: int) -> list[int]:
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(status.parent.name)] = int(status.read_bytes().rpartition(b")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


@contextmanager
def tidying_up(engine: Engine, log: Sequence[str]) -> Iterator[None]:
    """Remove the working containers that an interrupted Podman build leaves.

    They have no label that ties them to this build, so one new container goes for each image in its log.
    """
    earlier = _working_containers(engine)
    try:
        yield
    except KeyboardInterrupt:
        if new := [item for item in _working_containers(engine).items() if item[0] not in earlier]:
            text = "\n".join(log)
            bases = filter(None, map(engine.inspect, re.findall(r"STEP 1/\d+: FROM (\S+)", text)))
            images = [*re.findall(r"(?m)^--> (\w{11,12})$", text), *(base.id[7:] for base in bases)]
            ours = []
            for image in images:
                ours += [name for name, its in new if its.startswith(image) and name not in ours][:1]
            execute([engine.command, "rm", "--force", *ours], timeout=engine.timeout * 4)
        raise


def _working_containers(engine: Engine) -> dict[str, str]:
    """Return the image of each of Podman's working containers, oldest first."""
    if engine.kind != "podman":
        return {}
    listed = json.loads(engine.call("ps", "--all", "--external", "--format=json"))
    working = sorted((row for row in listed if row["State"] == "storage"), key=lambda row: row["Created"])
    return {row["Id"]: row["ImageID"] for row in working}
