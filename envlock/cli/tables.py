"""Laying a table out in aligned columns, within the terminal's width where there is one."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

Rows = Sequence[Sequence[str]]
_GAP = "  "
_NARROWEST = 16  # A column is not wrapped to fewer characters than this.


def table_lines(rows: Rows, room: int | None) -> Iterator[str]:
    """Yield a table's lines. Cells may be painted.

    To fit `room`, the widest columns are wrapped. If that is not enough, the last columns move to a further
    table, which repeats the first.
    """
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    if room is not None:
        widths = _narrowed(widths, rows, room)
    if room is not None and _total(widths) > room and len(widths) > 2:
        fitting = max((n for n in range(2, len(widths)) if _total(widths[:n]) <= room), default=2)
        yield from table_lines([row[:fitting] for row in rows], room)
        yield ""
        yield from table_lines([[row[0], *row[fitting:]] for row in rows], room)
        return

    for row in rows:
        wrapped = (_wrap(cell, width) for cell, width in zip(row, widths, strict=True))
        for line in zip_longest(*wrapped, fillvalue=""):
            padded = (cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
            yield _GAP.join(padded).rstrip()


def _narrowed(widths: Sequence[int], rows: Rows, room: int) -> list[int]:
    """Cut the widest columns until the table fits, though never below their longest word."""
    least = [
        max(_NARROWEST, *(_width(word) for cell in column for word in cell.split(" ")))
        for column in zip(*rows, strict=True)
    ]
    widths = list(widths)
    while _total(widths) > room:
        loose = [number for number, width in enumerate(widths) if width > least[number]]
        if not loose:
            break
        widths[max(loose, key=lambda number: widths[number])] -= 1
    return widths


def _wrap(cell: str, width: int) -> list[str]:
    """Break a cell between words. textwrap would count the colour codes as text."""
    if _width(cell) <= width:
        return [cell]
    first, *words = cell.split(" ")
    lines = [first]
    for word in words:
        if _width(lines[-1]) + 1 + _width(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _width(cell: str) -> int:
    return len(re.sub(r"\x1b\[[0-9;]*m", "", cell) if "\x1b" in cell else cell)
