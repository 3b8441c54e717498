"""docs/reference/architecture.md describes the code as it is."""

import re
import tomllib

from tests.support.docs import ROOT

PAGE = (ROOT / "docs/reference/architecture.md").read_text()


def test_the_table_of_packages_has_the_order_that_the_lint_enforces():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract["type"] == "layers")

    in_the_table = re.findall(r"(?m)^\| `(\w+)` \|", PAGE)

    assert in_the_table == layers[::-1]


def test_every_file_that_the_page_names_exists():
    named = re.findall(r"`([\w/]+/\w+\.py)`", PAGE)

    assert "locking/solve.py" in named
    assert [name for name in named if not (ROOT / "envlock" / name).is_file()] == []
