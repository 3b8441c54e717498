"""A Dockerfile's syntax: continued lines, comments, heredocs and flags."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_HEREDOC = re.compile(r"""(?<![<\w"'])\d?<<-?(["']?)([A-Za-z_][\w.-]*)\1""")
_FLAG = re.compile(r"""\s*--([a-z-]+)(?:=((?:"[^"]*"|\S)*))?""")


class Heredoc(NamedTuple):
    name: str
    body: str
    line: int


class Instruction(NamedTuple):
    """`breaks` holds, for each physical line, where it starts in `text` and its number in the file."""

    keyword: str
    flags: list[tuple[str, str]]
    text: str
    breaks: list[tuple[int, int]]
    heredocs: list[Heredoc]

    def line_at(self, offset: int = 0) -> int:
        return self.breaks[max(bisect_right(self.breaks, (offset, 2**62)) - 1, 0)][1]

    def flag(self, name: str) -> str | None:
        return next((value for flag, value in self.flags if flag == name), None)


def instructions(text: str) -> Iterator[Instruction]:
    directive = re.match(r"(?:#\s*\w+\s*=.*\n)*?#\s*escape\s*=\s*(\S)", text, re.IGNORECASE)
    escape = directive[1] if directive else "\\"
    lines = enumerate(text.split("\n"), 1)
    joined = ""
    breaks = list[tuple[int, int]]()
    for number, line in lines:
        # Comments and blank lines go first, so that they do not end a continued instruction.
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        breaks.append((len(joined), number))
        continued = line.rstrip().endswith(escape)
        joined += line.rstrip()[:-1] if continued else line
        if not continued:
            yield _instruction(joined, breaks, lines)
            joined = ""
            breaks = []
    if joined.strip():
        yield _instruction(joined, breaks, lines)


def _instruction(joined: str, breaks: list[tuple[int, int]], lines: Iterator[tuple[int, str]]) -> Instruction:
    keyword = joined.split(maxsplit=1)[0]
    start = joined.index(keyword) + len(keyword)
    flags = []
    while flag := _FLAG.match(joined, start):
        flags.append((flag[1], flag[2] or ""))
        start = flag.end()

    has_heredocs = keyword.upper() in ("RUN", "COPY", "ADD")
    heredocs = [_heredoc(found[2], lines) for found in _HEREDOC.finditer(joined) if has_heredocs]
    text = _HEREDOC.sub(lambda found: " " * len(found[0]), joined[start:]) if heredocs else joined[start:]
    return Instruction(
        keyword=keyword.upper(),
        flags=flags,
        text=text,
        breaks=[(at - start, line) for at, line in breaks],
        heredocs=heredocs,
    )


def _heredoc(name: str, lines: Iterator[tuple[int, str]]) -> Heredoc:
    body = []
    for number, line in lines:
        if line.strip() == name:
            break
        body.append((number, line))
    return Heredoc(name, "\n".join(line for _, line in body), body[0][0] if body else 0)
