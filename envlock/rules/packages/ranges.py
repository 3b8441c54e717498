"""Whether a range of releases lies within another."""

import re
from functools import lru_cache

from envlock.model.packages import admits, release_of

# A bare version, or the version after >, >=, ~= or ==.
_LOWER_BOUND = re.compile(r"(?:^|>=?|~=|==)(?P<version>[0-9][0-9.]*[0-9]|[0-9])")
_UPPER_BOUND = re.compile(r"<(?P<inclusive>=?)(?P<version>[0-9][0-9.]*)")
# Stands for the last release there will ever be, in any place of a version.
_LAST = 9999


@lru_cache(maxsize=4096)
def lies_within(wanted: str, versions: str) -> bool:
    """Say whether `versions` admits every release that `wanted`, a version or a specifier, admits.

    Only the two ends of the range are tried.
    """
    if not versions:
        return True

    lower = _LOWER_BOUND.search(wanted)
    if wanted[:1].isdigit() and lower:
        # The second test is for a version with more than numbers in it, such as 0.0.22.post4.
        return admits(versions, lower["version"]) or versions == f"=={wanted}"

    lowest = "0"
    if lower:
        lowest = lower["version"]
    return admits(versions, lowest) and admits(versions, _highest(wanted))


def _highest(specifier: str) -> str:
    """Return the highest version that a specifier admits."""
    upper = _UPPER_BOUND.search(specifier)
    if upper and upper["inclusive"]:
        return upper["version"]
    if upper:
        return _just_below(upper["version"])

    lower = _LOWER_BOUND.search(specifier)
    if lower and "~=" in specifier:
        series = lower["version"].rpartition(".")[0]
        return f"{series}.{_LAST}"
    return str(_LAST)


def _just_below(version: str) -> str:
    """Return 2.7.9999 for 2.8."""
    *head, last = release_of(version) or (1,)
    return ".".join(str(number) for number in (*head, last - 1, _LAST))
