import json
import shutil
import subprocess
from pathlib import Path

import pytest

from envlock.history.saving import points_of, save_replaced
from envlock.project import Project
from tests.support.images import succeed
from tests.support.tools import need_tool
from tests.support.upgrades import IMAGE_ID, built, edit, solved, top, validated

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parent.parent / "formats" / "history"


def git(*args):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run([need_tool("git"), *who, *args], check=True, capture_output=True, text=True).stdout


def names(cli):
    return [point["name"] for point in cli("history", "--json").json["points"]]


def point_file(cli, name):
    return next(cli.folder.glob(f".envlock/points/*-{name}-*.json"))


def test_a_point_holds_the_whole_coordinate(cli, index, monkeypatch):
    solved(cli, top(rest='source = "pypi"'), flag="--no-registry")
    built(cli.file, pushed="registry.example.com/trainer@sha256:" + "2" * 64)
    validated(cli.file)
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    for name, value in {"ACTOR": "ada", "RUN_ID": "7", "REPOSITORY": "ml/env"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://git.example.com")

    point = succeed(cli, "record", "v1", "-m", "known good")["point"]
    assert (point["lacks"], point["note"], point["image"]["id"]) == ([], "known good", IMAGE_ID)
    assert point["image"]["pushed"].endswith("2" * 64)
    assert point["origin"]["who"] == "ada"
    assert point["origin"]["commit"] == git("rev-parse", "HEAD").strip()
    assert point["origin"]["ci_run"] == "https://git.example.com/ml/env/actions/runs/7"
    assert point["coordinate"]["hosts"][0]["driver"] == "535.104.05"
    assert point["coordinate"]["arch_list"] == "8.0+PTX"
    assert point["validated_on"] == ["a100-01 (NVIDIA A100-SXM4-80GB)"]


def test_the_rendered_files_come_back_as_they_were(cli, index):
    solved(cli, top(), flag="--no-registry")
    succeed(cli, "render", "--out", "then")
    succeed(cli, "record", "v1")
    edit(cli.file, "2.6.0+cu124", "2.7.1+cu126")
    succeed(cli, "rollback", "v1", "--out", "now")
    for name in ("Dockerfile", "requirements.txt"):
        assert Path("now", name).read_bytes() == Path("then", name).read_bytes()
    succeed(cli, "rollback", "v1", "--out", "now")
    own = cli.write("FROM scratch\n", "now/Dockerfile")
    assert (cli("rollback", "v1", "--out", "now").code, own.read_text()) == (2, "FROM scratch\n")


def test_a_point_is_marked_with_what_it_lacks_and_can_be_completed(cli, index):
    solved(cli, top(), flag="--no-registry")
    ran = cli("record", "v1", "--json")
    assert (ran.code, ran.codes()) == (0, ["point-lacks-image", "point-lacks-validation"])
    assert "lacks image, validation" in cli("history").out
    assert not succeed(cli, "record", "v1")["created"]

    built(cli.file)
    validated(cli.file, partial=True)
    assert succeed(cli, "record", "v1")["point"]["lacks"] == ["validation"]
    validated(cli.file)
    assert succeed(cli, "record", "v1")["point"]["lacks"] == []


def test_a_name_never_comes_to_mean_another_file_or_image(cli):
    solved(cli, top())
    built(cli.file)
    succeed(cli, "record", "v1")
    built(cli.file, "sha256:" + "3" * 64)
    assert "with another image" in cli("record", "v1").err
    solved(cli, top("2.7.1+cu126"))
    ran = cli("record", "v1")
    assert (ran.code, "with another file" in ran.err, names(cli)) == (2, True, ["v1"])


def test_a_stale_lock_is_not_recorded(cli):
    edit(solved(cli, top()), "2.6.0+cu124", "2.7.1")
    ran = cli("record", "v1", "--json")
    assert (ran.code, ran.codes()) == (1, ["lock-stale"])


def test_rollback_with_no_name_undoes_the_last_solve_and_then_itself(cli):
    solved(cli, top(">=2.6,<2.7"))
    assert cli("rollback").code == 2
    edit(cli.file, ">=2.6,<2.7", ">=2.6")
    succeed(cli, "solve", "--stack-only")
    before = cli.file.read_bytes()
    succeed(cli, "solve", "--stack-only", "--upgrade", "torch")
    after = cli.file.read_bytes()
    assert after != before

    assert succeed(cli, "rollback", "--dry-run")["changed"] is False
    assert cli.file.read_bytes() == after
    succeed(cli, "rollback")
    assert cli.file.read_bytes() == before
    succeed(cli, "rollback")
    assert cli.file.read_bytes() == after


def test_what_build_pins_does_not_hide_the_solve_before_it(cli):
    before = solved(cli, top()).read_bytes()
    succeed(cli, "solve", "--stack-only", "--upgrade", "python")
    save_replaced(Project(cli.file))
    edit(cli.file, "\npython = ", f'\nbase_digest = "{IMAGE_ID}"\npython = ')
    succeed(cli, "rollback")
    assert cli.file.read_bytes() == before


@pytest.mark.parametrize("wreck", [b"<<<<<<< HEAD\n", b"\xff\xfe[\x00", b"", None])
def test_rollback_restores_a_wrecked_file_and_keeps_the_wreck(cli, wreck):
    good = solved(cli, top()).read_bytes()
    succeed(cli, "record", "v1")
    cli.file.unlink() if wreck is None else cli.file.write_bytes(wreck)
    saved = succeed(cli, "rollback", "v1")["saved_as"]
    assert cli.file.read_bytes() == good
    if wreck is not None:
        assert "rollback-unreadable" in cli("rollback", saved, "--json").codes()
        assert cli.file.read_bytes() == wreck


@pytest.mark.parametrize(
    ("then", "now", "code", "action", "words"),
    [
        (top(), top(a100="A100@580"), 0, "none", "leave the driver as it is"),
        (
            top("2.11.0+cu130", a100="A100@580"),
            top(),
            1,
            "set-driver",
            "upgrade the driver from 535.104.05 to 580",
        ),
        (top(), top("2.11.0", a100="B200@580"), 1, "replace-image", "cannot run this image on any driver"),
        (
            top("2.8.0+cu128", a100="A100@550"),
            top("2.6.0+cu124", a100="A100@555"),
            1,
            "set-driver",
            "roll the driver back from 555 to 550",
        ),
    ],
    ids=["newer driver", "older driver", "newer GPU", "a driver that the gate refuses"],
)
def test_rollback_judges_todays_hosts(cli, then, now, code, action, words):
    good = solved(cli, then).read_bytes()
    succeed(cli, "record", "v1")
    solved(cli, now)
    ran = cli("rollback", "v1", "--json")
    assert (ran.code, ran.json["pools"][0]["action"], cli.file.read_bytes()) == (code, action, good)
    assert words in ran.json["pools"][0]["message"]


def test_with_no_engine_the_image_is_not_said_to_be_there(cli, index):
    solved(cli, top(), flag="--no-registry")
    succeed(cli, "record", "bare")
    assert succeed(cli, "rollback", "bare")["image"]["where"] == "never-built"
    built(cli.file)
    succeed(cli, "record", "v1")
    assert succeed(cli, "rollback", "v1")["image"]["where"] == "unknown"


@pytest.mark.parametrize("clash", [False, True])
def test_two_branches_that_each_record_merge_cleanly(cli, clash):
    solved(cli, top())
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "start")
    for branch, torch in (("left", "2.7.1+cu126"), ("right", "2.8.0+cu128")):
        git("checkout", "-b", branch, "main")
        solved(cli, top(torch))
        succeed(cli, "record", "v2" if clash else branch)
        git("checkout", "env.lock.toml")
        git("add", ".")
        git("commit", "-m", branch)
    git("merge", "left", "-m", "merge")

    left = next(p for p in succeed(cli, "history")["points"] if p["coordinate"]["torch"] == "2.7.1+cu126")
    if clash:
        ran = cli("rollback", "v2")
        assert ran.code == 2 and left["id"][:8] in ran.err
    succeed(cli, "rollback", left["id"][:8] if clash else "left")
    assert "2.7.1+cu126" in cli.file.read_text()


