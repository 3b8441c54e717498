"""One lock, one image."""

import os
import shutil

import pytest

from tests.support.images import solve, succeed
from tests.support.podman import start_podman

pytestmark = pytest.mark.engine


def test_podman_gives_one_id_in_separate_stores_from_separate_folders(cli, engine, registry, golden, index):
    text = 'a "b" \\ $HOME <<EOF'
    cli.write("print(1)", "app/main.py")
    layers = f"apt = ['make']\ncopy = [{{ from = 'app', to = '/app' }}]\nenv = {{ NOTE = '{text}' }}"
    solve(cli, golden.name, image=layers)
    elsewhere = cli.folder / "another" / "checkout"
    shutil.copytree(cli.folder / "app", elsewhere / "app", copy_function=shutil.copyfile)
    shutil.copyfile(cli.file, elsewhere / cli.file.name)
    (elsewhere / "app" / "main.py").chmod(0o600)

    with start_podman() as podman, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVLOCK_ENGINE", podman.command)
        first = succeed(cli, "build", "--tag", f"{registry}/by/podman:1", "--push")
        script = "printenv NOTE && make --version && python -v -c 'import torch, email.parser' 2>&1"
        shown = podman("run", "--rm", "--network=none", first["tag"], "sh", "-c", script)
        assert succeed(cli, "validate", "--no-gpu")["partial"]
        assert not podman("ps", "--all", "--external", "--quiet")
    with start_podman() as podman:
        usual = os.umask(0o077)
        try:
            second = succeed(cli, "build", "-f", elsewhere / cli.file.name, "--engine", podman.command)
        finally:
            os.umask(usual)

    assert first["id"] == second["id"]
    assert shown.startswith(f"{text}\nGNU Make")
    assert "torch/__pycache__" in shown
    assert "code object from /" not in shown
    assert first["digest"] == second["digest"]
    engine("pull", first["pushed"])
    assert engine.inspect(first["pushed"])["Id"] == first["id"]


def test_verify_names_the_file_that_differs(cli, engine, local_base, wheelhouse):
    solve(cli, local_base, image='steps = ["date +%N > /etc/built-at"]')

    ran = cli("build", "--verify", "--network=none", "--json", "--tag", "unsteady:1")

    assert (ran.code, ran.json["differing"], ran.json["tag"]) == (1, ["/etc/built-at"], None)
    assert "/etc/built-at" in ran.json["findings"][0]["message"]
    assert "unsteady" not in engine("images")
