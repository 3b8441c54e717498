"""For a log with no known message: the causes that the words of its last messages point to."""

import re
from collections.abc import Iterator
from functools import cache

from envlock.explain.text import Passage
from envlock.model.facts import Facts
from envlock.model.tables.errors import ErrorHint

_LAST_MESSAGES = 60
_LONGEST = 2000
# A line, with the next one if it announces it or that is indented.
_MESSAGE = r"[^\n\r]++(?:(?:(?<=:)|(?<=: ))\r?\n[^\n\r]++|\r?\n[ \t][^\n\r]++)?"


def guesses(passage: Passage, facts: Facts) -> Iterator[tuple[tuple[str, ...], int, str]]:
    """Yield causes, a line's number and its text, in the table's order.

    A row with no causes rules messages out.
    """
    found = list(re.finditer(_MESSAGE, passage.text))[-_LAST_MESSAGES:]
    messages = {each.start(): each[0][:_LONGEST] for each in found}
    for row in facts.table(ErrorHint):
        first, *others = row.words.split(" & ")
        for at, text in list(messages.items()):
            if (word := _any_of(first).search(text)) and all(_any_of(group).search(text) for group in others):
                if row.causes:
                    start = at + word.start()
                    end = at + word.end()
                    yield row.causes, passage.line_at(start), passage.quote(start, end)
                    break
                del messages[at]


@cache
def _any_of(group: str) -> re.Pattern[str]:
    """Compile a group of words into a pattern.

    `a|b` is a choice of texts, none of which may begin inside a word. `#` is a digit.
    """
    texts = (re.escape(text).replace(r"\#", "[0-9]") for text in group.split("|"))
    return re.compile("|".join(f"(?<![a-z]){text}" if text[:1].isalpha() else text for text in texts), re.I)
