"""Every way a command can stop, and its exit code."""

from collections.abc import Iterable
from difflib import get_close_matches

from envlock.model.findings import Finding

EXIT_CODES = {"works": 0, "fails": 1, "unknown": 4}


class EnvlockError(Exception):
    """A stop with a message for the user and, where one is known, what to do next."""

    exit_code = 1
    kind = "failure"

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


class Refusal(EnvlockError):
    """Something was judged and it fails, so the command cannot go on."""

    def __init__(self, *findings: Finding) -> None:
        first = next((finding for finding in findings if finding.severity == "error"), findings[0])
        super().__init__(first.message, first.fix)
        self.findings = findings


class InputError(EnvlockError):
    """Bad usage or bad input. `key` is a path such as `pools[0].gpus`."""

    exit_code = 2
    kind = "input"

    def __init__(
        self,
        message: str,
        fix: str | None = None,
        *,
        file: str | None = None,
        line: int | None = None,
        key: str | None = None,
    ) -> None:
        super().__init__(message, fix)
        self.file = file
        self.line = line
        self.key = key

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.key, self.message) if part)


class SurroundingsError(EnvlockError):
    """No network, engine or GPU, or a disk that takes no writes."""

    exit_code = 3
    kind = "surroundings"


class CannotTell(EnvlockError):
    """A fact that decides the outcome is missing."""

    exit_code = 4
    kind = "unknown"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a fix for a misspelt word: the nearest choice, or all of them."""
    known = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(word.casefold(), known, n=1):
        return f'did you mean "{known[near[0]]}"?'
    return "use one of: " + ", ".join(known.values())
