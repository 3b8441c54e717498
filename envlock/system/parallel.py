"""Waiting for several servers at once."""

import sysconfig
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_READERS = 10


def at_hand_or_in_parallel(
    at_hand: Callable[[K], T | None], read: Callable[[K], T], names: Sequence[K]
) -> dict[K, T]:
    """Read only what is not at hand, since threads slow down whatever needs no waiting."""
    known = {name: value for name in names if (value := at_hand(name)) is not None}
    known |= in_parallel(read, [name for name in names if name not in known])
    return {name: known[name] for name in names}


def in_parallel(read: Callable[[K], T], names: Sequence[K]) -> dict[K, T]:
    if not names:
        return {}

    # While one thread fills these, Python 3.11 shows the others an empty table, and uv cannot be found.
    sysconfig.get_config_vars()
    pool = ThreadPoolExecutor(_READERS)
    try:
        return dict(zip(names, pool.map(read, names), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
