"""The rows of the catalog's plain tables. Each field is the column of that name, read as its type says.

There is a module for each topic, so that a command defines only the records that it reads.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
Words = tuple[str, ...]
TABLE_NAMES: dict[type, str] = {}


def row_of(table: str) -> Callable[[type[T]], type[T]]:
    """Mark a record as the row of a table."""

    def register(record: type[T]) -> type[T]:
        TABLE_NAMES[record] = table
        return record

    return register
