"""The catalog's CSV files: the shipped ones, under the user's and the project's overlays."""

import csv
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

from envlock.model.errors import InputError

Row = dict[str, str]
SHIPPED = Path(__file__).parent / "data"

KEYS: dict[str, tuple[str, ...]] = {
    "cloud_instances": ("instance",),
    "cuda_driver": ("cuda",),
    "cuda_minor_compat": ("cuda_major",),
    "distros": ("distro",),
    "driver_branches": ("branch",),
    "forward_compat": ("cuda",),
    "gpu_generations": ("compute_capabilities",),
    "gpu_platforms": ("word",),
    "gpus": ("name",),
    "image_require_cuda": ("cuda", "platform", "distros"),
    "images": ("cuda", "distro"),
    "nvcc": ("cuda",),
    "torch_arch_parser": ("torch",),
    "torch_builds": ("torch", "suffix", "platform"),
    "torch_pypi": ("torch", "platform"),
}


def read_rows(path: Path) -> list[Row]:
    """Return a table's rows; none if there is no such file."""
    return _read(path)[1]


def _read(path: Path, holding: str = "") -> tuple[list[str], list[Row]]:
    """Return a table's columns and rows."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            texts = stream.readlines()
        if holding:
            texts[1:] = [text for text in texts[1:] if holding in text.lower()]
        header, *lines = list(csv.reader(texts, skipinitialspace=True)) or [[]]
    except (FileNotFoundError, NotADirectoryError):
        return [], []
    except (OSError, ValueError, csv.Error) as problem:
        raise InputError(f"cannot be read as a UTF-8 CSV table: {problem}", file=str(path)) from None
    return header, list(map(dict, map(zip, repeat(header), filter(None, lines))))


def read_table(table: str, folders: Sequence[Path], holding: str = "") -> list[Row]:
    """Return the first folder's rows, overlaid by each later folder's.

    An overlay's filled cells replace those of the row with the same key. Its other rows are added at the end.

    `holding` is a part of the wanted rows' key, in lower case. It saves parsing the first folder's other
    rows, each of which is one line. The caller must still choose among those that come back.
    """
    columns, rows = _read(folders[0] / f"{table}.csv", holding)
    for folder in folders[1:]:
        path = folder / f"{table}.csv"
        if overlay := read_rows(path):
            blank = dict.fromkeys(columns or overlay[0], "")
            rows = _overlaid(rows, overlay, blank, KEYS.get(table), path)
    return rows


def _overlaid(
    rows: list[Row], overlay: list[Row], blank: Row, key: tuple[str, ...] | None, path: Path
) -> list[Row]:
    if key is None:
        return rows + [blank | row for row in overlay]
    merged = {tuple(row[column] for column in key): row for row in rows}
    for line, row in enumerate(overlay, 2):
        filled = {column: cell.strip() for column, cell in row.items() if cell.strip()}
        if missing := [column for column in key if column not in filled]:
            raise InputError(f"the row has no {missing[0]}", "fill in that column", file=str(path), line=line)
        identity = tuple(filled[column] for column in key)
        merged[identity] = merged.get(identity, blank) | filled
    return list(merged.values())
