"""A cache of packages that are unpacked as they would be installed, for trials to link to."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.entry import bind, host_options
from envlock.containers.labels import VENV
from envlock.image.inputs.uv import fetch_installer
from envlock.locking.extensions import sources_of
from envlock.model.errors import SurroundingsError
from envlock.model.extensions import Extension
from envlock.model.packages import LockedPackage
from envlock.model.wording import size_in_words, some_of
from envlock.project import LockedProject
from envlock.repair.lab import CannotInstall
from envlock.system.cache import CacheFolder
from envlock.system.parallel import in_parallel
from envlock.system.process import Ran
from envlock.system.progress import Progress
from envlock.system.settings import Settings

_IN = "/run/envlock/in"
_TOOLS = "/run/envlock/tools"
# Each package is given as a folder that holds its file. Installing a wheel runs none of its code.
_UNPACK = f"""
for folder; do
    /run/envlock/uv pip install --quiet --offline --no-config --no-deps --python {VENV} \\
        --no-index --cache-dir /run/envlock/out/uv --link-mode hardlink \\
        --prefix "/run/envlock/out/$folder" {_IN}/"$folder"/* || exit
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
        self._unbuildable: set[str] = set()

        home = CacheFolder.TRIALS.path.resolve()
        of_project = hashlib.sha256(os.fsencode(project.path.resolve())).hexdigest()[:16]
        self.folder = home / f"python{project.lock.python}"
        self.bytecode = home / "bytecode" / of_project
        self.folder.mkdir(parents=True, exist_ok=True)
        self.bytecode.mkdir(parents=True, exist_ok=True)

    def prepare(
        self,
        packages: Mapping[str, LockedPackage],
        solved: LockedProject,
        image: ImageInfo,
        progress: Progress,
    ) -> None:
        """Have each package unpacked in `folder`, and with a place in `bytecode`, under its file's hash."""
        missing = {name: each for name, each in packages.items() if not (self.folder / each.sha256).is_dir()}
        size = sum(each.size or 0 for each in missing.values())
        if size >= _WORTH_A_LINE:
            progress(f"getting {some_of(list(missing))} ({size_in_words(size)})")

        # Sdists go first, since one that cannot be built makes the downloads needless.
        for source in solved.lock.extensions.sources:
            if source.name in missing:
                self._build(source, solved, image)
        if wheels := {name: each for name, each in missing.items() if each.is_wheel}:
            self._unpack(wheels, solved, image)
        for package in packages.values():
            self._make_room_for_bytecode(package.sha256)

    def _unpack(self, wheels: Mapping[str, LockedPackage], solved: LockedProject, image: ImageInfo) -> None:
        files = self._download(wheels, solved)
        mounts = [bind(files[name], f"{_IN}/{each.sha256}/{each.file}") for name, each in wheels.items()]

        ran = self._install([each.sha256 for each in wheels.values()], mounts, solved, image)
        if ran.code and _OF_THE_WHEEL.search(ran.err):
            raise CannotInstall(ran.complaint)
        if ran.code:
            raise SurroundingsError(f"the wheels for a trial could not be unpacked: {ran.complaint}")

    def _build(self, source: Extension, solved: LockedProject, image: ImageInfo) -> None:
        """Build an sdist with its locked tools. Its code runs, so it gets a container to itself."""
        tools = solved.lock.extensions.tools_of(source)
        files = self._download(tools, solved)
        archive = sources_of(solved, self._settings).archive(source)
        options = [bind(files[name], f"{_TOOLS}/{each.file}") for name, each in tools.items()]
        if tools:
            options.append(f"--env=UV_FIND_LINKS={_TOOLS}")
        options.append(bind(archive.resolve(), f"{_IN}/{source.sha256}/{source.file}"))

        if source.sha256 in self._unbuildable or self._install([source.sha256], options, solved, image).code:
            self._unbuildable.add(source.sha256)
            raise CannotInstall(f"{source.file} cannot be built")

    def _download(self, wheels: Mapping[str, LockedPackage], solved: LockedProject) -> dict[str, Path]:
        sources = sources_of(solved, self._settings)
        return in_parallel(lambda name: sources.wheel(name, wheels[name]).resolve(), list(wheels))

    def _install(
        self, hashes: Sequence[str], options: Sequence[str], solved: LockedProject, image: ImageInfo
    ) -> Ran:
        """Run uv on the files that `options` mount. If it succeeds, keep what it has installed."""
        lock = solved.lock
        assert lock.build.uv
        uv = fetch_installer(lock.build.uv, lock.platform, self._settings)

        with tempfile.TemporaryDirectory(dir=self.folder, prefix="unfinished-") as scratch:
            options = [
                *options,
                *host_options(),
                f"--user={self._user}",
                # Some makers add a label to a wheel's name that its metadata lacks.
                "--env=UV_SKIP_WHEEL_FILENAME_CHECK=1",
                bind(uv.resolve(), "/run/envlock/uv"),
                bind(Path(scratch), "/run/envlock/out", writable=True),
            ]
            command = ["sh", "-c", _UNPACK, "sh", *hashes]
            ran = self._engine.run(image.id, command, options=options, timeout=None)
            if ran.code == 0:
                for sha256 in hashes:
                    self._keep(Path(scratch, sha256))
        return ran

    def _keep(self, installed: Path) -> None:
        (installed / ".lock").unlink(missing_ok=True)
        try:
            installed.rename(self.folder / installed.name)
        except OSError:
            # Another repair may have been quicker with the same file.
            if not (self.folder / installed.name).is_dir():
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
