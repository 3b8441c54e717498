"""Run the parts of a build that need a container, and take out what they made.

Files go in and out through `cp`, never through a mount, so the engine may be on another machine.
"""

import json
import os
import shutil
import tarfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from envlock.containers.engine import CONTAINER_LABEL, Engine, ImageInfo
from envlock.image.assemble.base import BaseImage
from envlock.image.assemble.config import work_config
from envlock.image.assemble.image import Assembled, LayerBlob, image_of
from envlock.image.assemble.loading import Loader
from envlock.image.assemble.tar import Member, TarWriter, from_disk
from envlock.image.assemble.tasks import Once, Stopped
from envlock.image.build.failures import failure_of
from envlock.model.codec import EMPTY
from envlock.model.hardware import Platform
from envlock.system.files import shipped
from envlock.system.process import Write, execute, feed
from envlock.system.settings import Settings

STEP = "run/step"
WORK_IMAGES = "localhost/envlock-work"


class Bench(NamedTuple):
    """The image that a job runs in. One that is `kept` stays in the engine for later builds."""

    base: BaseImage
    layers: Sequence[LayerBlob] = ()
    kept: bool = False

    @property
    def image(self) -> Assembled:
        return image_of(work_config(self.base), [*self.base.layers, *self.layers])

    @property
    def identity(self) -> object:
        return self.base.identity, [layer.diff_id for layer in self.layers]


class Job(NamedTuple):
    """A command that leaves /run/step/result. The scripts of templates/ and `members` are copied in first.

    `variables` reach the command as JSON on its standard input, since the engine would keep them on disk.
    """

    command: Sequence[str]
    members: Iterable[Member] = ()
    variables: Mapping[str, str] = EMPTY
    uses_network: bool = False


class Log(NamedTuple):
    """The file that gets all that jobs print, after `hide` has taken the secrets out of it."""

    file: Path
    stream: TextIO
    hide: Callable[[str], str]


class Workshop:
    """The engine, for the length of one build. `close` removes the containers and passing images."""

    def __init__(
        self, engine: Engine, platform: Platform, network: str | None, log: Log, settings: Settings
    ) -> None:
        self.engine = engine
        self._platform = platform
        self._network = network
        self._log = log
        self._loader = Loader(engine, settings)
        self._once = Once()
        self._loading: dict[tuple[str, ...], threading.Lock] = {}
        self._passing_images: list[str] = []

        self._state = threading.Condition()
        self._is_closed = False
        self._busy = 0
        self._containers: set[str] = set()

    def load(self, image: Assembled, base: BaseImage) -> ImageInfo:
        """Load an image under a passing name. Unless it is given another, it goes when the build ends."""
        return self._load(image, base, _passing_name(), kept=False)

    def run(self, title: str, bench: Bench, job: Job, result: Path) -> None:
        """Run a job, and save its result as a file."""
        image = self.image_for(bench)
        with self._engaged(), self._container(image, job) as name:
            self._copy_in(name, job.members)
            self._start(name, title, job)
            self._copy_out(name, result)

    def check_open(self) -> None:
        if self._is_closed:
            raise Stopped

    def close(self) -> None:
        with self._state:
            self._is_closed = True
            while self._busy:
                # Removing a container ends the thread that waits for it.
                for name in self._containers:
                    self.engine.remove_container(name)
                self._state.wait(1)
        if self._passing_images:
            self.engine.remove(*self._passing_images)

    def image_for(self, bench: Bench) -> str:
        """Have the engine hold a bench, and return its name there."""
        image = bench.image

        def provide() -> str:
            # By name, since another build may remove its own name of the same image.
            name = _passing_name()
            if bench.kept:
                name = f"{WORK_IMAGES}:{image.config_digest.removeprefix('sha256:')[:24]}"
            if not (bench.kept and self.engine.inspect(name)):
                self._load(image, bench.base, name, bench.kept)
            return name

        return self._once(image.config_digest, provide)

    def _load(self, image: Assembled, base: BaseImage, name: str, kept: bool) -> ImageInfo:
        if base.pull:
            base.pull()

        # Images that start alike go one at a time, so that each can leave out what the one before has sent.
        # The others do not wait, or a job would stand behind gigabytes of wheels.
        start = tuple(layer.diff_id for layer in image.layers[: len(base.layers) + 1])
        with self._loading.setdefault(start, threading.Lock()), self._engaged():
            if not kept:
                self._passing_images.append(name)
            self._loader.note_base(base)
            return self._loader.load(image, name)

    @contextmanager
    def _engaged(self) -> Iterator[None]:
        """Keep `close` waiting while the block may still create something in the engine."""
        with self._state:
            self.check_open()
            self._busy += 1
        try:
            yield
        finally:
            with self._state:
                self._busy -= 1
                self._state.notify_all()

    @contextmanager
    def _container(self, image: str, job: Job) -> Iterator[str]:
        name = f"envlock-{os.urandom(6).hex()}"
        options = [f"--name={name}", f"--label={CONTAINER_LABEL}={os.getpid()}", "--pull=never"]
        options += [f"--platform={self._platform}", "--interactive", "--hostname=envlock"]
        # Where NVIDIA's runtime is the default, it would put the host's driver into the container.
        options.append("--env=NVIDIA_VISIBLE_DEVICES=void")
        if not job.uses_network:
            options.append("--network=none")
        elif self._network and self._network != "default":
            options.append(f"--network={self._network}")

        with self._state:
            self._containers.add(name)
        try:
            self.engine.call("create", *options, image, *job.command)
            yield name
        finally:
            self.engine.remove_container(name)
            with self._state:
                self._containers.remove(name)

    def _copy_in(self, container: str, members: Iterable[Member]) -> None:
        def send(write: Write) -> None:
            tar = TarWriter(write)
            for name in ("tools", "assembly"):
                for script in sorted((shipped("templates") / name).glob("*.*")):
                    tar.add(*from_disk(f"{STEP}/{script.name}", script))
            tar.add_all(members)
            tar.close()

        ran = feed([self.engine.command, "cp", "-", f"{container}:/"], send)
        if ran.code:
            raise self.engine.failure("cp", ran)

    def _copy_out(self, container: str, result: Path) -> None:
        with (
            self.engine.stream("cp", f"{container}:/{STEP}/result", "-") as stream,
            tarfile.open(fileobj=stream, mode="r|", bufsize=2**16) as tar,
            result.open("wb") as file,
        ):
            for member in tar:
                if contents := tar.extractfile(member):
                    shutil.copyfileobj(contents, file)

    def _start(self, container: str, title: str, job: Job) -> None:
        printed = []

        def keep(line: str) -> None:
            line = self._log.hide(line)
            printed.append(line)
            self._log.stream.write(f"[{title}] {line}\n")

        argv = [self.engine.command, "start", "--attach", "--interactive", container]
        ran = execute(argv, stdin=json.dumps(dict(job.variables)).encode() + b"\n", on_out=keep, on_err=keep)
        if ran.code:
            raise failure_of(self.engine, printed, self._log.file, title)


def _passing_name() -> str:
    return f"localhost/envlock-unchecked:{os.urandom(6).hex()}"
