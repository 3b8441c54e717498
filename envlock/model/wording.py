"""Phrases that messages share."""

from collections.abc import Sequence


def some_of(names: Sequence[str], most: int = 3) -> str:
    """Return `a, b, c and 2 more`."""
    first = ", ".join(names[:most])
    if len(names) <= most:
        return first
    return f"{first} and {len(names) - most:,} more"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Return `a, b and c`, for use in a sentence. A list longer than `most` ends as in `some_of`."""
    if len(names) > most:
        return some_of(names, most - 1)
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def size_in_words(size: int) -> str:
    """Return a number of bytes as engines print it: `3.2 GB`, `45 MB`, `1.5 kB`."""
    for unit, unit_size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= unit_size:
            amount = size / unit_size
            return f"{amount:.1f} {unit}" if amount < 10 else f"{amount:.0f} {unit}"
    return f"{size} B"


def count_of(number: int, noun: str) -> str:
    """Return `1 day` or `2 days`."""
    return f"{number} {plural(noun, number)}"


def plural(noun: str, number: int) -> str:
    return noun if number == 1 else f"{noun}s"


def all_of(names: Sequence[str]) -> str:
    """Return `a, b and c`, however many there are."""
    return listed(names, most=len(names))
