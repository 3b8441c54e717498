"""Cut a shell script into words and operators."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPERATOR = re.compile(r"&&|\|\||;;|[0-9&]?>>?(?:&[0-9-])?|<<?<?|[;|&()\n]")
_HEREDOC = re.compile(r"""<<-? ?["']?(\w+)""")
# Spaces, continued lines and comments.
_BETWEEN_TOKENS = re.compile(r"(?:[ \t]+|\\\n|#[^\n]*)*+")
_SPACES = " \t\n"
_END_A_WORD = _SPACES + ";|&()<>"


class Token(NamedTuple):
    text: str
    is_word: bool
    offset: int


def tokens(script: str) -> Iterator[Token]:
    """Yield a script's words, still with their quotes, and its operators."""
    heredoc_name = None
    at = _skip_spaces(script, 0)
    while at < len(script):
        if operator := _OPERATOR.match(script, at):
            end = operator.end()
        else:
            end = end_of(script, at, _END_A_WORD)
        yield Token(script[at:end], is_word=not operator, offset=at)

        # A heredoc's lines follow the line that names it. They are data, and not commands.
        if heredoc := _HEREDOC.match(script, at):
            heredoc_name = heredoc[1]
        if heredoc_name and script[at] == "\n":
            end = _end_of_heredoc(script, end, heredoc_name)
            heredoc_name = None

        at = _skip_spaces(script, end)


def raw_words(text: str) -> list[str]:
    """Split text as Dockerfile instructions other than RUN are split: on spaces alone."""
    words = []
    at = 0
    while at < len(text):
        end = end_of(text, at, _SPACES)
        if end > at:
            words.append(text[at:end])
        at = end + 1
    return words


def end_of(text: str, at: int, stops: str) -> int:
    """Return where the first of the characters in `stops` stands, outside quotes and substitutions."""
    in_double_quotes = stops == '"'
    in_parentheses = stops == ")"

    while at < len(text) and text[at] not in stops:
        char = text[at]
        if char == "\\":
            at += 1
        elif char in "'`" and not in_double_quotes:
            at = closing_quote(text, at)
        elif char == '"':
            at = end_of(text, at + 1, '"')
        elif text.startswith("${", at):
            at = end_of(text, at + 2, "}")
        elif text.startswith("$(", at):
            at = end_of(text, at + 2, ")")
        elif char == "(" and in_parentheses:
            at = end_of(text, at + 1, ")")
        at += 1
    return min(at, len(text))


def closing_quote(text: str, opening: int) -> int:
    """Return where the quote at `opening` is closed. One that never is runs to the end of the text."""
    found = text.find(text[opening], opening + 1)
    if found < 0:
        return len(text)
    return found


def _skip_spaces(script: str, at: int) -> int:
    between = _BETWEEN_TOKENS.match(script, at)
    assert between, "the pattern also matches nothing"
    return between.end()


def _end_of_heredoc(script: str, start: int, name: str) -> int:
    last_line = re.compile(rf"(?m)^\t*{name}$").search(script, start)
    if last_line is None:
        return start
    return last_line.end()
