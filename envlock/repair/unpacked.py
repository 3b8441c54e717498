"""A cache of wheels that are unpacked as they would be installed, for trials to link to."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.entry import bind, host_options
from envlock.containers.labels import VENV
from envlock.image.inputs.uv import fetch_installer
from envlock.locking.extensions import sources_of
from envlock.model.errors import SurroundingsError
from envlock.model.packages import LockedPackage
from envlock.model.wording import size_in_words, some_of
from envlock.project import LockedProject
from envlock.repair.lab import CannotInstall
from envlock.system.cache import CacheFolder
from envlock.system.parallel import in_parallel
from envlock.system.progress import Progress
from envlock.system.settings import Settings

# Each wheel is given as a folder that holds it. Installing a wheel runs none of its code.
_UNPACK = f"""
for folder; do
    /run/envlock/uv pip install --quiet --offline --no-config --no-deps --python {VENV} \\
        --cache-dir /run/envlock/out/uv --link-mode hardlink \\
        --prefix "/run/envlock/out/$folder" /run/envlock/in/"$folder"/*.whl || exit
done
"""
_OF_THE_WHEEL = re.compile(r"(?i)invalid|failed to (?:parse|read metadata)|malformed")
_WORTH_A_LINE = 50 * 10**6


class UnpackedWheels:
    """`folder` holds the wheels, which no trial may change. `bytecode` holds what Python compiles of them.

    Trials write bytecode, so each project has its own.
    """

    def __init__(self, project: LockedProject, engine: Engine, user: str, settings: Settings) -> None:
        self._engine = engine
        self._user = user
        self._settings = settings

        home = CacheFolder.TRIALS.path.resolve()
        of_project = hashlib.sha256(os.fsencode(project.path.resolve())).hexdigest()[:16]
        self.folder = home / f"python{project.lock.python}"
        self.bytecode = home / "bytecode" / of_project
        self.folder.mkdir(parents=True, exist_ok=True)
        self.bytecode.mkdir(parents=True, exist_ok=True)

    def prepare(
        self, wheels: Mapping[str, LockedPackage], solved: LockedProject, image: ImageInfo, progress: Progress
    ) -> None:
        """Have each wheel unpacked in `folder`, and with a place in `bytecode`, under its hash."""
        missing = {name: wheel for name, wheel in wheels.items() if not (self.folder / wheel.sha256).is_dir()}
        if missing:
            size = sum(wheel.size or 0 for wheel in missing.values())
            if size >= _WORTH_A_LINE:
                progress(f"getting {some_of(list(missing))} ({size_in_words(size)})")
            self._unpack(missing, solved, image)
        for wheel in wheels.values():
            self._make_room_for_bytecode(wheel.sha256)

    def _unpack(self, wheels: Mapping[str, LockedPackage], solved: LockedProject, image: ImageInfo) -> None:
        lock = solved.lock
        assert lock.build.uv
        uv = fetch_installer(lock.build.uv, lock.platform, self._settings)
        sources = sources_of(solved, self._settings)
        files = in_parallel(lambda name: sources.wheel(name, wheels[name]), list(wheels))

        with tempfile.TemporaryDirectory(dir=self.folder, prefix="unfinished-") as scratch:
            options = [
                *host_options(),
                f"--user={self._user}",
                # Some makers add a label to a wheel's name that its metadata lacks.
                "--env=UV_SKIP_WHEEL_FILENAME_CHECK=1",
                bind(uv.resolve(), "/run/envlock/uv"),
                bind(Path(scratch), "/run/envlock/out", writable=True),
            ]
            for name, wheel in wheels.items():
                options.append(bind(files[name].resolve(), f"/run/envlock/in/{wheel.sha256}/{wheel.file}"))
            hashes = [wheel.sha256 for wheel in wheels.values()]
            ran = self._engine.run(
                image.id, ["sh", "-c", _UNPACK, "sh", *hashes], options=options, timeout=None
            )
            if ran.code and _OF_THE_WHEEL.search(ran.err):
                raise CannotInstall(ran.complaint)
            if ran.code:
                raise SurroundingsError(f"the wheels for a trial could not be unpacked: {ran.complaint}")

            for sha256 in hashes:
                Path(scratch, sha256, ".lock").unlink(missing_ok=True)
                try:
                    Path(scratch, sha256).rename(self.folder / sha256)
                except OSError:
                    # Another repair may have been quicker with the same wheel.
                    if not (self.folder / sha256).is_dir():
                        raise

    def _make_room_for_bytecode(self, sha256: str) -> None:
        """Make a folder for each folder of modules, named as `launch.link_tree` expects."""
        root = self.folder / sha256
        done = self.bytecode / sha256 / "ready"
        if done.exists():
            return
        for folder, _, names in os.walk(root):
            if any(name.endswith(".py") for name in names):
                name = Path(folder).relative_to(root).as_posix().replace("/", ".")
                (self.bytecode / sha256 / name).mkdir(parents=True, exist_ok=True)
        done.parent.mkdir(exist_ok=True)
        done.touch()
