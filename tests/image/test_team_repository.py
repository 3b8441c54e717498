"""`image.repository`: pushing to it, and taking images and layers from it."""

import shutil

import pytest

from envlock.containers.registry.client import Registry
from envlock.project.judging import open_locked
from envlock.system.settings import Settings
from tests.support.hosted_registry import HostedRegistry
from tests.support.images import project_text, solve, succeed
from tests.support.tools import free_port
from tests.support.upgrades import edit
from tests.support.wheels import make_wheel

COPY = 'copy = [{ from = "app", to = "/app" }]'


def become_an_empty_runner(cli, engine, monkeypatch, image=None):
    shutil.rmtree(cli.folder / ".envlock" / "builds")
    monkeypatch.setenv("ENVLOCK_CACHE_DIR", str(cli.folder / f"cache-{free_port()}"))
    if image:
        engine("rmi", "--force", image)


def wheels_fetched(index):
    names = {path.rpartition("/")[2].partition("-")[0] for path, _ in index.requests if path.endswith(".whl")}
    index.requests.clear()
    return names


def tagged(repository, tag):
    return Registry(repository, Settings()).digest(tag)


@pytest.mark.engine
def test_an_empty_runner_fetches_only_the_wheels_that_changed(
    cli, engine, registry, golden, index, monkeypatch
):
    repository = f"{registry}/team/runner"
    # With a variable of its own, it is an image that no other test has left in the engine.
    solve(cli, golden.name, image=f'repository = "{repository}"\nenv = {{ TEST = "empty runner" }}')
    first = succeed(cli, "build", "--push", "--no-load")
    assert first["pushed"] == f"{repository}:{first['lock_id'][7:19]}@{first['digest']}"
    assert engine.run("image", "inspect", first["id"]).returncode

    make_wheel(index.pypi, "tqdm", "4.2")
    succeed(cli, "solve", "--upgrade", "tqdm")
    become_an_empty_runner(cli, engine, monkeypatch)
    index.requests.clear()
    second = succeed(cli, "build", "--push", "--no-load")

    fetched = wheels_fetched(index)
    assert "tqdm" in fetched and not fetched & {"torch", "nvidia_cuda_runtime_cu12"}
    assert tagged(repository, "newest") == second["digest"] != first["digest"]

    afresh = succeed(cli, "build", "--push", "--no-load", "--no-cache")
    assert "torch" in wheels_fetched(index)
    assert (afresh["digest"], afresh["taken_from"]) == (second["digest"], None)


@pytest.mark.engine
@pytest.mark.both_stores
def test_the_pushed_image_is_pulled_only_for_the_same_lock_and_files(
    cli, engine, registry, golden, wheelhouse, monkeypatch
):
    cli.write("print('first')", "app/main.py")
    solve(cli, golden.name, image=f'repository = "{registry}/team/pulled"\n{COPY}')
    pushed = succeed(cli, "build", "--network=none", "--push", "--no-load")
    hidden = wheelhouse.rename(cli.folder / "hidden")
    wheelhouse.mkdir()

    become_an_empty_runner(cli, engine, monkeypatch)
    (record,) = succeed(cli, "validate", "--no-gpu")["records"]
    assert record["image_digests"] == [pushed["digest"]]
    assert succeed(cli, "record", "v1")["point"]["image"]["digest"] == pushed["digest"]

    become_an_empty_runner(cli, engine, monkeypatch, record["image_id"])
    assert cli("run", "--no-gpu", "--network=none", "--", "python", "/app/main.py").code == 0

    become_an_empty_runner(cli, engine, monkeypatch, record["image_id"])
    assert pushed["digest"] in cli("validate", "--on=kubernetes", "--dry-run").out
    assert not (cli.folder / ".envlock" / "builds").exists()
    assert succeed(cli, "build", "--network=none")["taken_from"] == pushed["pushed"]

    # Other code is another image, whose packages still need no wheel.
    cli.write("print('second')", "app/main.py")
    assert cli("validate", "--no-gpu", "--json").code == 1
    edited = succeed(cli, "build", "--network=none")
    assert edited["taken_from"] is None
    assert engine.shell(edited["tag"], "python /app/main.py && python -c 'import torch'") == "second"
    assert any(hidden.iterdir())


@pytest.mark.engine
def test_immutable_tags_and_a_silent_repository_stop_no_build(
    cli, engine, registry, golden, wheelhouse, monkeypatch
):
    with HostedRegistry(registry) as hosted:
        hosted.immutable = True
        cli.write(f'{{"auths": {{"{hosted.host}": {{"username": "ci", "password": "first"}}}}}}', "auth.json")
        monkeypatch.setenv("REGISTRY_AUTH_FILE", str(cli.folder / "auth.json"))
        cli.write("1", "app/main.py")
        solve(cli, golden.name, image=f'repository = "{hosted.host}/team/fixed"\n{COPY}')
        succeed(cli, "build", "--network=none", "--push", "--no-load")
        # The base's repository is named by another host, so its layer had to be sent.
        assert max(hosted.received) > 10**7

        cli.write("2", "app/main.py")
        second = cli("build", "--network=none", "--push", "--no-load", "--json")
        assert second.code == 0 and "tag-not-moved" in second.codes("warning")

    offline = cli("build", "--network=none", "--json")
    assert (offline.code, offline.json["digest"]) == (0, second.json["digest"])
    assert "taking nothing from image.repository" in offline.err
    assert cli("build", "--network=none", "--push").code == 3


def test_the_repository_is_not_in_the_lock_id(cli):
    cli.file.write_text(project_text("nvidia/cuda:12.6.3-base-ubuntu24.04"))
    succeed(cli, "solve", "--stack-only", "--no-registry")
    before = open_locked(cli.file).lock_id

    edit(cli.file, "[image]", '[image]\nrepository = "registry.example.com/ml/trainer"')

    assert open_locked(cli.file).lock_id == before


@pytest.mark.parametrize(
    "name", ["registry.example.com/trainer:v1", "trainer", "https://example.com/a", "A/B"]
)
def test_what_is_no_repository_is_bad_input(cli, name):
    cli.file.write_text(project_text("nvidia/cuda:12.6.3-base-ubuntu24.04", f'repository = "{name}"'))
    ran = cli("solve", "--stack-only", "--no-registry")
    assert ran.code == 2 and "image.repository" in ran.err
