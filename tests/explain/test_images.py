"""Messages from public reports of broken images. The codes are model-labelled."""

import json
from pathlib import Path

import pytest

from envlock.api import explain

CASES = [json.loads(line) for line in Path(__file__).with_name("images.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["source"].partition(".com/")[2])
def test_the_first_cause_is_the_reported_one(case):
    assert explain(None, log=case["log"]).causes[0].code == case["code"]
