"""Take the secrets out of a copy of the team's file, and put them back from the files that hold them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from envlock.model.secrets import HIDDEN, may_be_secret, redact, secrets_in

PLACEHOLDER = "SECRET-LEFT-OUT"

# A piece is the least that tells one secret from another: a string with its key, or else a word.
_STRING = r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"(?:[^"\\\n]|\\.)*"|'[^'\n]*\''''
_PIECE = re.compile(
    rf"""(?P<key>(?<![\w-])(?P<name>[\w-]+)["']?[ \t]*=[ \t]*)?(?P<string>{_STRING})"""
    r"""|[^\s"']+?(?=[\s"']|\Z|(?<![\w-])[\w-]+=["'])"""
)


def mask(text: str) -> str:
    """Return a TOML or requirements file with a placeholder for each value that may be a secret."""
    return _PIECE.sub(_masked, text)


def unmask(text: str, originals: Iterable[str]) -> str:
    """Return a masked text with its secrets back, as far as one of `originals` has them.

    A secret fits where all around it in its piece is the same. The first original that has it wins.
    """
    known: dict[str, list[str]] = {}
    for original in originals:
        known = _secret_pieces(original) | known

    def revealed(piece: re.Match[str]) -> str:
        choices = known.get(piece[0], [piece[0]])
        # Two pieces may look alike when masked, so they are handed out in the order of the file.
        return choices.pop(0) if len(choices) > 1 else choices[0]

    return _PIECE.sub(revealed, text)


def masked_lines(text: str) -> list[int]:
    """Return the numbers of the lines that still hold a placeholder."""
    return [number for number, line in enumerate(text.split("\n"), 1) if PLACEHOLDER in line]


def _secret_pieces(text: str) -> dict[str, list[str]]:
    """Return the pieces that hold a secret, by their masked form."""
    pieces = defaultdict(list)
    for piece in _PIECE.finditer(text):
        if (masked := _masked(piece)) != piece[0]:
            pieces[masked].append(piece[0])
    return pieces


def _masked(piece: re.Match[str]) -> str:
    text = piece[0]
    if secrets_in(text.replace(PLACEHOLDER, HIDDEN)):
        text = redact(text)
        for secret in secrets_in(text):
            text = text.replace(secret, HIDDEN)
        return text.replace(HIDDEN, PLACEHOLDER)

    if piece["name"] and may_be_secret(piece["name"], piece["string"].strip("\"'")):
        return f'{piece["key"]}"{PLACEHOLDER}"'
    return text