def test_a_checkout_that_converts_line_endings_harms_no_point(cli):
    good = solved(cli, top()).read_bytes()
    succeed(cli, "record", "v1")
    path = point_file(cli, "v1")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    cli.file.write_text("")
    succeed(cli, "rollback", "v1")
    assert cli.file.read_bytes() == good


@pytest.mark.parametrize(
    "tamper",
    [
        lambda text: text.replace("2.6.0", "2.6.1"),
        lambda text: text.replace('"who": "', '"who": "x'),
        lambda text: text.replace('"lacks"', '"lack"'),
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "[]",
        lambda text: '{"format": "1"}',
        lambda text: "[" * 100_000,
    ],
)
def test_a_tampered_point_is_detected_and_never_restored(cli, tamper):
    solved(cli, top())
    succeed(cli, "record", "v1")
    present = solved(cli, top("2.7.1+cu126")).read_bytes()
    succeed(cli, "record", "v2")
    path = point_file(cli, "v1")
    path.write_text(tamper(path.read_text()))

    for command in (["rollback", "v1"], ["diff", "v1"], ["plan", "--to", "v1"], ["history"]):
        ran = cli(*command, "--json")
        assert (ran.code, ran.codes()) == (1, ["history-tampered"])
    assert (cli.file.read_bytes(), names(cli)) == (present, ["v2"])
    succeed(cli, "solve", "--stack-only", "--upgrade", "python")
    succeed(cli, "rollback", "v2")


