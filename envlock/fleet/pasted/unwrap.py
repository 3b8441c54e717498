"""Taking off what terminals, chats, logs and issue trackers put around a program's output."""

import html
import json
import re
import unicodedata
from contextlib import suppress

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00\u200b\ufeff]")
_HTML = re.compile(r"</?(?:pre|code|details|summary|p|b|strong|blockquote|div|span)\b[^<>]{0,200}>|\*\*|`+")
_PREFIX = re.compile(
    r"(?:\s*+(?:>|[-*] |[A-Za-z][\w.-]*+ *+\|(?= |$)|\[rank\d+\]:|\[stdout\]|#\d+ \d+\.\d+ "
    r"|\d{4}-\d\d-\d\dT[\d:.]+Z ))*+"
)
_HOST = re.compile(r"((?=[\w.-]*\d)[\w.-]+):(?: |$)(.*)")
MAX_LINE = 8000


def unwrap(text: str) -> list[str]:
    """Return the bare lines, one for each line of the text."""
    if text.lstrip().startswith('"'):
        with suppress(ValueError):
            text = json.loads(text).replace("\r\n", "\n")
    text = unicodedata.normalize("NFKC", _COLOURS.sub("", text))
    text = _HTML.sub("", re.sub(r"<br ?/?>\n?", "\n", text))
    if re.search(r"&(?:[a-z]+|#\d+);", text):
        text = html.unescape(text).replace("\xa0", " ")
    return [_bare(line[:MAX_LINE]) for line in text.split("\n")]


def _bare(line: str) -> str:
    line = _PREFIX.sub("", line, count=1).strip(" ")
    quoted = len(line) > 1 and line[0] == line[-1] == '"' and line.count('"') == 2
    return line[1:-1].strip() if quoted else line


def by_host(lines: list[str]) -> dict[str | None, list[str]]:
    """Return the lines of each host, where pdsh or clush put `node01: ` before every one."""
    hosts: dict[str | None, list[str]] = {}
    for line in filter(None, lines):
        if not (found := _HOST.fullmatch(line)):
            return {None: lines}
        hosts.setdefault(found[1], []).append(_bare(found[2]))
    return hosts
