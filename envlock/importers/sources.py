"""Tell what kind of source `init --from` was given, and read it."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine
from envlock.fleet.environment import site_folders
from envlock.fleet.inventories import GpuNames, hosts_in, read_hosts, read_source
from envlock.importers.cog import read_cog
from envlock.importers.conda import read_environment_file
from envlock.importers.dockerfile.stages import BuildOptions, read_dockerfile
from envlock.importers.folders import UNREADABLE, holds_code, project_files
from envlock.importers.installed import read_image, read_installed, read_python_environment
from envlock.importers.installs import InstallCommand, install
from envlock.importers.pip import add_requirements
from envlock.importers.pixi import read_pixi, read_pixi_lock
from envlock.importers.projects import (
    add_built_project,
    add_locked_versions,
    add_project,
    own_project_in,
    read_python_version,
)
from envlock.importers.reading import Reading, Scope, Text
from envlock.importers.uv_lock import read_uv_lock
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.hardware import Platform
from envlock.model.snapshot import Snapshot

KINDS = (
    "give a Dockerfile, requirements, pyproject.toml, setup.py, uv.lock, pixi.toml, environment.yml, "
    "cog.yaml, an image, a Python environment, nvidia-smi or collect_env output, snapshots, "
    "Kubernetes nodes or a CSV"
)
# Python's `from setuptools import setup` starts as a Dockerfile does.
_DOCKERFILE = re.compile(
    r"(?:[ \t]*+(?:#.*+|ARG\s(?:.*\\\n)*+.*+)?\n)*+[ \t]*+FROM\s++(?![\w.]++[\s\\]++import\b)", re.IGNORECASE
)
_REQUIREMENT = re.compile(r"-|[\w.-]+(?:\[.*\])?\s*(?:$|[=<>~!;@#])|\S*/\S*")


class ImportOptions(NamedTuple):
    facts: Facts
    platform: Platform
    find_engine: Callable[[], Engine | None]
    build: BuildOptions = BuildOptions()
    extras: Sequence[str] = ()

    def scope(self, folder: str = "") -> Scope:
        return Scope(self.facts, self.platform, folder=folder)


def read_any(source: str, options: ImportOptions) -> Iterator[Reading]:
    path = Path(source)
    try:
        exists = source == "-" or path.exists()
    except OSError:
        exists = False

    is_interpreter = exists and bool(re.fullmatch(r"python[0-9.]*", path.name)) and path.is_file()
    if not exists:
        yield _image(source, options)
    elif (is_interpreter or path.is_dir()) and (folders := site_folders(path)):
        scope = options.scope()
        read_python_environment(scope, path, folders)
        yield scope.reading
    elif not path.is_dir():
        yield from _file(path, options)
    else:
        yield from _folder(path, options)


def _folder(folder: Path, options: ImportOptions) -> Iterator[Reading]:
    """Read a project's folder or, if it is none, a folder with a file for each host."""
    files = project_files(folder)
    if not (files.chosen or files.passed_over or holds_code(folder)):
        yield from _hosts(read_hosts([folder], options.facts), str(folder), options)
        return

    readings = [reading for file in files.chosen for reading in _file(file, options)]
    yield from readings

    own = own_project_in(folder, options.extras)
    was_read = {name for reading in readings for name in reading.files}
    for file in files.passed_over:
        if file.name in UNREADABLE:
            own.leave_out(
                str(file), str(folder), "envlock cannot read it; export a requirements file from it"
            )
        elif str(file) not in was_read:
            own.leave_out(str(file), str(folder), "it was not read; to read it too, add it with --from")
    if not files.chosen:
        own.leave_out("its packages", str(folder), "no file there lists them; write them in python.packages")
    yield own


def _image(source: str, options: ImportOptions) -> Reading:
    """Read a source as an image, if its name has a tag or a digest, or the engine has it.

    Any other is a misspelt file.
    """
    missing = InputError("there is no such file, folder or local image", KINDS, file=source)
    try:
        reference = Reference.parse(source)
    except InputError:
        raise missing from None

    looks_like_file = re.search(r"\.(?:txt|toml|lock|ya?ml|json|csv|xml|in|log)$", source)
    engine = None if looks_like_file else options.find_engine()
    if not (reference.tag or reference.digest or (engine and engine.inspect(source))):
        raise missing

    scope = options.scope()
    read_image(scope, source, engine)
    return scope.reading


