"""envlock/model/findings.csv lists exactly the codes that the product gives."""

import ast
from collections import Counter
from functools import cache
from pathlib import Path

import envlock
from envlock.catalog.tables import Catalog
from scripts.finding_codes import SEVERITIES, TOPICS, read_codes

MAKERS = {"error", "warning", "note", "gap", "Finding"}


@cache
def source_nodes():
    files = Path(envlock.__file__).parent.rglob("*.py")
    return [node for file in files for node in ast.walk(ast.parse(file.read_text()))]


def texts_of(node):
    """Return the strings that an expression can be, where it spells them out."""
    if isinstance(node, ast.IfExp):
        return texts_of(node.body) | texts_of(node.orelse)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return {node.value}
    return set()


def codes_in(nodes):
    """Return the codes that are given to `error` and its like, however those are called."""
    codes = set()
    for call in nodes:
        if not isinstance(call, ast.Call) or isinstance(call.func, ast.Attribute):
            continue
        if MAKERS & {name.id for name in ast.walk(call.func) if isinstance(name, ast.Name)}:
            by_keyword = [keyword.value for keyword in call.keywords if keyword.arg == "code"]
            for argument in call.args[:1] + by_keyword:
                codes |= texts_of(argument)
    return codes


def catalog_codes():
    return {row["code"] for row in Catalog().rows("error_causes")}


def test_codes_are_found_however_the_call_is_written():
    source = 'error("a", x); (note if y else gap)("b" if z else "c", x); Finding(code="d"); out.error("e")'
    assert codes_in(ast.walk(ast.parse(source))) == {"a", "b", "c", "d"}


def test_every_code_that_is_given_is_in_the_table():
    given = codes_in(source_nodes()) | catalog_codes()
    assert len(given) > 150
    assert sorted(given - {each.code for each in read_codes()}) == [], "add them to findings.csv"


def test_every_code_in_the_table_is_spelt_out_in_the_product():
    spelt = {text for node in source_nodes() for text in texts_of(node)} | catalog_codes()
    assert sorted({each.code for each in read_codes()} - spelt) == []


def test_each_code_has_one_whole_row():
    codes = read_codes()
    assert [code for code, rows in Counter(each.code for each in codes).items() if rows > 1] == []
    for each in codes:
        assert each.topic in TOPICS, each
        assert each.severities and set(each.severities) <= set(SEVERITIES), each
        assert each.meaning.endswith("."), each
