"""One trial: the command, in a container of the image, with some packages swapped for other releases.

The container has no network, and gets only a copy of the team's folders. No image is built.
"""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.entry import PYTHON, bind
from envlock.containers.labels import VENV
from envlock.containers.mounts import Mount
from envlock.explain.breakage import breakage_in
from envlock.model.codec import EMPTY
from envlock.model.errors import SurroundingsError
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.secrets import HIDDEN
from envlock.probe.plan import STAGE_MARKER
from envlock.project import LockedProject
from envlock.repair import launch
from envlock.repair.lab import Outcome
from envlock.repair.unpacked import UnpackedWheels
from envlock.system.progress import Progress

_WHEELS = "/run/envlock/wheels"
_BYTECODE = "/run/envlock/bytecode"
_ORIGINALS = "/run/envlock/originals"
_READ_OUTPUT = 200_000
_SECONDS_TO_START = 60
# A value such as 1 or `true` is no secret, and hiding it would garble the traceback.
_SHORTEST_SECRET = 8


class OutOfTime(Exception):
    """The time for the whole repair has run out."""


class Workplace(NamedTuple):
    """What the command finds around it. It gets a copy of each writable mount, and `user` is `uid:gid`.

    `options` are more of the engine's own, such as those that give the container a GPU.
    `secrets` are the values in `env` that must appear in no message, even if the command prints them.
    """

    command: Sequence[str]
    mounts: Sequence[Mount]
    env: Mapping[str, str]
    workdir: str
    user: str
    options: Sequence[str]
    secrets: Sequence[str] = ()


class Image(NamedTuple):
    """An image in the engine, and the lock that it was built from.

    `folders` has the packages in each outermost folder of site-packages, once a trial has told them.
    """

    info: ImageInfo
    lock: Lock
    folders: Mapping[str, Sequence[str]] = EMPTY


class Finished(NamedTuple):
    """`seconds` is how long the command itself ran. `check` names the last of validate's that was begun.

    `folders` are the image's.
    """

    outcome: Outcome
    seconds: float
    output: str
    check: str | None
    folders: Mapping[str, Sequence[str]]


def run_trial(
    engine: Engine,
    image: Image,
    solved: LockedProject,
    workplace: Workplace,
    cache: UnpackedWheels,
    deadline: float,
    progress: Progress,
) -> Finished:
    """Run the command on the packages of a solved project. `deadline` is a time of `time.monotonic`."""
    lock = solved.lock
    swapped = _to_swap(image.lock, lock)
    cache.prepare(swapped, solved, image.info, progress)

    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise OutOfTime
    mounts = {f"{_ORIGINALS}/{number}": mount for number, mount in enumerate(workplace.mounts)}
    removed = [name for name in image.lock.packages if name in swapped or name not in lock.packages]
    order = {
        "venv": VENV,
        "remove": removed,
        "install": [[f"{_WHEELS}/{each.sha256}", f"{_BYTECODE}/{each.sha256}"] for each in swapped.values()],
        "mounts": sorted((mount.target, original, mount.writable) for original, mount in mounts.items()),
        "env": {**_new_variables(image.lock, solved), **workplace.env},
        "user": workplace.user,
        "workdir": workplace.workdir,
        "command": workplace.command,
        "seconds": seconds,
    }
    options = [
        *workplace.options,
        "--user=0:0",
        bind(cache.folder, _WHEELS),
        bind(cache.bytecode, _BYTECODE, writable=True),
        *(engine.empty_mount(folder) for folder in _refilled(image, removed, swapped, cache)),
    ]
    for original, mount in mounts.items():
        # Where `run` would make a folder for results, the copy is an empty one.
        if mount.is_volume or mount.source.exists():
            options.append(Mount(mount.source, original, writable=False).option)

    # -I and -S keep the packages' own start-up hooks from running as root.
    # The order may hold secrets, so it is no argument.
    launcher = [PYTHON, "-ISB", "-c", Path(launch.__file__).read_text()]
    ran = engine.run(
        image.info.id,
        launcher,
        options=options,
        stdin=json.dumps(order).encode(),
        timeout=seconds + _SECONDS_TO_START,
    )
    if ran.timed_out:
        raise OutOfTime
    if not ran.out.startswith(launch.MARKER):
        raise SurroundingsError(f"a trial's container did not start the command: {ran.complaint}")

    report = json.loads(ran.out.removeprefix(launch.MARKER))
    if report["code"] is None:
        raise OutOfTime

    printed = ran.err
    for secret in workplace.secrets:
        if len(secret) >= _SHORTEST_SECRET:
            printed = printed.replace(secret, HIDDEN)
    return _read_output(printed, report, is_exact=_is_exact(image.lock, lock))


def _read_output(printed: str, report: Mapping[str, Any], is_exact: bool) -> Finished:
    """Return what a trial showed. Of a series of checks, only the output of the last one counts."""
    *earlier, output = printed.split(STAGE_MARKER)
    check = None
    if earlier:
        check, _, output = output.partition("\n")
    output = output[-_READ_OUTPUT:].strip()

    outcome = Outcome(
        code=report["code"],
        breakage=breakage_in(output),
        last_line=output.rpartition("\n")[2].strip()[-300:],
        modules=report["modules"],
        stage=len(earlier),
        is_exact=is_exact,
    )
    return Finished(outcome, report["seconds"], output, check, report["folders"])


def _to_swap(built: Lock, wanted: Lock) -> dict[str, LockedPackage]:
    """Return the packages that the image lacks at the wanted release, and that a trial can be given."""
    sdists = {source.name for source in wanted.extensions.sources if source.is_plain_sdist}
    present = {package.sha256 for package in built.packages.values()}
    return {
        name: package
        for name, package in wanted.packages.items()
        if (package.is_wheel or name in sdists) and package.sha256 not in present
    }


def _refilled(
    image: Image, removed: Sequence[str], swapped: Mapping[str, LockedPackage], cache: UnpackedWheels
) -> list[str]:
    """Return the image's folders that lose all their files, and get new ones.

    A mount hides such a folder at once. Deleting torch's files one by one takes seconds.
    """
    assert image.lock.python
    site = f"lib/python{image.lock.python.series}/site-packages"
    return [
        f"{VENV}/{site}/{folder}"
        for folder, owners in image.folders.items()
        if set(owners) <= set(removed)
        if any((cache.folder / each.sha256 / site / folder).is_dir() for each in swapped.values())
    ]


def _new_variables(built: Lock, solved: LockedProject) -> dict[str, str]:
    """Return the variables that the new packages need, and that the image and the file do not set."""
    given = {*built.runtime.env, *solved.spec.image.env}
    return {name: value for name, value in solved.lock.runtime.env.items() if name not in given}


def _is_exact(built: Lock, wanted: Lock) -> bool:
    """Say whether swapping wheels turns the image of one lock into all that another's image would hold."""
    if not set(wanted.build.apt_wanted) <= set(built.build.apt_wanted):
        return False
    sources = {source.sha256 for source in built.extensions.sources}
    if not all(source.sha256 in sources or source.is_plain_sdist for source in wanted.extensions.sources):
        return False
    compiles = any(source.imports_torch and source.language != "python" for source in wanted.extensions.all)
    return not (compiles and wanted.torch != built.torch)
