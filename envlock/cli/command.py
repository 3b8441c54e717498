"""The contract between a command and the command line, in a form that mypy checks."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from envlock.cli.output import Output
from envlock.model.errors import EXIT_CODES
from envlock.model.findings import Verdict

Result = TypeVar("Result")


class Command(NamedTuple, Generic[Result]):
    """`run` returns what `--json` prints. `show` prints the same for people."""

    configure: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], Result]
    show: Callable[[Result, Output], None]
    exit_code: Callable[[Result], int]


class Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...


def by_verdict(result: Judged) -> int:
    """Return the exit code of a command that judges."""
    return EXIT_CODES[result.verdict]


def always_zero(result: object) -> int:
    """Return the exit code of a command that judges nothing, and fails only by raising an error."""
    return 0
