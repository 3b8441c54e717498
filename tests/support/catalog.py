"""The catalog that tests see: the shipped facts about a frozen list of torch and CUDA releases.

A release that is added to the shipped tables therefore moves no test's answer, while a fact that is
corrected there reaches the tests. The catalog never grows old either.
"""

import csv
import shutil
import tomllib
from datetime import date
from pathlib import Path

import pytest

from envlock.catalog.files import SHIPPED, read_rows
from envlock.catalog.tables import Catalog

RELEASES = Path(__file__).parent.parent / "data" / "frozen_releases.toml"
RELEASE_COLUMNS = {
    "torch_builds": "torch",
    "torch_pypi": "torch",
    "torch_arch_parser": "torch",
    "images": "cuda",
}


def write_rows(path, rows):
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def freeze(source, target):
    """Copy a catalog's folder, without the releases that came after the frozen ones."""
    shutil.copytree(source, target)
    releases = {column: text.split() for column, text in tomllib.loads(RELEASES.read_text()).items()}
    for table, column in RELEASE_COLUMNS.items():
        rows = read_rows(source / f"{table}.csv")
        write_rows(target / f"{table}.csv", [row for row in rows if row[column] in releases[column]])

    refreshed = read_rows(source / "refreshed.csv")
    write_rows(target / "refreshed.csv", [row | {"date": date.today()} for row in refreshed])
    return target


@pytest.fixture(scope="session", autouse=True)
def frozen_catalog(tmp_path_factory):
    """The frozen catalog's folder, which every command that runs in this process reads."""
    folder = freeze(SHIPPED, tmp_path_factory.mktemp("catalog") / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("envlock.catalog.tables.SHIPPED", folder)
        yield folder


@pytest.fixture(scope="session")
def facts(frozen_catalog):
    return Catalog((frozen_catalog,))
