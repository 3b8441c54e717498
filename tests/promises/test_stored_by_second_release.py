"""What the second release stored still opens, and means the same.

That release wrote tests/formats/released-2/team, from the wheels beside it. If a test here fails, change the
code: never solve or record the sample again.
"""

import shutil
from pathlib import Path

import pytest

from envlock.lockfile.disk import read_document
from tests.support.images import succeed
from tests.support.wheels import make_wheel

SAMPLE = Path(__file__).parents[1] / "formats" / "released-2"
LOCK_IDS = {
    "env.lock.toml": "sha256:32ae1a37faca1116b50b9c4ac9c72b92ff9e26461d1a1c226429d9f41a3c237e",
    "dev.lock.toml": "sha256:2b817b8334dc6116f1fb39bf348602db65a514fa368527d60a2ca72bc1d6fd04",
}


@pytest.fixture(autouse=True)
def _in_a_copy(cli):
    shutil.copytree(SAMPLE / "team", cli.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("name", LOCK_IDS)
def test_a_lock_keeps_its_id_and_is_up_to_date(cli, name):
    succeed(cli, "solve", "--check", "-f", name)

    assert succeed(cli, "render", "-f", name, "--out", "out")["lock_id"] == LOCK_IDS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", LOCK_IDS)
def test_the_next_solve_moves_no_package(cli, name, tmp_path_factory):
    wheels = shutil.copytree(SAMPLE / "wheels", tmp_path_factory.mktemp("newer") / "wheels")
    for package in ("rich", "tqdm", "pytest"):
        make_wheel(wheels, package, "8.0")
    before = read_document(cli.folder / name).lock.packages

    succeed(cli, "solve", "-f", name, "--no-registry", "--wheelhouse", wheels)

    assert read_document(cli.folder / name).lock.packages == before


def test_points_open(cli):
    assert [point["name"] for point in succeed(cli, "history")["points"]] == ["v2", "before-solve-2", "v1"]
    assert succeed(cli, "diff", "v1", "v2")["elements"] == ["six"]


def test_a_point_without_its_requirements_files_names_what_to_restore(cli):
    ran = cli("rollback", "v1")

    assert ran.code == 1
    assert "requirements.in" in ran.out and "it asked for six==1.16.0" in ran.out

    cli.write("-r more.in\nsix==1.16.0\n", "requirements.in")
    succeed(cli, "solve", "--check")
