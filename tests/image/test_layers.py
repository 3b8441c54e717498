"""Shared layers, a Dockerfile that builds as it stands, and a rollback that brings an image back."""

import os
from importlib.metadata import version
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.images import project_text, solve, succeed
from tests.support.podman import start_podman
from tests.support.wheels import LINUX, make_wheel

pytestmark = pytest.mark.engine

FILES = "find /opt /app -type f | sort | xargs sha256sum"
APP = "copy = [{ from = 'app', to = '/app' }]"


def layers(engine, image):
    return engine.inspect(image)["RootFS"]["Layers"]


@pytest.mark.both_stores
def test_two_images_that_share_wheels_share_their_layers(cli, engine, local_base, wheelhouse):
    make_wheel(wheelhouse, "rich", "1.0")
    make_wheel(wheelhouse, "numpy", "9.0", files={"numpy/bulk": os.urandom(2 * 10**6)}, tag=LINUX)
    solve(cli, local_base)
    first = layers(engine, succeed(cli, "build", "--network=none")["tag"])
    engine("builder", "prune", "--all", "--force")
    other = cli.write(project_text(local_base, packages=("numpy", "rich")), "other/env.lock.toml")
    succeed(cli, "solve", "-f", other)

    second = layers(engine, succeed(cli, "build", "-f", other, "--network=none")["tag"])

    # The base, CUDA's libraries, torch, Python, and numpy. Only the small packages differ.
    assert first[:5] == second[:5]
    assert first[5] != second[5]


def test_the_rendered_files_build_with_no_envlock(cli, engine, golden, index):
    cli.write("print(1)", "app/main.py")
    cli.write("", "app/__pycache__/main.pyc")
    executable = Path(find_uv_bin()).read_bytes()
    make_wheel(
        index.pypi, "uv", version("uv"), files={f"uv-{version('uv')}.data/scripts/uv": executable}, tag=LINUX
    )
    solve(cli, golden.name, image=APP)
    expected = engine.shell(succeed(cli, "build", "--network=host")["tag"], FILES)
    succeed(cli, "render")
    mirrors = f"INDEX_PYPI={index.url}\nINDEX_PYTORCH={index.torch_url}/cu126\n"
    secret = f"--secret=id=network,src={cli.write(mirrors, 'network')}"
    build = ("build", "--no-cache", "--network=host", secret, "--tag=localhost/as-rendered", cli.folder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_BUILDKIT", "1")
        engine(*build)
        assert engine.shell("localhost/as-rendered", FILES) == expected
        with start_podman() as podman:
            podman(*build, "--tls-verify=false")
            run = ("run", "--rm", "--pull=never", "--network=none", "localhost/as-rendered")
            assert podman(*run, "sh", "-c", FILES) == expected

        make_wheel(index.pypi, "tqdm", "4.0", files={"tqdm/__init__.py": os.urandom(8).hex()})
        engine("builder", "prune", "--all", "--force")
        changed = engine.run(*build)
    assert changed.returncode and "tqdm" in changed.stderr


@pytest.mark.both_stores
def test_a_rollback_brings_the_image_back_after_a_prune(cli, engine, local_base, wheelhouse):
    cli.write("print('good')", "app/main.py")
    solve(cli, local_base, image=APP)
    good = succeed(cli, "build", "--network=none")
    succeed(cli, "record", "v1")
    cli.write("broken(", "app/main.py")
    assert "image-outdated" in cli("validate", "--no-gpu", "--json").codes()
    assert succeed(cli, "build", "--network=none")["id"] != good["id"]
    assert "files" in succeed(cli, "diff", "v1")["elements"]
    engine("image", "prune", "--force")

    succeed(cli, "rollback", "v1")

    assert engine.inspect(good["tag"])["Id"] == good["id"]
    assert engine.shell(good["tag"], "python /app/main.py") == "good"
