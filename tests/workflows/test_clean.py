"""`clean`."""

import shutil

import pytest

from envlock.system.cache import CacheFolder, cache_in_use
from envlock.system.settings import cache_dir
from tests.support.bases import derive
from tests.support.images import publish, solve, succeed

HASH = "a" * 64


def plant(*paths):
    files = [cache_dir() / path for path in paths]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x" * 1000)
    return files


def test_the_caches_go_and_what_envlock_did_not_put_there_stays(cli):
    own = plant(
        f"files/{HASH}",
        f"wheels/{HASH}/a.whl",
        f"layers/blobs/{HASH}",
        f"layers/keys/{HASH}.json",
        f"trials/python3.11/{HASH}/a.py",
    )
    others = plant("notes.txt", "files/thesis.tex", "packages/app/main.py", "run/hub/model.bin")
    others.append(cli.write("kept", ".envlock/local/originals/a"))
    (CacheFolder.WHEELS.path / ("b" * 64)).symlink_to(others[-1].parent)

    assert "would free 5." in cli("clean", "--dry-run").out
    assert all(file.exists() for file in own)

    ran = cli("clean")
    assert ran.code == 0 and "freed 5." in ran.out and "--models" in ran.out
    assert not any(file.exists() for file in own)
    assert all(file.exists() for file in others)

    assert succeed(cli, "clean", "--models")["caches"] == [
        {"folder": str(CacheFolder.RUN.path), "size": 1000}
    ]


def test_nothing_goes_while_a_build_runs_or_for_a_mistyped_file(cli):
    (file,) = plant(f"files/{HASH}")
    with cache_in_use():
        assert cli("clean").code == 3
    assert cli("clean", "-f", "nope.toml").code == 2
    assert file.exists()


@pytest.mark.engine
@pytest.mark.both_stores
def test_only_this_folders_unneeded_images_go(cli, engine, local_base, tmp_path_factory, monkeypatch):
    def build(code, *flags):
        cli.write(code, "app/main.py")
        return succeed(cli, "build", "--network=none", *flags)["id"]

    wheelhouse = tmp_path_factory.mktemp("wheelhouse")
    publish(wheelhouse, wheelhouse)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(wheelhouse))
    cli.write("", "app/main.py")
    solve(cli, local_base, image='copy = [{ from = "app", to = "/cleaned" }]', packages=())

    recorded = build("recorded")
    succeed(cli, "record", "v1")
    shared = build("shared")
    clone = shutil.copytree(cli.folder, tmp_path_factory.mktemp("clone"), dirs_exist_ok=True)
    succeed(cli, "build", "--network=none", "-f", clone / "env.lock.toml")
    renamed = build("renamed")
    engine("tag", renamed, "mine:1")
    derived = derive(engine, renamed, "derived:1")
    unneeded = build("unneeded", "--tag", "old:1")
    current = build("current")

    planned = succeed(cli, "clean", "--dry-run")["images"]
    assert engine.inspect(unneeded)
    freed = succeed(cli, "clean")["images"]

    assert freed == planned
    assert [image["id"] for image in freed if "envlock-" not in image["name"]] == [unneeded]
    assert engine.run("image", "inspect", unneeded).returncode
    assert "envlock-work" not in engine("images")
    assert all(map(engine.inspect, (recorded, shared, renamed, derived, current, local_base)))
