"""Shell words: cutting a script into them, and working out their values without running anything.

A value that cannot be worked out keeps its `$`, which is how the callers know.
"""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

MAX_VALUE = 2**16
_OPERATOR = re.compile(r"&&|\|\||;;|[0-9&]?>>?(?:&[0-9-])?|<<?<?|[;|&()\n]")
_HEREDOC = re.compile(r"""<<-? ?["']?(\w+)""")
_BETWEEN = re.compile(r"(?:[ \t]+|\\\n|#[^\n]*)*+")
_PARAMETER = re.compile(r"(\w+)(?:(:?[-+?=]|##?|%%?|//?|:|,,|\^\^)(.*))?", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_]\w*|[0-9@*]")


class Token(NamedTuple):
    text: str
    is_word: bool
    offset: int


def tokens(script: str) -> Iterator[Token]:
    """Yield words, still with their quotes, and operators."""
    at = 0
    heredoc = None
    while (between := _BETWEEN.match(script, at)) and (at := between.end()) < len(script):
        operator = _OPERATOR.match(script, at)
        end = operator.end() if operator else _end_of(script, at, " \t\n;|&()<>")
        yield Token(script[at:end], not operator, at)
        heredoc = _HEREDOC.match(script, at) or heredoc
        if heredoc and script[at] == "\n":
            # A heredoc's lines are data for its command, and not commands.
            last = re.compile(rf"(?m)^\t*{heredoc[1]}$").search(script, end)
            end = last.end() if last else end
            heredoc = None
        at = end


def _end_of(text: str, at: int, stops: str) -> int:
    """Return where the first of `stops` stands, outside quotes and substitutions."""
    while at < len(text) and text[at] not in stops:
        if text[at] == "\\":
            at += 1
        elif text[at] in "'`" and stops != '"':
            at = _closing(text, text[at], at + 1)
        elif text[at] == '"':
            at = _end_of(text, at + 1, '"')
        elif text.startswith("${", at):
            at = _end_of(text, at + 2, "}")
        elif text.startswith("$(", at) or (text[at] == "(" and stops == ")"):
            at = _end_of(text, text.index("(", at) + 1, ")")
        at += 1
    return min(at, len(text))


def raw_words(text: str) -> list[str]:
    """Split text as Dockerfile instructions other than RUN are split: on spaces alone."""
    words = []
    at = 0
    while at < len(text):
        end = _end_of(text, at, " \t\n")
        if end > at:
            words.append(text[at:end])
        at = end + 1
    return words


def value_of(word: str, variables: Mapping[str, str]) -> str:
    """Return the word as one value, as in an assignment."""
    return "".join(text for text, _ in _pieces(word, variables))[:MAX_VALUE]


def fields_of(word: str, variables: Mapping[str, str]) -> list[str]:
    """Return the word as arguments: what an unquoted variable holds is split on spaces."""
    pieces = _pieces(word, variables)
    joined = "".join(re.sub(r"\s+", "\0", text) if splits else text for text, splits in pieces)[:MAX_VALUE]
    fields = [field for field in joined.split("\0") if field]
    is_quoted = re.search("['\"]", word)
    return [""] if is_quoted and not fields else fields


