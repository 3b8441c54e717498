"""What the commands of a build step do to the environment. They are read, never run."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from envlock.importers.conda import conda_command, python_clue
from envlock.importers.installs import InstallArgument, InstallCommand, install, uninstall
from envlock.importers.pip import add_arguments, from_variables, options
from envlock.importers.projects import (
    add_built_project,
    add_poetry_lock,
    add_project,
    read_python_version,
    read_uv_lock,
)
from envlock.importers.reading import INFERRED, Clue, Scope, shown, untold
from envlock.importers.shell.commands import ShellCommand, commands

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"
MAX_DEPTH = 8
_PIP = re.compile(r"pip[0-9.]*")
_PYTHON = re.compile(r"python[0-9.]*")
_CONDA = ("conda", "mamba", "micromamba")
_SHELLS = ("bash", "sh", "zsh", "dash", "source", ".", "eval")
_HARMLESS = (
    "echo",
    "printf",
    "alias",
    "ln",
    "rm",
    "cp",
    "mv",
    "which",
    "update-alternatives",
    "chmod",
    "grep",
)
_WRAPPERS = ("sudo", "env", "exec", "time", "timeout", "gosu", "uv", *_CONDA)
_SETS_UP = re.compile(
    r"(?i)(?:mini|ana|micro)?(?:conda|forge|mamba)|rustup|get-pip|activate|bashrc|profile|cmake"
)

Origin = Callable[[int], str]


def note_arch_list(scope: Scope, value: str, origin: str, certain: bool = True) -> None:
    before = scope.reading.clues.get("arch_list")
    text = value.strip("\"' ")
    if "$" in text or not certain:
        scope.reading.clues["arch_list"] = untold(
            origin, f"`{shown(text)}` hangs on a variable or a condition"
        )
    elif not text:
        scope.reading.clues.pop("arch_list", None)
    elif not before or before.value != text:
        remark = f"after `{shown(before.value)}` at {before.origin}" if before and before.value else None
        scope.reading.clues["arch_list"] = Clue(text, origin, remark)


def read_script(scope: Scope, script: str, origin: Origin, depth: int = 0, certain: bool = True) -> None:
    """Read what a shell script installs.

    `origin` names the place of an offset in the script. The caller restores variables and the folder.
    """
    for command in commands(script, scope.variables):
        command = command._replace(certain=command.certain and certain)
        if ARCH_LIST in command.sets:
            note_arch_list(scope, command.sets[ARCH_LIST], origin(command.offset), command.certain)
        _Step(scope, command, origin(command.offset), depth).read()


def text_origin(name: str, text: str, first_line: int = 1) -> Origin:
    return lambda offset: f"{name}:{first_line + text.count(chr(10), 0, offset)}"


class _Step:
    def __init__(self, scope: Scope, command: ShellCommand, origin: str, depth: int) -> None:
        self.scope = scope
        self.command = command
        self.origin = origin
        self.depth = depth
        self.variables = {**scope.variables, **command.sets}

    def read(self) -> None:
        words = self.command.words
        scope = self.scope
        scope.changed += map(scope.path, self.command.writes)
        if not words or words[0] in _HARMLESS:
            return
        if words[0] in ("cd", "pushd") and len(words) > 1:
            scope.folder = scope.path(words[1])
        elif words[0] in ("sed", "perl") and any(re.match(r"-\w*i|--in-place", word) for word in words):
            scope.changed += (scope.path(word) for word in words[1:] if not word.startswith("-"))
        else:
            self._program(words)

    def _program(self, words: list[str]) -> None:
        """Look past wrappers such as sudo, env, timeout and `conda run`, for a program that envlock knows."""
        for at, word in enumerate(words):
            name = posixpath.basename(word)
            rest = words[at + 1 :]
            if word.startswith(f"{ARCH_LIST}="):
                note_arch_list(self.scope, word.partition("=")[2], self.origin, self.command.certain)
            elif _PIP.fullmatch(name) or name == "-mpip":
                return self._pip("pip", rest, name)
            elif name == "uv" and rest[:1] != ["run"]:
                return self._uv(rest)
            elif name in _CONDA and "run" not in rest[:1]:
                return conda_command(self.scope, rest, self.origin, self.command.certain)
            elif name == "make" and at == 0:
                return self._make()
            elif name in ("apt", "apt-get"):
                return self._apt(rest)
            elif name in ("poetry", "pdm", "pipenv", "pixi", "mim") and {"install", "sync"} & set(rest[:1]):
                return self._manager(name, rest)
            elif name in ("venv", "virtualenv") and (at == 0 or words[at - 1] == "-m"):
                return self._new_environment(rest)
            elif _PYTHON.fullmatch(name) and self._python(name, rest):
                return None
            elif (name in _SHELLS and (at == 0 or (name != "." and words[0] in _WRAPPERS))) or (
                at == 0 and name.endswith(".sh")
            ):
                return self._script(
                    rest if name in _SHELLS else words, inline=name in ("source", ".", "eval")
                )

        if "install" in words and (
            words[0].startswith("$") or re.search(r"\b(?:py)?torch\b", " ".join(words))
        ):
            self._cannot_read("its program is not one that envlock reads")
        return None

    def _cannot_read(self, why: str) -> None:
        self.scope.reading.cannot_read(" ".join(self.command.words), self.origin, why)

    def _note_python(self, text: str) -> None:
        clue = python_clue(text, self.origin).get("python")
        if self.command.certain and clue and clue.value != self.scope.reading.value("python"):
            self.scope.reading.clues["python"] = clue

    def _python(self, name: str, rest: list[str]) -> bool:
        if rest[:2] in (["-m", "pip"], ["-m", "venv"]):
            self._note_python(name)
        script = rest[0] if rest else ""
        if script.endswith("setup.py") and {"install", "develop"} & set(rest):
            self._own_code(posixpath.dirname(script) or ".")
        elif re.search(r"install|launch|prepare", script) and script.endswith(".py"):
            self._cannot_read("only running it would tell what it installs")
        return script.endswith(".py") or script == "-c"

    def _own_code(self, folder: str) -> None:
        request = InstallCommand(wanted=[InstallArgument(folder, self.origin)])
        self._add_local_projects(request, by_pip=True)
        self._install(request)

    def _pip(self, tool: str, words: list[str], name: str = "") -> None:
        at = next(
            (
                n
                for n, word in enumerate(words)
                if word in ("install", "sync", "uninstall", "config", "wheel")
            ),
            0,
        )
        verb = "".join(words[at : at + 1])
        rest = words[at + 1 :]
        if verb == "uninstall":
            uninstall(self.scope, [value for option, value in options(rest) if not option], self.origin)
        elif verb == "config" and len(rest) > 2 and rest[-2].endswith(("index-url", "find-links")):
            self.scope.configured["PIP_" + rest[-2].rpartition(".")[2].upper().replace("-", "_")] = rest[-1]
        elif verb in ("install", "sync"):
            self._note_python(name.replace("pip", "python"))
            request = from_variables(
                self.scope, tool, {**self.scope.configured, **self.variables}, self.origin
            )
            arguments = rest
            if verb != "install":
                arguments = [f"-r{word}" if word.endswith(".txt") else word for word in rest]
            add_arguments(self.scope, request, arguments, self.origin)
            if not rest or (
                all(word.startswith("-") for word in arguments) and not request.wanted + request.unread
            ):
                self._cannot_read("its requirements come from another command")
            self._add_local_projects(request, by_pip=tool == "pip")
            self._install(request)

    def _install(self, request: InstallCommand) -> None:
        if not self.command.certain:
            request.wanted[:] = [each._replace(certain=False) for each in request.wanted]
        install(self.scope, request)

    def _add_local_projects(self, request: InstallCommand, by_pip: bool) -> None:
        for wanted in [
            each for each in request.wanted if re.match(r"\.|/(?!.*\.(?:whl|gz|zip)$)", each.text)
        ]:
            folder, _, extras = wanted.text.rstrip("]").partition("[")
            if "--no-deps" in request.flags or folder.endswith(".whl"):
                continue
            file = self.scope.open(posixpath.join(folder, "pyproject.toml"))
            if file and re.search(r"(?m)^\[(?:project|tool\.poetry)\]", file.text):
                add_project(self.scope, request, file, extras.split(","), by_pip=by_pip)
            elif on_disk := self.scope.on_disk(folder):
                add_built_project(request, Path(on_disk, "setup.py"), extras.split(","))
            elif self.scope.fresh:
                self._cannot_read("only running its setup.py would tell its requirements")

    def _uv(self, words: list[str]) -> None:
        pairs = list(options(words))
        verbs = [value for option, value in pairs if not option]
        for option, value in pairs:
            if option in ("--python", "-p"):
                self._note_python(value)

        if verbs[:1] == ["pip"]:
            self._pip("uv", words)
        elif verbs[:1] == ["venv"]:
            self._new_environment([*verbs[1:], *(option for option, _ in pairs if option)])
        elif verbs[:2] in (["python", "install"], ["python", "pin"]):
            self._note_python(verbs[-1])
        elif verbs[:1] == ["sync"]:
            self.scope.environments.append(
                self.scope.path(self.variables.get("UV_PROJECT_ENVIRONMENT", ".venv"))
            )
            self._project([value for option, value in pairs if option == "--extra"], "uv.lock")
        elif verbs[:1] == ["add"]:
            self._pip("uv", ["install", *words[words.index("add") + 1 :]])

    def _project(self, extras: list[str], lock_name: str) -> None:
        scope = self.scope
        lock = scope.open(lock_name)
        read_python_version(scope, "")
        if not self.command.certain or "--all-extras" in self.command.words or "$" in "".join(extras):
            self._cannot_read("which extras it installs, if any, is not known")
        elif lock and lock_name == "uv.lock":
            read_uv_lock(scope, lock, extras)
        elif project := scope.open("pyproject.toml"):
            request = InstallCommand()
            add_project(scope, request, project, extras)
            if lock:
                add_poetry_lock(scope, request, lock, extras)
            install(scope, request)
        else:
            self._cannot_read("its project is not in reach")

    def _manager(self, name: str, rest: list[str]) -> None:
        if name == "poetry":
            self.scope.environments.append(self.scope.path(".venv"))
            named = re.findall(r"(?:--extras|-E)[ =]([\w .-]+?)(?= -|$)", " ".join(rest))
            self._project(" ".join(named).split(), "poetry.lock")
        elif name == "mim":
            self.scope.reading.leave_out(
                " ".join(rest[1:]), self.origin, "mim installs it from an index of its own"
            )
        else:
            self._cannot_read("its lock file is not one that envlock reads")

    def _new_environment(self, words: list[str]) -> None:
        folders = [word for word in words if not word.startswith("-")]
        self.scope.environments.append(self.scope.path(folders[-1] if folders else ".venv"))
        self.scope.fresh = self.scope.fresh or "--system-site-packages" not in words

    def _make(self) -> None:
        if (file := self.scope.open("Makefile")) and re.search(r"(?:pip3?|conda) install", file.text):
            self._cannot_read("its Makefile installs packages")

    def _apt(self, words: list[str]) -> None:
        if "install" not in words:
            return
        for name in words[words.index("install") + 1 :]:
            if re.fullmatch(r"python3(?:\.[0-9]+|-pip|-venv)?", name):
                self._apt_python(name)
            elif not name.startswith("-") and "::" not in name:
                self.scope.reading.apt.setdefault(name, Clue(name, self.origin))

    def _apt_python(self, name: str) -> None:
        """Note the Python that an apt command asks for.

        A Python that apt is asked for by version is the one meant, rather than the distro's own.
        """
        clues = self.scope.reading.clues
        own = str(self.scope.distro_python)
        if "python" not in clues or (
            "." in name and clues["python"].value == own and clues["python"].weight == INFERRED
        ):
            clues.update(python_clue(name if "." in name else own, self.origin, "from apt", INFERRED))

    def _script(self, words: list[str], inline: bool) -> None:
        """Read `bash -c TEXT`, or a script of the build context."""
        scope = self.scope
        arguments = [word for word in words if not word.startswith("-") and word != "pipefail"]
        if not arguments:
            return
        if any(re.fullmatch(r"-\w*c", word) for word in words) or self.command.words[0] == "eval":
            text = arguments[0]

            def origin(offset: int, /) -> str:
                return self.origin

        elif file := scope.open(arguments[0]):
            text = file.text
            origin = text_origin(file.name, file.text)
        else:
            if not _SETS_UP.search(arguments[0]):
                self._cannot_read("the script is not in reach")
                if inline:
                    why = f"`{shown(arguments[0])}` is not in reach, and may set one"
                    scope.reading.clues.setdefault("arch_list", untold(self.origin, why))
            return
        if self.depth >= MAX_DEPTH:
            self._cannot_read("its scripts nest too deep")
            return

        kept = scope.variables, scope.folder
        if not inline:
            scope.variables = {**self.variables, **{str(n): word for n, word in enumerate(arguments)}}
        read_script(scope, text, origin, self.depth + 1, self.command.certain)
        if not inline:
            scope.variables, scope.folder = kept
