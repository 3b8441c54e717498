"""Follow a shell script, and hand each command to the reader of its program."""

import posixpath
import re
from collections.abc import Callable

from envlock.importers.conda import conda_command
from envlock.importers.programs.apt import read_apt
from envlock.importers.programs.call import ARCH_LIST, Call, note_arch_list
from envlock.importers.programs.pip_and_uv import read_pip, read_python, read_uv, read_venv
from envlock.importers.programs.project_managers import MANAGERS, read_manager
from envlock.importers.reading import Scope, shown, untold
from envlock.importers.shell.commands import commands

MAX_DEPTH = 8
_PIP = re.compile(r"pip[0-9.]*|-mpip")
_PYTHON = re.compile(r"python[0-9.]*")
_CONDA = ("conda", "mamba", "micromamba")
_IN_THIS_SHELL = ("source", ".", "eval")
_SHELLS = ("bash", "sh", "zsh", "dash", *_IN_THIS_SHELL)
_WRAPPERS = ("sudo", "env", "exec", "time", "timeout", "gosu", "uv", *_CONDA)
# These change nothing in an image, unless their output goes to a file.
_LEAVE_NOTHING = re.compile(r"echo|printf|alias|which|grep|ls|pwd|(?:un)?set|true|false|exit|test|\[\[?|:")
# These change files, and their arguments may name pip or Python without running them.
_FILE_TOOLS = ("ln", "rm", "cp", "mv", "update-alternatives", "chmod")
_SCRATCH = re.compile(r"-.*|/var/lib/apt/.*|(?:/var)?/tmp/.*|.*/\.?cache(?:/.*)?")
_SETS_UP_TOOLS = re.compile(
    r"(?i)(?:mini|ana|micro)?(?:conda|forge|mamba)|rustup|get-pip|activate|bashrc|profile|cmake"
)

# Names the place of an offset in a script.
Origin = Callable[[int], str]


def read_script(scope: Scope, script: str, origin: Origin, depth: int = 0, certain: bool = True) -> list[str]:
    """Read what a script installs, and return the programs whose work is not carried over.

    The caller restores the scope's variables and folder.
    """
    other_work = []
    for command in commands(script, scope.variables):
        command = command._replace(certain=command.certain and certain)
        call = Call(scope, command, origin(command.offset), depth)
        if ARCH_LIST in command.sets:
            note_arch_list(scope, command.sets[ARCH_LIST], call.origin, command.certain)
        _read_call(call)
        other_work += call.other_work
    return list(dict.fromkeys(other_work))


def text_origin(name: str, text: str, first_line: int = 1) -> Origin:
    """Return the origin of a script that starts on a line of a file."""

    def origin(offset: int) -> str:
        line = first_line + text.count("\n", 0, offset)
        return f"{name}:{line}"

    return origin


def fixed_origin(place: str) -> Origin:
    return lambda _: place


def _read_call(call: Call) -> None:
    scope = call.scope
    scope.changed += map(scope.path, call.command.writes)
    if not call.command.words:
        return

    program, *arguments = call.command.words
    if any(not path.startswith("/dev/") for path in call.command.writes):
        call.other_work.append(posixpath.basename(program))

    if program in ("cd", "pushd") and arguments:
        scope.folder = scope.path(arguments[0])
    elif program in ("sed", "perl") and any(re.match(r"-\w*i|--in-place", word) for word in arguments):
        scope.changed += (scope.path(word) for word in arguments if not word.startswith("-"))
        call.other_work.append(program)
    elif program in _FILE_TOOLS:
        only_tidies = program == "rm" and all(map(_SCRATCH.fullmatch, arguments))
        if not only_tidies:
            call.other_work.append(program)
    elif not _LEAVE_NOTHING.fullmatch(program):
        _read_program(call)


def _read_program(call: Call) -> None:
    """Look past wrappers such as sudo, env, timeout and `conda run` for a program that envlock knows."""
    words = call.command.words
    first = posixpath.basename(words[0])
    for at, word in enumerate(words):
        if word.startswith(f"{ARCH_LIST}="):
            note_arch_list(call.scope, word.partition("=")[2], call.origin, call.command.certain)
        elif _read_known_program(call, at):
            # A known name may also be the argument of another program, as in `git clone URL/pip`.
            if at and not (first in _WRAPPERS or _PYTHON.fullmatch(first)):
                call.other_work.append(first)
            return

    may_be_installer = words[0].startswith("$") or re.search(r"\b(?:py)?torch\b", " ".join(words))
    if "install" in words and may_be_installer:
        call.cannot_read("its program is not one that envlock reads")
    else:
        call.other_work.append(first)


def _read_known_program(call: Call, at: int) -> bool:
    """Read the command from one of its words on, and return whether that word is a known program."""
    words = call.command.words
    program = posixpath.basename(words[at])
    rest = words[at + 1 :]
    verb = rest[0] if rest else ""

    if _PIP.fullmatch(program):
        read_pip(call, rest, program)
    elif program == "uv" and verb != "run":
        read_uv(call, rest)
    elif program in _CONDA and verb != "run":
        conda_command(call.scope, rest, call.origin, call.command.certain)
    elif program == "make" and at == 0:
        _read_make(call)
    elif program in ("apt", "apt-get"):
        read_apt(call, rest)
    elif program in MANAGERS and verb in ("install", "sync"):
        read_manager(call, program, rest)
    elif program in ("venv", "virtualenv") and (at == 0 or words[at - 1] == "-m"):
        read_venv(call, rest)
    elif _PYTHON.fullmatch(program):
        return read_python(call, program, rest)
    elif program in _SHELLS and (at == 0 or (program != "." and words[0] in _WRAPPERS)):
        _read_shell(call, rest, in_this_shell=program in _IN_THIS_SHELL)
    elif program.endswith(".sh") and at == 0:
        _read_shell(call, words, in_this_shell=False)
    else:
        return False
    return True


def _read_make(call: Call) -> None:
    makefile = call.scope.open("Makefile")
    if makefile and re.search(r"(?:pip3?|conda) install", makefile.text):
        call.cannot_read("its Makefile installs packages")
    call.other_work.append("make")


def _read_shell(call: Call, words: list[str], in_this_shell: bool) -> None:
    """Read `bash -c TEXT`, or a script of the build context."""
    scope = call.scope
    arguments = [word for word in words if not word.startswith("-") and word != "pipefail"]
    if not arguments:
        return

    if call.command.words[0] == "eval" or any(re.fullmatch(r"-\w*c", word) for word in words):
        text = arguments[0]
        origin = fixed_origin(call.origin)
    elif file := scope.open(arguments[0]):
        text = file.text
        origin = text_origin(file.name, file.text)
    else:
        _note_missing_script(call, arguments[0], in_this_shell)
        return

    if call.depth >= MAX_DEPTH:
        call.cannot_read("its scripts nest too deep")
        return

    # Another shell has its own variables and folder.
    variables, folder = scope.variables, scope.folder
    if not in_this_shell:
        scope.variables = call.variables | {str(number): word for number, word in enumerate(arguments)}
    call.other_work += read_script(scope, text, origin, call.depth + 1, call.command.certain)
    if not in_this_shell:
        scope.variables, scope.folder = variables, folder


def _note_missing_script(call: Call, name: str, in_this_shell: bool) -> None:
    if _SETS_UP_TOOLS.search(name):
        if not in_this_shell:
            call.other_work.append(posixpath.basename(name))
        return

    call.cannot_read("the script is not in reach")
    if in_this_shell:
        why = f"`{shown(name)}` is not in reach, and may set one"
        call.scope.reading.clues.setdefault("arch_list", untold(call.origin, why))
