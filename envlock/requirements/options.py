"""Parse pip's and uv's options, on a command line and in a requirements file."""

import re
import shlex
from collections.abc import Iterator

_SHORT = {
    "r": "--requirement",
    "c": "--constraint",
    "e": "--editable",
    "i": "--index-url",
    "f": "--find-links",
    "t": "--target",
    "U": "--upgrade",
    "I": "--force-reinstall",
}
_SYNONYMS = {
    "--ignore-installed": "--force-reinstall",
    "--reinstall": "--force-reinstall",
    "--no-dependencies": "--no-deps",
    "--requirements": "--requirement",
    "--constraints": "--constraint",
    "--overrides": "--override",
    "--default-index": "--index-url",
    "--pypi-url": "--index-url",
    "--index": "--extra-index-url",
    "--extra-index": "--extra-index-url",
    "--find-link": "--find-links",
}
_TAKES_A_VALUE = re.compile(
    r"--(?:(?:extra-)?index-url|find-links|torch-backend|requirement|constraint|override|editable|target"
    r"|prefix|root|src|platform|abi|implementation|python(?:-\w+)?|(?:no|only)-binary|config-settings?"
    r"|(?:global|install|build)-option|progress-bar|root-user-action|report|all-releases|only-final"
    r"|(?!no-cache-dir)[\w-]+-(?:strategy|package|dir|mode|host|feature|deprecated|constraints?|provider|newer)"
    r"|log|proxy|retries|(?:default-)?timeout|exists-action|(?:client-)?cert|hash|extra|group|prerelease"
    r"|resolution|directory|project|excludes?|resume-retries|color|uploaded-prior-to)|-[CpPw]"
)
# Short flags, then at most one short option with its value: -qU, -Ur, -rbase.txt.
_CLUSTER = re.compile(r"-(?P<flags>[UIqv]*)(?:(?P<option>[rceift])=?(?P<value>.*))?")


def options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each (option, value) in order, with every option under one long name.

    An argument has the option "", and a flag has the value "".
    """
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            yield "", word
            continue

        option, _, value = word.partition("=")
        if cluster := _CLUSTER.fullmatch(word):
            yield from ((_SHORT[flag], "") for flag in cluster["flags"] if flag in _SHORT)
            if not cluster["option"]:
                continue
            option = _SHORT[cluster["option"]]
            value = cluster["value"]

        option = _SYNONYMS.get(option, option)
        if not value and _TAKES_A_VALUE.fullmatch(option):
            value = next(rest, "")
        yield option, value


def split_line(line: str) -> tuple[str, list[str]]:
    """Split a line of a requirements file into its requirement, if it has one, and the words after it."""
    # A marker may follow an editable requirement, and must keep its spaces and quotes.
    if editable := re.match(r"(?:-e|--editable)[\s=]*", line):
        line = line[editable.end() :]
        if not re.match(r"""[\w.+-]+:|[./~$"']|[^;]*@""", line):
            line = f"./{line}"

    start = re.search(r"(?:^|\s)--?[A-Za-z]", line)
    end = start.start() if start else len(line)
    requirement = line[:end].strip()
    if editable and requirement.startswith(("'", '"')):
        requirement = requirement.strip("'\"")

    try:
        return requirement, shlex.split(line[end:])
    except ValueError:
        return requirement, line[end:].split()


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line of a requirements file with its number. Comments go, and continued lines are joined."""
    joined = ""
    first = 0
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        if not joined:
            first = number
        line = re.split(r"(?:^|\s)#", raw, maxsplit=1)[0].strip()
        joined += line.removesuffix("\\")
        if not line.endswith("\\"):
            yield first, joined.strip()
            joined = ""
