"""Messages from public reports, each with its link. The codes are model-labelled; null means unrelated."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from envlock.explain.causes import causes_of
from envlock.explain.symptoms import read_log
from envlock.model.stack import Stack
from envlock.workflows.explain import explain

pytestmark = pytest.mark.slow


def load(name):
    return [json.loads(line) for line in Path(__file__).with_name(name).read_text("utf-8").splitlines()]


CASES, REPORTS = load("cases.jsonl"), load("reports.jsonl")


def codes(log):
    return [finding.code for finding in explain(None, log=log).findings]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_each_case_has_its_cause_among_the_first_three(cli, case):
    ran = cli("explain", "-", "--json", stdin=case["log"])
    assert (ran.code, ran.json["verdict"]) == (1, "fails")
    assert case["code"] in ran.codes()[:3]


@pytest.mark.parametrize(
    ("log", "code"),
    [
        (
            "Because vllm==0.7.3 depends on torch==2.5.1 and you require torch==2.8.0",
            "package-torch-mismatch",
        ),
        ("Because torchvision==0.20.1+cu121 depends on torch==2.5.1 and you require", "companion-mismatch"),
    ],
)
def test_a_pin_of_torch_is_found_in_uvs_words_too(log, code):
    assert codes(log) == [code]


def test_each_report_has_its_cause_among_the_first_three():
    found = {report["log"]: codes(report["log"])[:3] for report in REPORTS}
    wrong = [r for r in REPORTS if (r["code"] not in found[r["log"]] if r["code"] else found[r["log"]])]
    assert wrong == []


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "2026-01-31T12:00:00.1234567Z ",
        "train\tRun tests\t2026-01-31T12:00:00.1234567Z ",
        "2026-01-31T12:00:00.123456789+00:00 stderr F ",
        "[rank3]: ",
        "#12 3.456 ",
        "1.181 ",
        "17: ",
        "E       ",
        "trainer-1  | ",
        "\u2502 ",
        "> ",
        "\x1b[1;36m(EngineCore_DP0 pid=123)\x1b[0;0m ERROR 01-31 12:00:00 [core.py:708] ",
        "[rank0]:E0131 12:00:00.866000 747 torch/_inductor/runtime.py:533] ",
        "Jan 31 12:00:00 node7 python[4242]: ",
    ],
)
def test_a_prefix_on_every_wrapped_line_changes_no_answer(prefix):
    for case in CASES:
        wrapped = "\r\n".join(
            prefix + line for line in textwrap.wrap(case["log"], 27, break_on_hyphens=False)
        )
        assert codes(wrapped) == codes(case["log"]), wrapped


def test_lines_cut_in_the_middle_of_words_change_no_answer():
    for case in CASES:
        assert case["code"] in codes("\n".join(re.findall(".{1,17}", case["log"])))[:3]


def test_every_wording_is_found_and_leads_to_described_causes(facts):
    symptoms = {row["symptom"]: row for row in facts.rows("error_symptoms")}
    for row in facts.rows("error_wordings"):
        text = re.sub(r"\{(.*?)(?:\|.*?)?\}", r"\1", row["wording"])
        text = text.replace("#", "7.5").replace("~", "x").replace("*", "and so on")
        sightings, _ = read_log([text], facts)
        assert row["source"]
        assert bool(causes_of(sightings, Stack(), facts)) == bool(symptoms[row["symptom"]]["causes"]), text
    assert {name for row in symptoms.values() for name in row["overrides"].split()} <= set(symptoms)


def test_the_manual_lists_every_cause(facts):
    manual = (Path(__file__).parents[2] / "docs/reference/findings.md").read_text()
    assert [row["code"] for row in facts.rows("error_causes") if f"`{row['code']}`" not in manual] == []


def test_every_hint_names_described_causes(facts):
    named = {code for row in facts.rows("error_hints") for code in row["causes"].split()}
    assert named and named <= {row["code"] for row in facts.rows("error_causes")}
