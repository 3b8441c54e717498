"""Keep secrets and the values of build arguments out of what `init` writes."""

import re
from collections.abc import Mapping

from envlock.importers.reading import Reading
from envlock.model.secrets import holds_secret, is_secret_name, may_be_secret, without_credentials

# A shorter value, such as 1 or true, would also be found where the argument does not stand.
_SHORTEST_HIDDEN = 6


def without_secret(name: str, value: str) -> str:
    """Return what the steps may see of a variable. A secret becomes a value that is not known."""
    if not may_be_secret(name, value):
        return value
    public = without_credentials(value)
    if is_secret_name(name) or holds_secret(public):
        return f"${name}"
    return public


def hide_arguments(reading: Reading, arguments: Mapping[str, str]) -> None:
    """Put each build argument's name for its value, wherever a step is quoted."""

    def hidden(text: str | None) -> str | None:
        for name, value in arguments.items():
            if text and len(value) >= _SHORTEST_HIDDEN:
                text = text.replace(value, f"${name}")
                # A long step is cut short, perhaps within the value.
                text = re.sub(rf"{re.escape(value[:_SHORTEST_HIDDEN])}\S*\.\.\.", "...", text)
        return text

    for quoted in (reading.left_out, reading.unread):
        quoted[:] = [clue._replace(value=hidden(clue.value), remark=hidden(clue.remark)) for clue in quoted]
    for key, clue in reading.clues.items():
        reading.clues[key] = clue._replace(remark=hidden(clue.remark))