def _file(path: Path, options: ImportOptions) -> Iterator[Reading]:
    file = Text("standard input" if str(path) == "-" else str(path), read_source(path))
    scope = options.scope(str(path.parent))
    try:
        if reading := _declared(scope, file, path.name.lower(), options):
            yield reading
            return
    except RecursionError:
        raise InputError("it nests too deep to be read", file=file.name) from None
    except InputError as problem:
        problem.file = problem.file or file.name
        raise

    if hosts := hosts_in(file.text, file.name):
        yield from _hosts(list(map(GpuNames(options.facts).complete, hosts)), file.name, options)
        return
    lines = [line for line in map(str.strip, file.text.split("\n")) if line and not line.startswith("#")]
    if not lines or sum(bool(_REQUIREMENT.match(line)) for line in lines) < 0.8 * len(lines):
        raise InputError("it is empty, or of no kind that envlock reads", KINDS, file=file.name)
    yield _requirements(scope, file)


def _declared(scope: Scope, file: Text, name: str, options: ImportOptions) -> Reading | None:
    """Read a file whose name or first line gives its kind away."""
    if re.search(r"(?:docker|container)file", name) or _DOCKERFILE.match(file.text):
        return read_dockerfile(scope, file, options.build)
    if name == "uv.lock" or re.match(r"version = \d+\n(?:revision|requires-python)", file.text):
        read_python_version(scope)
        read_uv_lock(scope, file, options.extras)
    elif name == "pixi.lock":
        if manifest := scope.open("pixi.toml") or scope.open("pyproject.toml"):
            return _declared(scope, manifest, Path(manifest.name).name, options)
        read_pixi_lock(scope, file, options.extras)
    elif name == "pixi.toml" or re.search(r"(?m)^\[tool\.pixi\b", file.text):
        read_pixi(scope, file, options.extras)
        _note_project(scope, file, options)
    elif name == "pyproject.toml" or re.search(r"(?m)^\[(?:project|tool\.poetry)\]", file.text):
        read_python_version(scope)
        request = InstallCommand()
        add_project(scope, request, file, options.extras)
        if lock := scope.open("poetry.lock") or scope.open("pdm.lock"):
            add_locked_versions(scope, request, lock, options.extras)
        install(scope, request)
        _note_project(scope, file, options)
    elif name in ("setup.py", "setup.cfg"):
        request = InstallCommand()
        add_built_project(request, Path(file.name), options.extras)
        install(scope, request)
        _note_project(scope, file, options)
    elif name.startswith("cog.y") or re.search(
        r"(?m)^build:\s*\n(?:[ #].*\n|\n)*? +(?:gpu|python_\w+):", file.text
    ):
        read_cog(scope, file)
    elif name.startswith("environment.y") or re.search(r"(?m)^dependencies:", file.text):
        read_environment_file(scope, file)
    elif re.search(r"(?:requirements?|constraints).*\.(?:txt|in)$", name):
        return _requirements(scope, file)
    else:
        return None
    return scope.reading


def _note_project(scope: Scope, file: Text, options: ImportOptions) -> None:
    if Path(file.name).name in ("pyproject.toml", "setup.py", "setup.cfg"):
        found = own_project_in(Path(file.name).parent, options.extras)
        scope.reading.project = found.project
        scope.reading.extras = found.extras


def _requirements(scope: Scope, file: Text) -> Reading:
    request = InstallCommand()
    add_requirements(scope, request, file)
    install(scope, request)
    return scope.reading


def _hosts(hosts: list[Snapshot], origin: str, options: ImportOptions) -> Iterator[Reading]:
    """Yield all the hosts, then each distinct software stack among them, the commonest first."""
    yield Reading(hosts=[(origin, host) for host in hosts])
    stacks: dict[object, list[Snapshot]] = {}
    for host in hosts:
        stacks.setdefault((host.torch, host.python, host.platform), []).append(host)
    for alike in sorted(stacks.values(), key=len, reverse=True):
        scope = options.scope()
        several = len(stacks) > 1 and alike[0].host
        read_installed(scope, alike[0], f"{origin} ({alike[0].host})" if several else origin)
        yield scope.reading
