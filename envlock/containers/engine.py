"""Docker or Podman, through its command line, so that the user's contexts and credentials apply."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from envlock.model.assignments import assignments
from envlock.model.bases import Reference, parse_image
from envlock.model.errors import SurroundingsError
from envlock.model.versions import Dotted
from envlock.system.process import OnLine, Ran, Variables, execute, run_attached, started
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings

CONTAINER_LABEL = "envlock.container"
VISIBLE_GPUS = "--env=NVIDIA_VISIBLE_DEVICES"
_ABSENT = re.compile(r"no such (?:image|object)|image not known|failed to find image", re.IGNORECASE)
_NOT_IN_REGISTRY = re.compile(r"manifest unknown|: not found$")


class ImageNotFound(SurroundingsError):
    """The engine reached the registry, which does not have the image."""


class ImageInfo(NamedTuple):
    """An image in the engine. `config` is an OCI image's `config`: Env, Labels, User and so on."""

    id: str
    platform: str
    size: int
    layers: tuple[str, ...]
    repo_digests: tuple[str, ...]
    config: Mapping[str, Any]
    tags: tuple[str, ...] = ()

    @property
    def labels(self) -> Mapping[str, str]:
        return self.config.get("Labels") or {}

    @property
    def env(self) -> dict[str, str]:
        return assignments(self.config.get("Env") or ())

    def digests_in(self, image: str) -> list[str]:
        """Return the digests that the repository of `image` is known to have for it."""
        name = Reference.parse(image).name
        pairs = (entry.partition("@") for entry in self.repo_digests)
        return [digest for known, _, digest in pairs if f"/{known}".endswith(f"/{name}")]


