"""Putting learned rows into a folder of tables, beside the rows that people wrote there."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envlock.catalog.files import KEYS, Row, read_rows
from envlock.catalog.tables import Catalog
from envlock.system.files import exclusive, write_atomically

_KEYS = {**KEYS, "refreshed": ("facts",)}
_PROVENANCE = ("source", "evidence", "note")


class Learned(NamedTuple):
    """The key and some cells of one row. An empty cell says nothing."""

    table: str
    row: Row


class RowChange(NamedTuple):
    table: str
    key: str
    action: Literal["added", "changed"]
    cells: Mapping[str, str]


def store(
    learned: Iterable[Learned], facts: Catalog, folder: Path, *, dry_run: bool = False
) -> list[RowChange]:
    """Write the cells that differ from what `facts` hold. A row that only has another source stays."""
    by_table: dict[str, list[Row]] = {}
    for table, row in learned:
        by_table.setdefault(table, []).append(row)
    changes = []
    for table, rows in by_table.items():
        key = _KEYS[table]
        current = facts.rows(table)
        known = {_identity(row, key): row for row in current}
        news = []
        for row in rows:
            before = known.get(_identity(row, key), {})
            cells = {name: cell for name, cell in row.items() if cell and cell != before.get(name)}
            if differing := {name: cell for name, cell in cells.items() if name not in (*key, *_PROVENANCE)}:
                name = " ".join(_identity(row, key))
                changes.append(
                    RowChange(table=table, key=name, action="changed" if before else "added", cells=differing)
                )
                news.append({column: row[column] for column in key} | cells)
                known[_identity(row, key)] = {**before, **cells}
        if news and not dry_run:
            _merge(folder / f"{table}.csv", key, list(current[0] if current else ()), news)
    return changes


def _identity(row: Mapping[str, str], key: Sequence[str]) -> tuple[str, ...]:
    return tuple(row.get(column, "").strip() for column in key)


def _merge(path: Path, key: Sequence[str], columns: list[str], news: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(path.parent):
        rows = read_rows(path)
        places = {_identity(row, key): row for row in rows}
        for row in news:
            if _identity(row, key) not in places:
                rows.append(places.setdefault(_identity(row, key), {}))
            places[_identity(row, key)].update(row)
        text = io.StringIO()
        header = dict.fromkeys([*columns, *(column for row in rows for column in row)])
        writer = csv.DictWriter(text, list(header), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(path, text.getvalue())
