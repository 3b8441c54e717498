"""After a rollback the lock is fresh, or the exit code and the message say what is left to do."""

import shutil

import pytest

from envlock.lockfile.masking import PLACEHOLDER, mask, unmask
from tests.support.images import succeed
from tests.support.sources import commit_all, project_files, write_files
from tests.support.upgrades import built, edit, solved, top, validated
from tests.support.wheels import make_wheel

TOP = 'torch = false\n[[pools]]\ngpus = ["H100"]\ndriver = "580"\n[python]\n'


@pytest.fixture
def six(index):
    make_wheel(index.pypi, "setuptools", "80.0")
    for version in ("1.16.0", "1.17.0"):
        make_wheel(index.pypi, "six", version)


def solve(cli):
    succeed(cli, "solve", "--no-registry")


def texts(cli, *names):
    return [(cli.folder / name).read_bytes() for name in ("env.lock.toml", *names)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [["good"], []], ids=["by name", "bare"])
def test_requirements_files_come_back_and_what_they_held_is_saved(cli, six, name):
    cli.write(TOP + 'requirements = ["requirements.in"]')
    cli.write("-r more/pins.in\n", "requirements.in")
    pins = cli.write("six==1.16.0  # ours\n", "more/pins.in")
    solve(cli)
    succeed(cli, "record", "good")
    good = texts(cli, "requirements.in", "more/pins.in")
    edit(pins, "1.16.0", "1.17.0")
    solve(cli)
    later = texts(cli, "requirements.in", "more/pins.in")

    assert succeed(cli, "rollback", *name, "--dry-run")["restored_files"] == ["more/pins.in"]
    assert texts(cli, "requirements.in", "more/pins.in") == later

    assert "restored more/pins.in" in cli("rollback", *name).out
    assert texts(cli, "requirements.in", "more/pins.in") == good
    assert cli("solve", "--check").code == 0

    succeed(cli, "rollback")
    assert texts(cli, "requirements.in", "more/pins.in") == later


@pytest.mark.slow
def test_an_unsolved_edit_of_a_requirements_file_is_not_lost(cli, six):
    cli.write(TOP + 'requirements = ["r.txt"]')
    listed = cli.write("six==1.16.0\n", "r.txt")
    solve(cli)
    succeed(cli, "record", "good")
    listed.write_text("six==1.17.0\n")

    succeed(cli, "rollback", "good")
    assert listed.read_text() == "six==1.16.0\n"
    assert cli("rollback", "--json").codes("error") == ["lock-stale"]
    assert listed.read_text() == "six==1.17.0\n"


@pytest.mark.slow
@pytest.mark.parametrize("clone", [False, True], ids=["here", "in a clone"])
def test_a_bare_rollback_undoes_the_edit_with_its_solve(cli, six, clone):
    cli.write(TOP + 'packages = ["six==1.16.0"]')
    solve(cli)
    agreed = texts(cli)
    edit(cli.file, '["six==1.16.0"]', '["six==1.17.0"]')
    if clone:
        edited = cli.file.read_bytes()
        for text in (*agreed, edited):
            cli.file.write_bytes(text)
            commit_all(cli.folder)
        shutil.rmtree(cli.folder / ".envlock")
    solve(cli)

    succeed(cli, "rollback")
    assert texts(cli) == agreed
    assert cli("solve", "--check").code == 0


@pytest.mark.slow
def test_a_rollback_to_a_stale_lock_fails(cli, six):
    cli.write(TOP + 'packages = ["six==1.16.0"]')
    solve(cli)
    shutil.rmtree(cli.folder / ".envlock")
    edit(cli.file, '["six==1.16.0"]', '["six==1.17.0"]')
    solve(cli)

    ran = cli("rollback", "--json")
    assert (ran.code, ran.codes("error")) == (1, ["lock-stale"])


@pytest.mark.slow
def test_a_file_outside_the_folder_is_named_and_left_alone(cli, six):
    cli.write(TOP + 'requirements = ["../r.txt"]', "app/env.lock.toml")
    shared = cli.write("six==1.16.0\n", "r.txt")
    succeed(cli, "solve", "--no-registry", "-f", "app/env.lock.toml")
    shared.write_text("six==1.17.0\n")
    succeed(cli, "solve", "--no-registry", "-f", "app/env.lock.toml")

    ran = cli("rollback", "-f", "app/env.lock.toml")
    assert (ran.code, shared.read_text()) == (1, "six==1.17.0\n")
    assert "in ../r.txt, change `six==1.17.0` at line 1 to `six==1.16.0`" in ran.out


