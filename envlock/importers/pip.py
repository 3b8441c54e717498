"""Turn pip's and uv's arguments, variables and requirements files into one install."""

import posixpath
import re

from envlock.importers.installs import Index, InstallArgument, InstallCommand
from envlock.importers.reading import Scope, Text
from envlock.requirements.options import logical_lines, options, split_line

_INDEXES = {"--index-url": True, "--torch-backend": True, "--extra-index-url": False, "--find-links": False}
_IN_A_FILE = "it holds only in a requirements file that python.requirements names"
# The options that decide a package's version or file, and have no key in the new file.
_NOT_CARRIED = {
    "--hash": _IN_A_FILE,
    "--pre": _IN_A_FILE,
    "--only-binary": _IN_A_FILE,
    "--no-binary": "list the packages to compile in build.extensions",
    "--no-index": "solve with --wheelhouse DIR to use no index",
    "--no-deps": "envlock installs what each package requires; python.overrides can change that",
    "--prerelease": "ask for a pre-release by its version",
    "--resolution": "envlock takes the newest releases that fit; python.constraints can limit them",
    "--exclude-newer": "set python.exclude_newer",
    "--uploaded-prior-to": "set python.exclude_newer",
}
_VARIABLES = {
    "pip": {
        "PIP_INDEX_URL": "-i",
        "PIP_EXTRA_INDEX_URL": "--index",
        "PIP_FIND_LINKS": "-f",
        "PIP_CONSTRAINT": "-c",
    },
    "uv": {
        "UV_INDEX_URL": "-i",
        "UV_DEFAULT_INDEX": "-i",
        "UV_EXTRA_INDEX_URL": "--index",
        "UV_INDEX": "--index",
        "UV_FIND_LINKS": "-f",
        "UV_CONSTRAINT": "-c",
        "UV_TORCH_BACKEND": "--torch-backend",
    },
}


def from_variables(scope: Scope, tool: str, variables: dict[str, str], origin: str) -> InstallCommand:
    """Return the request as it is before any argument: pip and uv each read only their own variables."""
    request = InstallCommand()
    for name, option in _VARIABLES[tool].items():
        for value in variables.get(name, "").split():
            # The base's own constraints are not in reach, and are no sign that anything was missed.
            if option != "-c" or scope.open(value):
                add_arguments(scope, request, [option, value], origin)
    return request


def add_arguments(
    scope: Scope, request: InstallCommand, words: list[str], origin: str, folder: str = ""
) -> None:
    """Add the arguments of a pip command, or of a line in a requirements file, to a request.

    `folder` is that of the requirements file that the words stand in.
    """
    for option, value in options(words):
        if option in ("", "--editable") and value:
            request.wanted.append(InstallArgument(value, origin))
        elif option in _INDEXES:
            url = re.sub(r"^\w+=", "", value)
            request.indexes.append(Index(url, origin, _INDEXES[option], is_page=option == "--find-links"))
        elif option in ("--requirement", "--constraint", "--override"):
            _include(
                scope, request, option, value if "://" in value else posixpath.join(folder, value), origin
            )
        elif option in ("--target", "--prefix"):
            scope.environments.append(scope.path(value))
        else:
            request.flags.add(f"{option}={value}" if value else option)
            _name_option(scope, option, origin)


def _name_option(scope: Scope, option: str, origin: str) -> None:
    if why := _NOT_CARRIED.get(option):
        scope.reading.leave_out(option, origin, why)


def _include(scope: Scope, request: InstallCommand, option: str, path: str, origin: str) -> None:
    if path.endswith("pyproject.toml"):
        request.wanted.append(InstallArgument(posixpath.dirname(path) or ".", origin))
        return
    file = scope.open(path)
    if file is None:
        request.unread.append(InstallArgument(f"-{option[2]} {path}", origin))
        return

    before = len(request.wanted)
    add_requirements(scope, request, file, posixpath.dirname(path))
    if option != "--requirement":
        limits = request.constraints if option == "--constraint" else request.overrides
        limits += request.wanted[before:]
        del request.wanted[before:]


def add_requirements(scope: Scope, request: InstallCommand, file: Text, folder: str = "") -> None:
    if file.name in request.files:
        return
    request.files.add(file.name)
    for number, line in logical_lines(file.text):
        add_line(scope, request, line, f"{file.name}:{number}", folder)


def add_line(scope: Scope, request: InstallCommand, line: str, origin: str, folder: str = "") -> None:
    line = re.sub(r"\$\{(\w+)\}", lambda found: scope.variables.get(found[1], found[0]), line)
    requirement, words = split_line(line)
    if requirement:
        request.wanted.append(InstallArgument(requirement, origin))
        # pip ignores an index option that follows a requirement on its line.
        for option, _ in options(words):
            _name_option(scope, option, origin.partition(":")[0])
    else:
        add_arguments(scope, request, words, origin, folder)
