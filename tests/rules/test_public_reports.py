"""Stacks from public bug reports. The outcomes are as reported there; the codes are model-labelled."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def load(name):
    return [json.loads(line) for line in (Path(__file__).parents[1] / "data" / name).read_text().splitlines()]


def cases(name, wanted=bool):
    params = []
    for case in filter(wanted, load(name)):
        marks = [pytest.mark.pypi] if "--online" in case["args"] else []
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
        *cases("more_verdicts.jsonl", lambda case: is_sampled(case) and "cannot_tell" not in case),
        *cases("package_verdicts.jsonl"),
    ],
)
def test_a_sampled_report_gets_the_reported_verdict(cli, case):
    ran = cli("check", *case["args"], "--json")
    assert ran.json["verdict"] == case["verdict"], ran.json["findings"]
    assert case["verdict"] == "works" or case["code"] in ran.codes("error")


@pytest.mark.parametrize(
    "case", cases("more_verdicts.jsonl", lambda case: is_sampled(case) and "cannot_tell" in case)
)
def test_a_report_that_lacks_a_deciding_fact_is_unknown_as_the_manual_says(cli, case):
    ran = cli("check", *case["args"], "--json")
    undecided = [finding["code"] for finding in ran.json["findings"] if finding["undecided"]]
    assert (ran.code, ran.json["verdict"]) == (4, "unknown")
    assert case["cannot_tell"] in undecided

    manual = (Path(__file__).parents[2] / "docs/reference/rules.md").read_text()
    limits = manual.partition("## What `check` cannot tell")[2]
    assert f"`{case['cannot_tell']}`" in limits


@pytest.mark.slow
def test_no_failing_stack_is_called_working_for_want_of_the_index(cli):
    failing = (case for case in load("more_verdicts.jsonl") if case["verdict"] == "fails")
    offline = [
        [word for word in case["args"] if word != "--online"]
        for case in failing
        if "--online" in case["args"]
    ]
    assert offline and [args for args in offline if cli("check", *args).code == 0] == []
