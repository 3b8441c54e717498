"""`render --devcontainer`."""

import json

import pytest

from tests.support.sources import project_files, write_files
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

USUAL = ".devcontainer/devcontainer.json"
BESIDE = ".devcontainer/envlock/devcontainer.json"


def read(path):
    return json.loads(path.read_text().partition("\n")[2])


def test_the_editor_builds_todays_lock_and_sees_todays_code(cli, index, solve):
    make_wheel(index.pypi, "setuptools", "80.0")
    make_wheel(index.pypi, "six", "1.0")
    write_files(cli.folder, {"Dockerfile": "FROM ours"})
    write_files(cli.folder / "code", project_files("ours"))
    solve.locks(torch=False, more='project = "code"')
    assert cli("render", "--devcontainer", "--check").code == 1

    assert cli("render", "--devcontainer").code == 0

    written = read(cli.folder / USUAL)
    assert written["hostRequirements"] == {"gpu": "optional"}
    assert written["initializeCommand"][-2:] == ["--tag", written["image"]]
    assert written["remoteEnv"] == {"PYTHONPATH": "${containerWorkspaceFolder}/code"}
    solve.locks("six", torch=False, more='project = "code"')
    assert cli("render", "--devcontainer", "--check").code == 0


@pytest.mark.parametrize("theirs", [USUAL, ".devcontainer.json"])
def test_a_teams_own_file_stays_even_under_force(cli, index, solve, theirs):
    solve.locks(torch=False)
    own = cli.write("{}", theirs)

    ran = cli("render", "--devcontainer", "--force", "--json")
    assert [file["path"] for file in ran.json["files"]] == [BESIDE]

    edited = (cli.folder / BESIDE).read_text().replace("ms-python.python", "our.extension")
    cli.write(edited, BESIDE)
    assert cli("render", "--devcontainer", "--force").code == 2
    assert (own.read_text(), (cli.folder / BESIDE).read_text()) == ("{}", edited)