def _pieces(word: str, variables: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    at = 0
    quoted = False
    while at < len(word):
        char = word[at]
        end = at + 1
        if char == '"':
            quoted = not quoted
        elif char == "\\" and (not quoted or word[end : end + 1] in '$"\\`\n'):
            end += 1
            yield word[at + 1 : end].strip("\n"), False
        elif char == "'" and not quoted:
            end = _closing(word, "'", end) + 1
            yield word[at + 1 : end - 1], False
        elif char in "$`":
            value, end = _substitution(word, at, variables)
            yield (
                word[at:end].replace("`", "$`", 1) if value is None else value,
                not quoted and value is not None,
            )
        else:
            yield char, False
        at = end


def _substitution(word: str, at: int, variables: Mapping[str, str]) -> tuple[str | None, int]:
    if word[at] == "`":
        end = _closing(word, "`", at + 1)
        return _output(word[at + 1 : end], variables), end + 1
    if word.startswith(("${", "$("), at):
        braced = word[at + 1] == "{"
        end = _end_of(word, at + 2, "}" if braced else ")")
        return (_parameter if braced else _output)(word[at + 2 : end], variables), end + 1
    name = _NAME.match(word, at + 1)
    return (variables.get(name[0]), name.end()) if name else (None, at + 1)


def _parameter(text: str, variables: Mapping[str, str]) -> str | None:
    if not (found := _PARAMETER.fullmatch(text)):
        return None
    value = variables.get(found[1])
    operator = found[2] or ""
    rest = found[3] or ""
    is_set = bool(value) if operator.startswith(":") else value is not None
    if operator.endswith(("-", "=")):
        return value if is_set else value_of(rest, variables)
    if value is None or "$" in value:
        return "" if value is None and operator.endswith("+") else None
    if operator.endswith("+"):
        return value_of(rest, variables) if is_set else ""
    if not operator or operator.endswith("?"):
        return value
    return _edited(value, operator, value_of(rest, variables)) if len(value) < 1000 else None


def _edited(value: str, operator: str, argument: str) -> str | None:
    if "$" in argument:
        return None
    if operator in (",,", "^^"):
        return value.lower() if operator == ",," else value.upper()
    if operator == ":":
        span = re.fullmatch(r"([0-9]{1,4})(?::(-?[0-9]{1,4}))?", argument)
        if not span:
            return None
        length = int(span[2]) if span[2] else None
        return value[int(span[1]) :][:length]
    if operator.startswith("/"):
        old, _, new = argument.partition("/")
        plain = old and not re.search(r"[*?[#%]", old)
        count = 1 if operator == "/" else -1
        return value.replace(old, new, count) if plain else None

    cuts = range(len(value) + 1)
    if operator.startswith("#"):
        rests = [value[cut:] for cut in cuts if fnmatchcase(value[:cut], argument)]
    else:
        rests = [value[:cut] for cut in cuts if fnmatchcase(value[cut:], argument)]
    return (max if len(operator) == 1 else min)(rests, key=len, default=value)


def _output(script: str, variables: Mapping[str, str]) -> str | None:
    """Return what a pipeline would print, for the few that turn 12.6.3 into 126."""
    stages: list[list[str]] = [[]]
    for token in tokens(script):
        if token.text == "|":
            stages.append([])
        elif token.is_word:
            stages[-1] += fields_of(token.text, variables)
        else:
            return None

    if stages == [["uname", "-m"]]:
        return {"amd64": "x86_64", "arm64": "aarch64"}.get(variables.get("TARGETARCH", ""))
    text: str | None = " ".join(stages[0][1:]) if stages[0][:1] == ["echo"] else None
    for stage in stages[1:]:
        text = _filtered(text, " ".join(stage)) if text is not None and "$" not in text else None
    return text


def _filtered(text: str, command: str) -> str | None:
    if found := re.fullmatch(r"tr -d (\S)", command):
        return text.replace(found[1], "")
    if found := re.fullmatch(r"tr (.) (.)", command):
        return text.replace(found[1], found[2])
    if found := re.fullmatch(r"sed (?:-e )?s/\\\./(\w?)/(g?)", command):
        return text.replace(".", found[1], -1 if found[2] else 1)
    if found := re.fullmatch(r"cut -d ?(\S) -f ?1(?:[,-](2))?", command):
        return found[1].join(text.split(found[1])[: int(found[2] or 1)])
    if found := re.fullmatch(r"cut -c ?1?-([0-9]{1,3})", command):
        return text[: int(found[1])]
    return None


def _closing(text: str, quote: str, start: int) -> int:
    """Return where the closing quote stands. One that is never closed runs to the end of the text."""
    found = text.find(quote, start)
    return len(text) if found < 0 else found
