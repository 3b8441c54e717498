"""Find a client that can build, and run the build with it."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from envlock.containers.engine import Engine, ImageInfo
from envlock.image.build.failures import failure_of
from envlock.image.build.folders import scratch_folder
from envlock.image.build.podman import stop_podman, tidying_up
from envlock.image.build.secrets import Secrets
from envlock.image.build.watch import Watch
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.hardware import Platform
from envlock.system.process import execute, terminate
from envlock.system.progress import Progress

_DOCKER_ENV = {"DOCKER_BUILDKIT": "1", "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}


class Builder(NamedTuple):
    """A command that builds a Dockerfile."""

    engine: Engine
    command: tuple[str, ...]


def parse_network(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", text):
        raise InputError(f"{text!r} is not a network", 'use "host", "none" or "default"', key="--network")
    return text


def find_builder(engine: Engine) -> Builder:
    """Return the command that builds on this engine."""
    if engine.kind == "podman":
        return Builder(engine, (engine.command, "build", "--layers", "--force-rm", "--identity-label=false"))
    if engine.version < (20, 10):
        raise SurroundingsError(f"{engine} is too old to build with", "use Docker 20.10 or later, or Podman")

    for client in _docker_clients(engine.command):
        if _has_own_buildkit(client):
            return Builder(engine, (client, "build", "--progress=plain"))
        if execute([client, "buildx", "version"], timeout=engine.timeout).code == 0:
            return Builder(engine, (client, "build", "--progress=plain", "--load"))

    raise SurroundingsError(
        f"{engine.command} cannot build with BuildKit: it lacks the buildx plugin",
        "install docker-buildx, or name another client in ENVLOCK_ENGINE",
    )


def _docker_clients(first: str) -> list[str]:
    """Return the Docker clients to try.

    Any client on PATH reaches the same engine, and one may be able to build where the first is not.
    """
    others = (shutil.which("docker", path=folder) for folder in os.get_exec_path())
    return list(dict.fromkeys([first, *filter(None, others)]))


def _has_own_buildkit(client: str) -> bool:
    return bool(re.match(r"Docker version 20\.", execute([client, "--version"], timeout=30).out))


class Build(NamedTuple):
    """One run of the builder. All that it prints goes to `log_file`."""

    builder: Builder
    context: Path
    platform: Platform
    secrets: Secrets
    options: Sequence[str]
    log_file: Path


@contextmanager
def run_build(build: Build, progress: Progress) -> Iterator[ImageInfo]:
    """Build under a temporary name. Unless the block gives the image another, it is gone afterwards."""
    name = f"envlock-unchecked:{os.urandom(6).hex()}"
    engine = build.builder.engine
    try:
        build.log_file.parent.mkdir(parents=True, exist_ok=True)
        with build.log_file.open("w", buffering=1, encoding="utf-8") as stream:
            _run(build, name, stream, progress)
        yield engine.require(name)
    finally:
        engine.remove(name)


def _run(build: Build, name: str, stream: TextIO, progress: Progress) -> None:
    builder = build.builder
    secrets = build.secrets
    arguments = [f"--platform={build.platform}", f"--tag={name}", *build.options, str(build.context)]
    log: list[str] = []
    watch = Watch(progress)

    def show(line: str) -> None:
        log.append(line := secrets.hide(line))
        stream.write(f"{line}\n")
        watch(line)

    # Whole layers pass through the builder's scratch folder, which an interrupt would leave behind.
    roomy = scratch_folder(builder.command[0])
    with tempfile.TemporaryDirectory(prefix="envlock-", dir=roomy, ignore_cleanup_errors=True) as scratch:
        argv = [*builder.command, *secrets.as_options(Path(scratch)), *arguments]
        env = {**_DOCKER_ENV, **secrets.environment, "TMPDIR": scratch}
        stop = stop_podman if builder.engine.kind == "podman" else terminate
        with tidying_up(builder.engine, log):
            ran = execute(argv, on_out=show, on_err=show, env=env, stop=stop)
        if ran.code:
            raise failure_of(builder.engine, log, build.log_file)