@pytest.mark.engine
def test_with_a_changed_pyproject_the_image_comes_back_and_the_lines_are_named(
    cli, six, index, engine, local_base
):
    cli.write(TOP + f'project = "."\n[image]\nbase = "{local_base}"\n')
    write_files(cli.folder, project_files("ours", requires=["six==1.16.0"]))
    solve(cli)
    image = engine("image", "inspect", "--format", "{{.Id}}", local_base)
    built(cli.file, image)
    tag = succeed(cli, "record", "good")["point"]["image"]["tag"]
    write_files(cli.folder, project_files("ours", requires=["six==1.17.0"], more="[tool.ruff]\nfix = true\n"))
    edit(cli.folder / "pyproject.toml", "[build-system]", "# Ours.\n[build-system]")
    solve(cli)
    theirs = (cli.folder / "pyproject.toml").read_bytes()

    ran = cli("rollback", "good", "--json")

    (problem,) = [finding for finding in ran.json["findings"] if finding["severity"] == "error"]
    assert (ran.code, ran.json["image"]["current"], engine.inspect(tag)["Id"]) == (1, True, image)
    assert 'at line 9 to `dependencies = ["six==1.16.0"]`' in problem["fix"]
    assert "Ours" not in problem["fix"]
    assert (cli.folder / "pyproject.toml").read_bytes() == theirs


SECRET_TEXTS = [
    'packages = ["x @ https://u:CANARY@example.com/x-1-py3-none-any.whl", "six"]',
    'packages = ["x @ https://example.com/x-1-py3-none-any.whl?token=CANARY"]',
    "env = { A = '1', HF_TOKEN = 'CANARY' }\n[image.env]\nHF_TOKEN = \"CANARY2\"",
    'env = {HF_TOKEN="CANARY"}',
    'steps = ["login --password CANARY", """\nWANDB_API_KEY=CANARY2 sync\n"""]',
    "--extra-index-url https://u:CANARY@example.com/simple  # it's ours\nsix",
    "--extra-index-url=https://example.com/simple?key=CANARY\r\nsix\r\n",
]


@pytest.mark.parametrize("text", SECRET_TEXTS)
def test_a_secret_is_masked_and_comes_back_from_a_file_that_holds_it(text):
    masked = mask(text)

    assert "CANARY" not in masked
    assert mask(masked) == masked
    assert unmask(masked, ["nothing", text.replace("six", "rich")]) == text


def test_a_file_without_secrets_is_not_masked():
    text = (
        'env = { TOKENIZERS_PARALLELISM = "false" }  # ***\npackages = ["t @ git+ssh://git@example.com/t"]\n'
    )

    assert mask(text) == text


def committed_texts(cli):
    return "".join(path.read_text() for path in cli.folder.glob(".envlock/points/*"))


@pytest.mark.slow
def test_a_point_holds_no_secret_and_a_rollback_loses_none(cli):
    cli.write(TOP + 'packages = ["six==1.16.0"]')
    succeed(cli, "solve", "--stack-only")
    succeed(cli, "record", "plain")
    edit(cli.file, "[python]", '[build]\nenv = { HF_TOKEN = "CANARY" }\n[python]')
    succeed(cli, "solve", "--stack-only")
    succeed(cli, "record", "secret")
    with_secret = texts(cli)
    edit(cli.file, '["six==1.16.0"]', '["six==1.17.0"]')
    succeed(cli, "solve", "--stack-only")

    succeed(cli, "rollback", "secret")
    assert texts(cli) == with_secret
    succeed(cli, "rollback", "plain")
    succeed(cli, "rollback")
    assert texts(cli) == with_secret
    assert "CANARY" not in committed_texts(cli)

    succeed(cli, "rollback", "plain")
    ran = cli("rollback", "secret", "--json")
    assert (ran.code, ran.codes("error")) == (1, ["rollback-secret-missing"])
    assert f'HF_TOKEN = "{PLACEHOLDER}"' in cli.file.read_text()


@pytest.mark.slow
def test_a_rollback_to_an_image_that_failed_validation_fails(cli):
    built(solved(cli, top()))
    validated(cli.file, verdict="fails")
    succeed(cli, "record", "bad")

    ran = cli("rollback", "bad", "--json")
    assert (ran.code, ran.codes("error")) == (1, ["rollback-failed-validation"])
