"""What the first release stored still opens, and means the same.

That release wrote every sample in tests/formats/released-1. If a test here fails, change the code:
never solve or record a sample again.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

FORMATS = Path(__file__).parents[1] / "formats"
SAMPLES = FORMATS / "released-1"
LOCK_IDS = {
    "full": "sha256:8607d9081845daac8e29fd3df4055f48e088dbbd49d260e5c4abc48d5c9a946e",
    "extension": "sha256:b5295c87d0cd6022d0e578352e501e522f88fa2105fc5a1afb7ea3c84031b602",
    "stack-only": "sha256:33671f4474d35fd9c48a3a6bd0e67869976156d830790508c17bfd43aaeefb23",
    "points": "sha256:51d99daece1e9e43743e3dd190f6ab7bcf1ff7f54469695ba814f07a125adbcd",
    "bundle": "sha256:58b1892901a9923a3ee7f8678390922b8db001d35abcdf8e509c2aa59a07fdee",
}


def copy_sample(cli, name):
    shutil.copytree(SAMPLES / name, cli.folder, dirs_exist_ok=True)


def succeed(cli, *args):
    """Run a command that must exit with 0, and return its JSON."""
    ran = cli(*args, "--json")
    assert ran.code == 0, ran.out
    return ran.json


def pins_in(path):
    """Return the (requirement, hash) pairs of a requirements file."""
    pins = set(re.findall(r"^(\S+==\S+)[\s\\]+--hash=(\S+)", path.read_text(), re.MULTILINE))
    assert pins, f"{path} pins nothing"
    return pins


@pytest.mark.parametrize("name", LOCK_IDS)
def test_a_lock_keeps_its_id_and_is_up_to_date(cli, name):
    copy_sample(cli, name)

    succeed(cli, "solve", "--check")
    point = succeed(cli, "record", "today")["point"]

    assert point["coordinate"]["lock_id"] == LOCK_IDS[name]
    assert cli.file.read_bytes() == (SAMPLES / name / "env.lock.toml").read_bytes()


@pytest.mark.parametrize("name", ["full", "extension", "stack-only"])
def test_an_edit_still_makes_a_lock_stale(cli, name):
    copy_sample(cli, name)
    cli.file.write_text(cli.file.read_text().replace('"==2.10.0"', '"==2.9.1"', 1))

    assert cli("solve", "--check").code == 1


def test_an_edited_extension_still_makes_a_lock_stale(cli):
    copy_sample(cli, "extension")
    cli.write("// edited\n", "ops/ops.cu")

    assert cli("solve", "--check").code == 1


@pytest.mark.parametrize("name", ["full", "extension"])
def test_a_lock_renders_the_same_pins(cli, name):
    copy_sample(cli, name)

    rendered = succeed(cli, "render", "--out", "out")

    assert rendered["lock_id"] == LOCK_IDS[name]
    assert pins_in(cli.folder / "out" / "requirements.txt") == pins_in(SAMPLES / name / "requirements.txt")


def test_an_extension_is_built_with_the_same_pins(cli):
    copy_sample(cli, "extension")

    succeed(cli, "render", "--out", "out")

    (listed,) = (cli.folder / "out" / "envlock.d").glob("source-*/wheels.txt")
    hashes = re.compile(r"\b[0-9a-f]{64}\b")
    released = (SAMPLES / "extension" / "build-requirements.txt").read_text()
    assert sorted(hashes.findall(listed.read_text())) == sorted(hashes.findall(released)) != []


def test_points_keep_their_names_and_ids(cli):
    copy_sample(cli, "points")

    points = succeed(cli, "history")["points"]

    assert [(point["name"], point["id"], point["coordinate"]["lock_id"]) for point in points] == [
        ("v2", "12f1314237d510fb", LOCK_IDS["points"]),
        ("before-solve-2", "93c17bbacbc7d8c7", LOCK_IDS["full"]),
        ("v1", "7494ddb508980a28", LOCK_IDS["full"]),
    ]
    assert [point["name"] for point in points if point["current"]] == ["v2"]


def test_points_can_be_compared(cli):
    copy_sample(cli, "points")

    diff = succeed(cli, "diff", "v1", "v2")

    assert diff["elements"] == ["six"]
    (change,) = diff["changes"][0]["changes"]
    assert (change["old"], change["new"]) == ("1.16.0", "1.17.0")


@pytest.mark.parametrize("target", ["v1", "7494ddb508980a28"], ids=["name", "id"])
def test_a_rollback_restores_the_very_file(cli, target):
    copy_sample(cli, "points")

    succeed(cli, "rollback", target)

    assert cli.file.read_bytes() == (SAMPLES / "full" / "env.lock.toml").read_bytes()
    assert cli("solve", "--check").code == 0


def test_the_last_solve_can_be_undone(cli):
    copy_sample(cli, "points")

    point = succeed(cli, "rollback")["point"]

    assert point["name"] == "v1"
    assert 'six = { version = "1.16.0"' in cli.file.read_text()
    assert cli("solve", "--check").code == 0


def test_a_rollback_writes_the_files_that_the_point_rendered(cli):
    copy_sample(cli, "points")

    succeed(cli, "rollback", "v1", "--out", "out")

    restored = cli.folder / "out" / "requirements.txt"
    assert restored.read_text() == (SAMPLES / "full" / "requirements.txt").read_text()


def test_promotions_and_a_baseline_open(cli):
    shutil.copytree(FORMATS / "history", cli.folder / ".envlock")

    history = succeed(cli, "history")

    assert [promotion["stage"] for promotion in history["promotions"]] == ["pool", "canary"]
    assert history["points"][0]["baseline_on"] == ["NVIDIA A100-SXM4-80GB"]


def assert_holds(found, stored):
    """Assert that `found` has every value of `stored`. Its objects may have more keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value)
    elif isinstance(stored, list):
        for found_item, stored_item in zip(found, stored, strict=True):
            assert_holds(found_item, stored_item)
    else:
        assert found == stored


def test_a_snapshot_opens_with_every_value(cli):
    sample = FORMATS / "snapshot-1.json"
    stored = json.loads(sample.read_text())
    del stored["format"]

    assert_holds(succeed(cli, "snapshot", "--from", sample), stored)


def test_a_bundle_opens_and_its_files_match_its_lock(cli):
    copy_sample(cli, "bundle")

    ran = cli("bundle", "--verify", ".", "--json")

    # The sample leaves out uv's 40 MB executable, so that must be the only complaint.
    (error,) = [finding for finding in ran.json["findings"] if finding["severity"] == "error"]
    assert error["code"] == "bundle-incomplete"
    assert "inputs/uv" in error["message"]
    assert ran.json["lock_id"] == LOCK_IDS["bundle"]


def test_damage_to_a_bundle_is_still_found(cli):
    copy_sample(cli, "bundle")
    cli.write("other", "wheels/six-1.0-py3-none-any.whl")

    assert "bundle-mismatch" in cli("bundle", "--verify", ".", "--json").codes()
