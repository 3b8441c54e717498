"""Stacks from public bug reports. The outcomes are as reported there; the codes are model-labelled."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def load(name):
    return [json.loads(line) for line in (Path(__file__).parents[1] / "data" / name).read_text().splitlines()]


def cases(name, wanted=bool, *, known_misses=False):
    params = []
    for case in filter(wanted, load(name)):
        marks = [pytest.mark.pypi] if "--online" in case["args"] else []
        if known_misses and "miss" in case:
            marks.append(pytest.mark.xfail(reason=case["miss"], strict=True, raises=AssertionError))
        params.append(pytest.param(case, id=" ".join(case["args"]), marks=marks))
    return params


def is_sampled(case):
    """Of the cases that read the index, only one batch is run here. benchmarks/accuracy.py runs them all."""
    return case["batch"] == 1 or "--online" not in case["args"]


def mended(args, changes):
    """The command line with a repair's changes made."""
    args = list(args)
    for change in changes:
        flags = [change["flag"], *{"--torch": ["--suffix"]}.get(change["flag"], [])]
        for at in reversed([n for n, word in enumerate(args) if word in flags]):
            if change["flag"] != "--package" or args[at + 1].lower().replace("_", "-").startswith(
                change["replaces"]
            ):
                del args[at : at + 2]
        args += [change["flag"], change["value"]] if change["value"] else []
    return args


@pytest.mark.parametrize("case", cases("verdicts.jsonl"))
def test_the_verdict_is_the_reported_one_and_every_repair_works(cli, case):
    ran = cli("check", *case["args"], "--json")
    assert ran.json["verdict"] == case["verdict"], ran.json["findings"]
    assert ran.code == {"works": 0, "fails": 1}[case["verdict"]]
    if case["verdict"] == "fails":
        assert case["code"] in ran.codes("error")
        assert ran.json["repairs"]
        for repair in ran.json["repairs"]:
            assert cli("check", *mended(case["args"], repair["changes"]), "--json").codes("error") == []


@pytest.mark.parametrize(
    "case",
    [
        *cases("more_verdicts.jsonl", is_sampled, known_misses=True),
        *cases("package_verdicts.jsonl", known_misses=True),
    ],
)
def test_a_sampled_report_gets_the_reported_verdict(cli, case):
    ran = cli("check", *case["args"], "--json")
    assert ran.json["verdict"] == case["verdict"], ran.json["findings"]
    assert case["verdict"] == "works" or case["code"] in ran.codes("error")


@pytest.mark.parametrize(
    "case", cases("more_verdicts.jsonl", lambda case: is_sampled(case) and "miss" in case)
)
def test_no_known_miss_is_a_failing_stack_called_working(cli, case):
    assert case["verdict"] == "works" or cli("check", *case["args"]).code != 0


@pytest.mark.slow
def test_no_failing_stack_is_called_working_for_want_of_the_index(cli):
    failing = (case for case in load("more_verdicts.jsonl") if case["verdict"] == "fails")
    offline = [
        [word for word in case["args"] if word != "--online"]
        for case in failing
        if "--online" in case["args"]
    ]
    assert offline and [args for args in offline if cli("check", *args).code == 0] == []
