"""The one loop that tries changes before they are offered as fixes.

Its callers bring the candidates: edits to the file, other flags for `check`, or other packages.
"""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

Change = TypeVar("Change")
Outcome = TypeVar("Outcome")


class Tried(NamedTuple, Generic[Change, Outcome]):
    """A change that worked, what it led to, and how to tell the user."""

    change: Change
    outcome: Outcome
    description: str


def working_changes(
    kinds: Iterable[Iterable[Change]],
    attempt: Callable[[Change], Outcome | None],
    describe: Callable[[Change, Outcome], str],
) -> list[Tried[Change, Outcome]]:
    """Return the first change of each kind that works.

    Each kind yields its candidates best first, and is read no further than needed. `attempt` returns None
    for a change that does not work. Changes that are described in the same words are offered once.
    """
    found: dict[str, Tried[Change, Outcome]] = {}
    for candidates in kinds:
        for change in candidates:
            outcome = attempt(change)
            if outcome is not None:
                description = describe(change, outcome)
                found[description] = Tried(change, outcome, description)
                break
    return list(found.values())