class Engine:
    """A client whose engine has answered. Every failure is a `SurroundingsError`."""

    def __init__(
        self, command: str, kind: Literal["docker", "podman"], version: Dotted, timeout: float = 30
    ) -> None:
        self.command = command
        self.kind = kind
        self.version = version
        self.timeout = timeout

    def __str__(self) -> str:
        return f"{self.kind} {self.version}"

    @classmethod
    def find(cls, settings: Settings) -> "Engine":
        """Return the engine of the settings, else Docker, else Podman."""
        names = [settings.engine] if settings.engine else ["docker", "podman"]
        failures = []
        for command in filter(None, map(shutil.which, names)):
            ran = execute([command, "version", "--format", "{{json .}}"], timeout=settings.timeout)
            if ran.code == 0 and (found := _identify(ran.out)):
                return cls(command, *found, settings.timeout)
            failures.append(f"{Path(command).name}: {'no answer' if ran.timed_out else ran.complaint}")

        if not failures:
            fix = "install Docker or Podman, or name the client in ENVLOCK_ENGINE"
            raise SurroundingsError(f"no container engine: {' or '.join(names)} is not on PATH", fix)
        fix = "start it, or point DOCKER_HOST or ENVLOCK_ENGINE at one that runs"
        raise SurroundingsError(f"the container engine does not answer ({'; '.join(failures)})", fix)

    def call(self, *args: str, progress: Progress | None = None) -> str:
        """Return the output of a subcommand that must succeed. Without `progress`, it must also be quick."""
        limit = None if progress else max(self.timeout, 10) * 4
        ran = execute([self.command, *args], timeout=limit, on_out=progress, on_err=progress)
        if ran.code:
            raise self.failure(args[0], ran)
        return ran.out

    def failure(self, what: str, ran: Ran) -> SurroundingsError:
        cause = "no answer" if ran.timed_out else ran.complaint
        kind = ImageNotFound if _NOT_IN_REGISTRY.search(cause) else SurroundingsError
        return kind(f"{self.kind} {what} failed: {cause}")

    def inspect(self, image: str) -> ImageInfo | None:
        """Return an image by name or id; None if the engine lacks it."""
        ran = execute([self.command, "image", "inspect", parse_image(image)], timeout=self.timeout)
        if ran.code and _ABSENT.search(ran.err):
            return None
        if ran.code:
            raise self.failure("image inspect", ran)

        data = json.loads(ran.out)[0]
        return ImageInfo(
            id="sha256:" + data["Id"].removeprefix("sha256:"),
            platform=f"{data.get('Os')}/{data.get('Architecture')}",
            size=data.get("Size") or 0,
            layers=tuple((data.get("RootFS") or {}).get("Layers") or ()),
            repo_digests=tuple(data.get("RepoDigests") or ()),
            config=data.get("Config") or {},
            # With containerd's store, a name that was pulled by its digest is listed here too.
            tags=tuple(tag for tag in data.get("RepoTags") or () if "@" not in tag),
        )

    def require(self, image: str, fix: str | None = None) -> ImageInfo:
        if info := self.inspect(image):
            return info
        raise SurroundingsError(f"{self.kind} has no image {image}", fix)

    def run(
        self,
        image: str,
        command: Sequence[str],
        *,
        options: Sequence[str] = (),
        network: str = "none",
        stdin: bytes | None = None,
        timeout: float | None = 300,
        on_out: OnLine | None = None,
        on_err: OnLine | None = None,
    ) -> Ran:
        """Run a command in place of the entrypoint of an image that the engine has. No container is left.

        `options` are `run`'s own, such as `--gpus=all`. `failed_to_start` tells the engine's own failure.
        """
        with self._container() as naming:
            argv = [self.command, "run", "--rm", *naming, *self.complete([f"--network={network}", *options])]
            if stdin is not None:
                argv.append("--interactive")
            argv += [f"--entrypoint={command[0]}", parse_image(image), *command[1:]]
            return execute(argv, stdin=stdin, timeout=timeout, on_out=on_out, on_err=on_err)

    def complete(self, options: Sequence[str]) -> list[str]:
        """Return the options of `run`, with those that make them mean the same on any engine."""
        completed = list(options)

        # Where NVIDIA's runtime is the default, it obeys the image's NVIDIA_VISIBLE_DEVICES=all.
        if not any(option.startswith(("--gpus=", f"{VISIBLE_GPUS}=")) for option in options):
            completed.append(f"{VISIBLE_GPUS}=void")

        # Remapped users may neither join the host's network nor write in its folders.
        shares = any(option.endswith("=host") or option.startswith("--mount=") for option in options)
        if shares and "userns" in self._security_options:
            completed.append("--userns=host")
        return completed

    def empty_mount(self, target: str) -> str:
        """Return the option of `run` that hides a folder of the image under an empty one in memory."""
        # Podman would fill it with the image's files.
        empty = ",notmpcopyup" if self.kind == "podman" else ""
        return f"--tmpfs={target}:mode=755{empty}"

    def run_attached(self, arguments: Sequence[str], env: Variables | None = None) -> int:
        """Run a container on this process's terminal, and return its exit code. No container is left."""
        with self._container() as naming:
            return run_attached([self.command, "run", *naming, *arguments], env)

    @property
    def is_rootless(self) -> bool:
        """Whether root in a container is the calling user outside it."""
        if self.kind == "podman":
            return os.geteuid() != 0
        return "rootless" in self._security_options

    @cached_property
    def _security_options(self) -> list[str]:
        if self.kind == "podman":
            return []
        return re.findall(r"name=(\w+)", self.call("info", "--format={{json .SecurityOptions}}"))

    @contextmanager
    def export(self, image: str, path: str | None = None) -> Iterator[IO[bytes]]:
        """Yield an image's files as a tar stream, for `tarfile.open(mode="r|")`. Nothing in the image is run.

        With `path`, only that file or folder, with names that start at its last part.
        """
        with self._container() as naming:
            create = ("create", *naming, "--network=none", "--entrypoint=none", parse_image(image))
            container = self.call(*create).split()[-1]
            args = ["cp", f"{container}:{path}", "-"] if path else ["export", container]
            with self.stream(*args) as tar:
                yield tar

    @contextmanager
    def stream(self, *args: str) -> Iterator[IO[bytes]]:
        """Yield the output of a subcommand that must succeed."""
        with started([self.command, *args]) as process:
            assert process.stdout and process.stderr
            with process.stdout as out, process.stderr as err:
                try:
                    yield out
                finally:
                    # A reader such as tarfile does not always notice that a stream was cut short.
                    if not out.read(1) and (code := process.wait()):
                        raise self.failure(args[0], Ran(code, b"", err.read()))

    def pull(self, image: str, platform: str | None = None, progress: Progress = silent) -> ImageInfo:
        if self.kind == "podman" and not Reference.parse(image).registry:
            from docker.auth import INDEX_NAME

            # Podman would ask which registry is meant. A lock means Docker's.
            image = f"{INDEX_NAME}/{image}"
        options = self._transport(image)
        if platform:
            options.insert(0, f"--platform={platform}")
        self.call("pull", *options, parse_image(image), progress=progress)
        return self.require(image)

    def tag(self, image: str, name: str) -> None:
        self.call("tag", parse_image(image), parse_image(name))

    def save(self, image: str, target: Path) -> None:
        """Write a docker-archive, which both engines load."""
        # A confined client, such as Snap's, may not be able to open the file itself.
        with self.stream("save", parse_image(image)) as archive, target.open("wb") as file:
            shutil.copyfileobj(archive, file)

    def load(self, archive: Path) -> str:
        """Load an archive of one image, and return the name or id that the engine gave it."""
        return self.call("load", f"--input={archive}", progress=silent).split()[-1]

    def remove(self, *images: str) -> None:
        """Drop names; an image goes with its last one. Absent or busy images are left alone."""
        execute([self.command, "rmi", *map(parse_image, images)], timeout=self.timeout * 4)

    def remove_container(self, name: str) -> None:
        """Kill a container and remove it, if it exists."""
        at_once = ["--time=0"] if self.kind == "podman" else []
        execute([self.command, "rm", "--force", "--volumes", *at_once, name], timeout=self.timeout)

    @cached_property
    def uses_containerd(self) -> bool:
        """Whether it is a Docker with containerd's image store."""
        if self.kind == "podman" or self.version < (24,):
            return False
        return "io.containerd.snapshotter" in self.call("info", "--format={{json .DriverStatus}}")

    def _transport(self, image: str) -> list[str]:
        """Return the options with which the engine reaches an image's registry.

        Docker speaks plain HTTP to a registry on this machine. Podman has to be told to.
        """
        local = re.fullmatch(
            r"(?:localhost|127(?:\.[0-9]+){3}):[0-9]+", Reference.parse(image).registry or ""
        )
        return ["--tls-verify=false"] if local and self.kind == "podman" else []

    @contextmanager
    def _container(self) -> Iterator[list[str]]:
        """Yield the options that name a container, which is removed however the block ends."""
        name = f"envlock-{os.urandom(6).hex()}"
        try:
            yield [f"--name={name}", f"--label={CONTAINER_LABEL}={os.getpid()}", "--pull=never"]
        except KeyboardInterrupt:
            # The engine may still be creating what the killed client asked for.
            self.remove_container(name)
            time.sleep(0.5)
            raise
        finally:
            self.remove_container(name)


def failed_to_start(ran: Ran, program: str) -> bool:
    """Say whether the engine, and not `program`, is why a container ended.

    The engine's code is 125. But Docker gives 126 or 127 whenever the daemon's message speaks of a denied
    permission or a missing file, even if that file is a library of the container toolkit.
    """
    if ran.code in (126, 127):
        return program not in ran.err
    return ran.code == 125


def _identify(output: str) -> tuple[Literal["docker", "podman"], Dotted] | None:
    """Return the client's kind and the engine's version. `docker` may be Podman under that name."""
    try:
        data = json.loads(output)
        client = data["Client"]
        server = data.get("Server")
        version = re.match(r"[0-9]+(?:\.[0-9]+){1,2}", (server or client)["Version"])
    except (ValueError, KeyError, TypeError):
        return None
    if not version:
        return None
    return "podman" if "APIVersion" in client else "docker", Dotted(version[0])
