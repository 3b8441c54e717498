"""Run a build's work on threads that an interrupt need not wait for."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Stopped(Exception):
    """The build has ended, so this part of it is no longer wanted."""


def in_background(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    threading.Thread(target=_settle, args=(future, work), daemon=True).start()
    return future


def results_of(futures: Sequence[Future[T]]) -> list[T]:
    """Return all results, or raise the first failure without waiting for the rest."""
    done, _ = wait(futures, return_when=FIRST_EXCEPTION)
    for future in futures:
        if future in done and future.exception():
            future.result()
    return [future.result() for future in futures]


class Once:
    """Does each named piece of work once. Whoever asks for it meanwhile waits, and gets the same outcome."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[Any]] = {}

    def __call__(self, name: Hashable, work: Callable[[], T]) -> T:
        mine: Future[T] = Future()
        future = self._futures.setdefault(name, mine)
        if future is mine:
            _settle(mine, work)
        return cast(T, future.result())


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as problem:
        future.set_exception(problem)
