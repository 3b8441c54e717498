"""Any fact with its source, and what is wrong in the tables that people added."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock.catalog.files import KEYS, read_rows, read_table
from envlock.catalog.tables import Catalog
from envlock.model.codec import Key
from envlock.model.errors import suggest
from envlock.model.findings import Finding, warning

ALIASES = {
    "torch": "torch_builds",
    "gpu": "gpus",
    "image": "images",
    "gates": "image_require_cuda",
    "driver": "driver_branches",
    "drivers": "driver_branches",
    "cuda": "cuda_driver",
}


class Fact(NamedTuple):
    table: str
    key: str
    values: Annotated[Mapping[str, str], Key("The row's filled cells.")]
    sources: tuple[str, ...]
    overlay: Annotated[str | None, Key("The file that added or changed it; null for a shipped fact.")]


def table_names(catalog: Catalog) -> list[str]:
    return sorted(path.stem for path in catalog.folders[0].glob("*.csv"))


def table_named(word: str, catalog: Catalog) -> str | None:
    name = word.lower().removesuffix(".csv").replace("-", "_")
    return name if name in table_names(catalog) else ALIASES.get(name)


def search(table: str, words: Sequence[str], catalog: Catalog, *, keys_only: bool) -> Iterator[Fact]:
    """Yield the rows that hold every word, whole or as the start of a version."""
    wanted = [part for word in words for part in _words(word)]
    earlier = [
        (folder / f"{table}.csv", {tuple(row.items()) for row in read_table(table, catalog.folders[:number])})
        for number, folder in enumerate(catalog.folders)
        if number and (folder / f"{table}.csv").exists()
    ]
    for row in catalog.rows(table):
        key = " ".join(row[column] for column in KEYS.get(table) or list(row)[:1])
        values = {column: cell for column, cell in row.items() if cell and column != "source"}
        own = _words(key if keys_only else " ".join(v for name, v in values.items() if name != "note"))
        if all(any(f"{word}.".startswith(f"{part}.") for word in own) for part in wanted):
            overlay = next(
                (str(path) for path, rows in earlier[::-1] if tuple(row.items()) not in rows), None
            )
            yield Fact(
                table=table, key=key, values=values, sources=tuple(_sources(row, catalog)), overlay=overlay
            )


def _sources(row: Mapping[str, str], catalog: Catalog) -> Iterator[str]:
    """Yield a row's sources.

    A source that is another table gives way to the sources of the same thing's row there.
    """
    for source in filter(None, row.get("source", "").split(" | ")):
        key = KEYS.get(source.removesuffix(".csv"), ()) if source.endswith(".csv") else ()
        others = catalog.rows(source.removesuffix(".csv")) if key else ()
        same = next((other for other in others if all(other[name] == row.get(name) for name in key)), None)
        yield from same["source"].split(" | ") if same else [source]


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9_.]+", re.sub(r"^(?:nvidia/cuda:|r(?=[0-9]{3}\b))", "", text.lower()))


def check_overlays(catalog: Catalog) -> Iterator[Finding]:
    """Yield mistakes that would otherwise leave a fact silently unused."""
    tables = table_names(catalog)
    for path in (path for folder in catalog.folders[1:] for path in sorted(folder.glob("*.csv"))):
        if path.stem not in tables:
            yield _mistake(path, "names no table, so it is not used", suggest(path.stem, tables))
            continue
        rows = read_rows(path)
        shipped = read_rows(catalog.folders[0] / path.name)
        for column in rows[0] if rows and shipped else ():
            if column not in shipped[0]:
                yield _mistake(path, f"has a column {column!r} that is not used", suggest(column, shipped[0]))
        if unsourced := sum(not row.get("source") for row in catalog.rows(path.stem)):
            yield _mistake(
                path,
                f"leaves {unsourced} of the table's rows without a source",
                "say in `source` where each fact is from",
            )


def _mistake(path: Path, problem: str, fix: str) -> Finding:
    return warning("catalog-overlay", "framework", f"{path} {problem}", fix)
