"""NAME=VALUE words, as in an image's variables, a mount's options and a URL's fragment."""

from collections.abc import Iterable


def assignments(words: Iterable[str]) -> dict[str, str]:
    """Return the values by name. A word with no `=` has an empty value."""
    parts = (word.partition("=") for word in words)
    return {name: value for name, _, value in parts}
