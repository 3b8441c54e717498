"""Waiting for several servers at once."""

import sysconfig
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_READERS = 10


def in_parallel(read: Callable[[K], T], names: Sequence[K]) -> dict[K, T]:
    """Call `read` for each name, several at a time, and return the results in the order of the names."""
    if not names:
        return {}

    # While one thread fills these, Python 3.11 shows the others an empty table, and uv cannot be found.
    sysconfig.get_config_vars()
    pool = ThreadPoolExecutor(_READERS)
    try:
        return dict(zip(names, pool.map(read, names), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
