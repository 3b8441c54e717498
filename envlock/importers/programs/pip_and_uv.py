"""Read calls of pip, uv, venv and Python itself."""

import posixpath
import re
from pathlib import Path

from envlock.importers.installs import InstallArgument, InstallCommand, uninstall
from envlock.importers.pip import add_arguments, from_variables
from envlock.importers.programs.call import Call
from envlock.importers.programs.project_managers import sync_project
from envlock.importers.projects import add_built_project, add_project
from envlock.requirements.options import options

_PIP_VERBS = ("install", "sync", "uninstall", "config", "wheel", "download")
_LOCAL_PATH = re.compile(r"\.|/(?!.*\.(?:whl|gz|zip)$)")


def read_pip(call: Call, words: list[str], program: str = "pip") -> None:
    """Read `pip` or `uv pip`. `words` follow the program's name."""
    at = next((at for at, word in enumerate(words) if word in _PIP_VERBS), None)
    if at is None:
        return
    verb, *rest = words[at:]

    if verb in ("install", "sync"):
        call.note_python(program.replace("pip", "python"))
        _install(call, "uv" if program == "uv" else "pip", verb, rest)
    elif verb == "uninstall":
        uninstall(call.scope, [value for option, value in options(rest) if not option], call.origin)
    elif verb == "config" and len(rest) > 2 and rest[-2].endswith(("index-url", "find-links")):
        key = rest[-2].rpartition(".")[2]
        call.scope.configured[f"PIP_{key.upper().replace('-', '_')}"] = rest[-1]
    else:
        call.other_work.append(f"pip {verb}")


def read_uv(call: Call, words: list[str]) -> None:
    pairs = list(options(words))
    verbs = [value for option, value in pairs if not option]
    for option, value in pairs:
        if option in ("--python", "-p"):
            call.note_python(value)

    match verbs:
        case ["pip", *_]:
            read_pip(call, words, "uv")
        case ["add", *_]:
            read_pip(call, ["install", *words[words.index("add") + 1 :]], "uv")
        case ["venv", *folders]:
            read_venv(call, [*folders, *(option for option, _ in pairs if option)])
        case ["python", "install" | "pin", *_]:
            call.note_python(verbs[-1])
        case ["sync", *_]:
            environment = call.variables.get("UV_PROJECT_ENVIRONMENT", ".venv")
            call.scope.environments.append(call.scope.path(environment))
            sync_project(call, [value for option, value in pairs if option == "--extra"], "uv.lock")
        case [verb, *_] if verb != "cache":
            call.other_work.append(f"uv {verb}")


def read_venv(call: Call, words: list[str]) -> None:
    """Read a call that makes a new Python environment."""
    scope = call.scope
    folders = [word for word in words if not word.startswith("-")]
    scope.environments.append(scope.path(folders[-1] if folders else ".venv"))
    if "--system-site-packages" not in words:
        scope.fresh = True


def read_python(call: Call, program: str, words: list[str]) -> bool:
    """Read a call of Python. Return False if it runs a module, which may be pip or another known program."""
    if words[:2] in (["-m", "pip"], ["-m", "venv"]):
        call.note_python(program)

    script = words[0] if words else ""
    if script != "-c" and not script.endswith(".py"):
        return False

    if script.endswith("setup.py") and {"install", "develop"} & set(words):
        request = InstallCommand(wanted=[InstallArgument(posixpath.dirname(script) or ".", call.origin)])
        _add_local_projects(call, request, by_pip=True)
        call.install(request)
    elif re.search(r"install|launch|prepare", script):
        call.cannot_read("only running it would tell what it installs")
    else:
        call.other_work.append(program)
    return True


def _install(call: Call, tool: str, verb: str, words: list[str]) -> None:
    if verb == "sync":
        words = [f"-r{word}" if word.endswith(".txt") else word for word in words]
    request = from_variables(call.scope, tool, {**call.scope.configured, **call.variables}, call.origin)
    add_arguments(call.scope, request, words, call.origin)

    has_only_options = all(word.startswith("-") for word in words)
    if not words or (has_only_options and not request.wanted and not request.unread):
        call.cannot_read("its requirements come from another command")

    _add_local_projects(call, request, by_pip=tool == "pip")
    call.install(request)


def _add_local_projects(call: Call, request: InstallCommand, by_pip: bool) -> None:
    """Add to a request what the folders in it require."""
    if "--no-deps" in request.flags:
        return
    scope = call.scope

    for wanted in list(request.wanted):
        folder, _, extras = wanted.text.rstrip("]").partition("[")
        if not _LOCAL_PATH.match(wanted.text) or folder.endswith(".whl"):
            continue
        file = scope.open(posixpath.join(folder, "pyproject.toml"))
        if file and re.search(r"(?m)^\[(?:project|tool\.poetry)\]", file.text):
            add_project(scope, request, file, extras.split(","), by_pip=by_pip)
        elif on_disk := scope.on_disk(folder):
            add_built_project(request, Path(on_disk, "setup.py"), extras.split(","))
        elif scope.fresh:
            call.cannot_read("only running its setup.py would tell its requirements")
