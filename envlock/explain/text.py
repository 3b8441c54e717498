"""A log as text to search: without colours, line prefixes, case, quotes or line wrapping."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

_OVERLAP = 4096
_BLOCK = 2048
_IGNORED = b" \t\n\r\f\v\0'\"`|*\\"
_WILDCARDS = {"#": rb"[0-9][0-9.]{0,12}", "~": rb"[a-z0-9._+-]{0,64}"}
_ESCAPES = r"(?:\x1b|\\u001b|\\x1b|\\033|\^\[|\u241b|\ufffd)\[[0-9;?]{0,20}[A-Za-z]|\\[nrt](?![a-z]{2,}[\\.])"
_ESCAPE_STARTS = ("\x1b", "\\", "^[", "\u241b", "\ufffd")
# What launchers, CI systems, containers and loggers put before every line, and so inside a wrapped message.
_PREFIXES = r"""(?x) \n (?: [ \t|]*+ (?:
      (?:[^\t\n]{1,80}+\t[^\t\n]{1,80}+\t)?
      \d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d [\d.,:+Z-]*+ (?:\ std(?:out|err)\ [FP])?
    | [IWEF]\d{4}\ \d\d:[^\]\n]{1,120}+\]
    | \d\d:\d\d:\d\d[\d.,]*+ | \[(?=[^\]\n]{0,60}\d)[^\]\n]{1,70}+\]:? | \([^()\n]{0,40}pid=[^()\n]{1,60}+\)
    | \#\d++(?:\ \d++\.\d++)?\  | > | E\ {3} | [\w.-]{1,60}+\ ++\|
    | (?:ERROR|WARNING|INFO|CRITICAL)\ \d\d-\d\d\  | [A-Z][a-z]{2}\ ++\d++\ \d\d:\d\d:\d\d\ \S++\ \S++
    ) ){1,6}+"""
# srun's task labels and BuildKit's seconds. One such line alone is more likely the end of a wrapped version.
_NUMBERED = r"\n *+\d{1,4}+(?::|\.\d{3}) "


def squash(text: str) -> bytes:
    """Return the form in which wordings and logs are compared."""
    return text.encode("ascii", "ignore").lower().translate(None, _IGNORED)


class Passage:
    """A stretch of the log, and the number of its first line."""

    def __init__(self, raw: str, first_line: int) -> None:
        plain = re.sub(_ESCAPES, "", raw) if any(start in raw for start in _ESCAPE_STARTS) else raw
        bare, count = re.subn(_NUMBERED, "\n", f"\n{plain}")
        self.text = re.sub(_PREFIXES, "\n", bare if count > 1 else f"\n{plain}")[1:]
        self.first_line = first_line
        self.squashed = squash(self.text)

    @cached_property
    def _block_lengths(self) -> list[int]:
        return [len(squash(self.text[at : at + _BLOCK])) for at in range(0, len(self.text), _BLOCK)]

    def position(self, offset: int) -> int:
        """Return where the squashed text's byte stands in `text`."""
        at = 0
        for length in self._block_lengths:
            if offset < length:
                break
            offset = offset - length
            at = at + _BLOCK
        for position in range(at, len(self.text)):
            offset -= len(squash(self.text[position]))
            if offset < 0:
                return position
        return len(self.text)

    def line_at(self, position: int) -> int:
        return self.first_line + self.text.count("\n", 0, position)

    def quote(self, start: int, end: int) -> str:
        """Return the lines around a span as one printable line, shortened only between words."""
        before = re.split(r"[\n\r]", self.text[max(start - 81, 0) : start])[-1]
        after = re.split(r"[\n\r]", self.text[end : end + 121])[0]
        before = "..." + before.partition(" ")[2] if len(before) > 80 else before
        after = after.rpartition(" ")[0] + "..." if len(after) > 120 else after
        words = (before + self.text[start:end] + after).split()
        return "".join(filter(str.isprintable, " ".join(words)))


def passages(chunks: Iterable[str]) -> Iterator[Passage]:
    """Yield each chunk with the end of the one before, so that no message is cut in two."""
    carried = ""
    line = 1
    for chunk in chunks:
        raw = carried + chunk
        yield Passage(raw, line)
        cut = max(len(raw) - _OVERLAP, 0)
        cut = raw.rfind("\n", max(cut - _OVERLAP, 0), cut) + 1 or cut
        carried = raw[cut:]
        line = line + raw.count("\n", 0, cut)


def find_wording(wording: str, passage: Passage) -> tuple[int, int] | None:
    """Return a message's span in the passage.

    `{a|b}` is a choice, `#` a version, `~` part of a name, `*` any gap.

    Each is of bounded length and gaps never backtrack, so a search takes time in proportion to the log.
    """
    if not all(any(needle in passage.squashed for needle in choices) for choices in _needles(wording)):
        return None
    found = _compiled(wording).search(passage.squashed)
    if not (found and found[0]):
        return None
    return passage.position(found.start()), passage.position(found.end() - 1) + 1


@cache
def _needles(wording: str) -> list[list[bytes]]:
    """Return plain texts that a match must hold, the most telling first. Few wordings get past them."""
    if not re.search(r"[{*#~]", wording):
        return [[squash(wording)]]
    pieces = (piece.strip("{}").split("|") for piece in re.findall(r"\{.*?\}|[^{*#~]+", wording))
    needles = ([max(map(squash, re.split("[#~]", choice)), key=len) for choice in piece] for piece in pieces)
    return sorted(needles, key=lambda choices: -min(map(len, choices)) / len(choices))


@cache
def _compiled(wording: str) -> re.Pattern[bytes]:
    first, *rest = map(_expression, wording.split("*"))
    return re.compile(first + b"".join(b"(?>.{0,200}?%b)" % part for part in rest))


def _expression(part: str) -> bytes:
    def literal(text: str) -> bytes:
        return b"".join(_WILDCARDS.get(piece, re.escape(squash(piece))) for piece in re.split("([#~])", text))

    pieces = re.split(r"\{(.*?)\}", part)
    return b"".join(
        b"(?:%b)" % b"|".join(map(literal, piece.split("|"))) if number % 2 else literal(piece)
        for number, piece in enumerate(pieces)
    )
