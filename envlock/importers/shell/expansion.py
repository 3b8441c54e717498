"""Work out the value of a shell word without running anything.

A value that cannot be worked out keeps its `$`, which is how the callers know.
"""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from envlock.importers.shell.words import closing_quote, end_of, tokens

Variables = Mapping[str, str]

# Variables that refer to each other can double a value at each step.
_LONGEST_VALUE = 2**16
# Trimming by a pattern tries every cut of the value.
_LONGEST_EDITED = 1000
_NAME = re.compile(r"[A-Za-z_]\w*|[0-9@*]")
_PARAMETER = re.compile(
    r"(?P<name>\w+)(?:(?P<operator>:?[-+?=]|##?|%%?|//?|:|,,|\^\^)(?P<argument>.*))?", re.DOTALL
)
_ESCAPED_IN_QUOTES = '$"\\`\n'
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


class _Piece(NamedTuple):
    """A part of a word's value. Only what an unquoted substitution gives `splits` on spaces."""

    text: str
    splits: bool = False


def value_of(word: str, variables: Variables) -> str:
    """Return the word as one value, as in an assignment."""
    return "".join(piece.text for piece in _pieces(word, variables))[:_LONGEST_VALUE]


def fields_of(word: str, variables: Variables) -> list[str]:
    """Return the word as arguments: what an unquoted variable holds is split on spaces."""
    # No argument can hold a null character, so one marks each place to split.
    marked = ""
    for piece in _pieces(word, variables):
        marked += re.sub(r"\s+", "\0", piece.text) if piece.splits else piece.text
    fields = [field for field in marked[:_LONGEST_VALUE].split("\0") if field]

    # An empty value is an argument only if it stands in quotes.
    if not fields and re.search("['\"]", word):
        return [""]
    return fields


def _pieces(word: str, variables: Variables) -> Iterator[_Piece]:
    in_quotes = False
    at = 0
    while at < len(word):
        char = word[at]
        following = word[at + 1 : at + 2]
        end = at + 1

        if char == '"':
            in_quotes = not in_quotes
        elif char == "\\" and (not in_quotes or following in _ESCAPED_IN_QUOTES):
            end += 1
            yield _Piece(following.strip("\n"))
        elif char == "'" and not in_quotes:
            end = closing_quote(word, at) + 1
            yield _Piece(word[at + 1 : end - 1])
        elif char in "$`":
            value, end = _substitution(word, at, variables)
            if value is None:
                # Backticks have no $ of their own to show that the value is unknown.
                yield _Piece(word[at:end].replace("`", "$`", 1))
            else:
                yield _Piece(value, splits=not in_quotes)
        else:
            yield _Piece(char)
        at = end


def _substitution(word: str, at: int, variables: Variables) -> tuple[str | None, int]:
    """Return the value of the substitution that starts at `at`, or None if unknown, and where it ends."""
    if word[at] == "`":
        end = closing_quote(word, at)
        return _output(word[at + 1 : end], variables), end + 1
    if word.startswith("$(", at):
        end = end_of(word, at + 2, ")")
        return _output(word[at + 2 : end], variables), end + 1
    if word.startswith("${", at):
        end = end_of(word, at + 2, "}")
        return _parameter(word[at + 2 : end], variables), end + 1
    if name := _NAME.match(word, at + 1):
        return variables.get(name[0]), name.end()
    return None, at + 1


def _parameter(text: str, variables: Variables) -> str | None:
    """Return the value of `${text}`."""
    parts = _PARAMETER.fullmatch(text)
    if not parts:
        return None
    value = variables.get(parts["name"])
    operator = parts["operator"] or ""
    argument = parts["argument"] or ""

    # After a colon, an empty value counts as unset.
    is_set = bool(value) if operator.startswith(":") else value is not None
    gives_default = operator.endswith(("-", "="))
    gives_alternative = operator.endswith("+")

    if gives_default:
        return value if is_set else value_of(argument, variables)
    if gives_alternative and not is_set:
        return ""
    if value is None or "$" in value:
        return None
    if gives_alternative:
        return value_of(argument, variables)
    if not operator or operator.endswith("?"):
        return value
    return _edited(value, operator, value_of(argument, variables))


def _edited(value: str, operator: str, argument: str) -> str | None:
    """Return a value after an edit such as `${V%.*}` or `${V//./}`."""
    if "$" in argument or len(value) >= _LONGEST_EDITED:
        return None
    if operator == ",,":
        return value.lower()
    if operator == "^^":
        return value.upper()
    if operator == ":":
        return _sliced(value, argument)
    if operator in ("/", "//"):
        return _replaced(value, argument, everywhere=operator == "//")
    return _trimmed(value, operator, argument)


def _sliced(value: str, argument: str) -> str | None:
    span = re.fullmatch(r"(?P<start>[0-9]{1,4})(?::(?P<length>-?[0-9]{1,4}))?", argument)
    if not span:
        return None
    rest = value[int(span["start"]) :]
    if span["length"]:
        return rest[: int(span["length"])]
    return rest


def _replaced(value: str, argument: str, everywhere: bool) -> str | None:
    old, _, new = argument.partition("/")
    is_pattern = re.search(r"[*?[#%]", old)
    if not old or is_pattern:
        return None
    if everywhere:
        return value.replace(old, new)
    return value.replace(old, new, 1)


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """Take a match off the start (#) or the end (%): the shortest, or with a doubled sign the longest."""
    cuts = range(len(value) + 1)
    if operator.startswith("#"):
        rests = [value[cut:] for cut in cuts if fnmatchcase(value[:cut], pattern)]
    else:
        rests = [value[:cut] for cut in cuts if fnmatchcase(value[cut:], pattern)]

    if len(operator) == 1:
        return max(rests, key=len, default=value)
    return min(rests, key=len, default=value)


def _output(script: str, variables: Variables) -> str | None:
    """Return what a pipeline would print, for the few that name the CPU or turn 12.6.3 into 126."""
    commands: list[list[str]] = [[]]
    for token in tokens(script):
        if token.text == "|":
            commands.append([])
        elif token.is_word:
            commands[-1] += fields_of(token.text, variables)
        else:
            return None

    first, *filters = commands
    if first == ["uname", "-m"] and not filters:
        return _MACHINES.get(variables.get("TARGETARCH", ""))
    if first[:1] != ["echo"]:
        return None

    text: str | None = " ".join(first[1:])
    for words in filters:
        if text is None or "$" in text:
            return None
        text = _filtered(text, " ".join(words))
    return text


def _filtered(text: str, command: str) -> str | None:
    """Return what a simple tr, sed or cut makes of a text."""
    if found := re.fullmatch(r"tr -d (?P<old>\S)", command):
        return text.replace(found["old"], "")
    if found := re.fullmatch(r"tr (?P<old>.) (?P<new>.)", command):
        return text.replace(found["old"], found["new"])
    if found := re.fullmatch(r"sed (?:-e )?s/\\\./(?P<new>\w?)/(?P<everywhere>g?)", command):
        return text.replace(".", found["new"], -1 if found["everywhere"] else 1)
    if found := re.fullmatch(r"cut -d ?(?P<delimiter>\S) -f ?1(?:[,-](?P<last>2))?", command):
        fields = text.split(found["delimiter"])
        return found["delimiter"].join(fields[: int(found["last"] or 1)])
    if found := re.fullmatch(r"cut -c ?1?-(?P<last>[0-9]{1,3})", command):
        return text[: int(found["last"])]
    return None