def test_a_point_passed_off_under_another_name_is_detected(cli):
    solved(cli, top())
    succeed(cli, "record", "bad")
    path = point_file(cli, "bad")
    path.rename(path.with_name(path.name.replace("bad", "good", 1)))
    assert cli("rollback", "good", "--json").codes() == ["history-tampered"]


def test_a_newer_format_is_refused_as_such(cli):
    solved(cli, top())
    succeed(cli, "record", "v1")
    path = point_file(cli, "v1")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 2}))
    ran = cli("rollback", "v1")
    assert ran.code == 2 and "format 2 is newer" in ran.err


@pytest.mark.parametrize("command", ["record", "rollback"])
@pytest.mark.parametrize(
    "name",
    ["../out", "../../out", "a/../../b", "a/b", "..", ".", "", "a\\b", "a\nb", "a\0b", "x" * 300, "é", "ABS"],
)
def test_a_name_cannot_reach_outside_the_state_folder(cli, command, name):
    path = solved(cli, top(), "deep/project/env.lock.toml")
    before = {each: each.is_file() and each.read_bytes() for each in cli.folder.rglob("*")}
    ran = cli(command, "-f", path, str(cli.folder / "out") if name == "ABS" else name)
    assert ran.code == 2 and "cannot name a point" in ran.err
    assert {each: each.is_file() and each.read_bytes() for each in cli.folder.rglob("*")} == before


def test_a_points_rendered_files_cannot_leave_the_folder_asked_for(cli):
    solved(cli, top())
    succeed(cli, "record", "v1")
    points = points_of(cli.file)
    points.add(points.find("v1").point._replace(name="made-up", rendered={"../escaped": ("x",)}))
    assert cli("rollback", "made-up", "--out", "out").code == 2
    assert not (cli.folder / "escaped").exists()


def test_two_files_in_one_folder_keep_their_own_points(cli):
    solved(cli, top())
    solved(cli, top("2.7.1+cu126"), "dev.toml")
    succeed(cli, "record", "v1", "-f", "dev.toml")
    succeed(cli, "solve", "-f", "dev.toml", "--stack-only", "--upgrade", "python")
    assert (names(cli), cli("rollback").code) == ([], 2)
    assert "belongs to dev.toml" in cli("rollback", "v1").err
    succeed(cli, "record", "v1")


def test_the_stored_samples_of_format_1_still_open(cli):
    shutil.copytree(SAMPLES, cli.folder / ".envlock")
    found = succeed(cli, "history")
    assert [(each["stage"], each["passed"]) for each in found["promotions"]] == [
        ("pool", True),
        ("canary", True),
    ]
    assert found["points"][0]["baseline_on"] == ["NVIDIA A100-SXM4-80GB"]
    succeed(cli, "rollback", "v1")
    assert 'torch = "2.6.0"' in cli.file.read_text()
