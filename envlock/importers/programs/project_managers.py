"""Read the calls that install a whole project: those of uv, Poetry, PDM, pixi, Pipenv and mim."""

import re
from pathlib import Path

from envlock.importers.installs import InstallCommand, install
from envlock.importers.pixi import read_pixi
from envlock.importers.programs.call import Call
from envlock.importers.projects import (
    add_locked_versions,
    add_project,
    own_project_in,
    read_python_version,
)
from envlock.importers.reading import Text
from envlock.importers.uv_lock import read_uv_lock

MANAGERS = ("poetry", "pdm", "pipenv", "pixi", "mim")
_WITHOUT_THE_PROJECT = {"--no-install-project", "--no-install-workspace", "--no-root", "--no-self"}


def read_manager(call: Call, program: str, words: list[str]) -> None:
    """Read `install` or `sync` of one of the MANAGERS. `words` follow the program's name."""
    scope = call.scope
    if program == "poetry":
        scope.environments.append(scope.path(".venv"))
        sync_project(call, _values_of("--extras|-E", words), "poetry.lock")
    elif program == "pdm":
        scope.environments.append(scope.path(".venv"))
        sync_project(call, _values_of("--group|--with|-G", words), "pdm.lock")
    elif program == "pixi":
        _read_pixi(call, _values_of("--environment|-e", words))
    elif program == "mim":
        scope.reading.leave_out(" ".join(words[1:]), call.origin, "mim installs it from an index of its own")
    else:
        call.cannot_read("its lock file is not one that envlock reads")


def sync_project(call: Call, extras: list[str], lock_name: str) -> None:
    """Read the install of the project in the current folder, at the versions of its lock file."""
    scope = call.scope
    lock = scope.open(lock_name)
    project = scope.open("pyproject.toml")
    read_python_version(scope)

    if not call.command.certain or "--all-extras" in call.command.words or "$" in "".join(extras):
        call.cannot_read("which extras it installs, if any, is not known")
    elif lock and lock_name == "uv.lock":
        read_uv_lock(scope, lock, extras)
    elif project:
        request = InstallCommand()
        add_project(scope, request, project, extras)
        if lock:
            add_locked_versions(scope, request, lock, extras)
        install(scope, request)
    else:
        call.cannot_read("its project is not in reach")

    if project and _WITHOUT_THE_PROJECT.isdisjoint(call.command.words):
        _note_project(call, project, extras)


def _read_pixi(call: Call, environments: list[str]) -> None:
    scope = call.scope
    manifest = scope.open("pixi.toml") or scope.open("pyproject.toml")
    if not (manifest and call.command.certain):
        call.cannot_read("its manifest is not in reach, or it runs only under a condition")
        return

    scope.environments.append(scope.path(".pixi"))
    read_pixi(scope, manifest, environments)
    if manifest.name.endswith("pyproject.toml"):
        _note_project(call, manifest, environments)


def _note_project(call: Call, file: Text, extras: list[str]) -> None:
    reading = call.scope.reading
    if reading.project is None and (project := own_project_in(Path(file.name).parent).project):
        reading.project = project._replace(origin=call.origin)
        reading.extras += extras


def _values_of(option: str, words: list[str]) -> list[str]:
    """Return the names that follow an option, which may be repeated or take several."""
    found = re.findall(rf"(?:{option})[ =]([\w ,.-]+?)(?= -|$)", " ".join(words))
    return " ".join(found).replace(",", " ").split()
