"""pip's and uv's options, on a command line and in requirements files."""

import posixpath
import re
from collections.abc import Iterator

from envlock.importers.installs import Index, InstallArgument, InstallCommand
from envlock.importers.reading import Scope, Text
from envlock.requirements.pip_files import logical_lines

_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-t": "--target",
}
_SAME = {
    "-U": "--upgrade",
    "-I": "--force-reinstall",
    "--ignore-installed": "--force-reinstall",
    "--reinstall": "--force-reinstall",
    "--no-dependencies": "--no-deps",
    "--requirements": "--requirement",
    "--constraints": "--constraint",
    "--overrides": "--override",
    "--default-index": "--index-url",
    "--index": "--extra-index-url",
    "--extra-index": "--extra-index-url",
    "--find-link": "--find-links",
}
_INDEXES = {"--index-url": True, "--torch-backend": True, "--extra-index-url": False, "--find-links": False}
_WITH_VALUE = re.compile(
    r"--(?:requirement|constraint|override|editable|target|prefix|root|src|platform|abi|implementation|python(?:-\w+)?"
    r"|(?:no|only)-binary|config-settings?|(?:global|install|build)-option|progress-bar|root-user-action|report"
    r"|[\w-]+-(?:strategy|package|dir|mode|host|feature|deprecated|constraints?|provider|newer)|log|proxy|retries"
    r"|(?:default-)?timeout|exists-action|(?:client-)?cert|hash|extra|group|prerelease|resolution|directory"
    r"|project|excludes?|resume-retries|color)|-[CpPw]"
)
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


def options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each (option, value) in order. An argument has the option "", and a flag the value ""."""
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            yield "", word
            continue
        option, _, value = word.partition("=")
        if cluster := re.fullmatch(r"-([UIqv]*)(?:([rceift])=?(.*))?", word):
            yield from ((_SAME[f"-{letter}"], "") for letter in cluster[1] if letter in "UI")
            option = _SHORT.get(f"-{cluster[2]}", word)
            value = cluster[3] or ""
        option = _SAME.get(option, option)
        has_value = option in _INDEXES or (_WITH_VALUE.fullmatch(option) and option != "--no-cache-dir")
        yield option, value or (next(rest, "") if has_value else "")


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
    if line.startswith("-"):
        add_arguments(scope, request, [word.strip("'\"") for word in line.split()], origin, folder)
    elif line:
        # pip ignores an index option that follows a requirement on its line.
        request.wanted.append(InstallArgument(re.split(r"\s-", line, maxsplit=1)[0].strip(), origin))
