"""How a silent library tells a caller what it is doing."""

from collections.abc import Callable

Progress = Callable[[str], None]


def silent(line: str) -> None:
    """Show no progress. This is the default `Progress`."""
