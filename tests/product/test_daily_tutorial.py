"""The daily tutorial, with a real engine and pytest. torch, the base and the git host are stand-ins."""

import os
import subprocess
import sys

import pytest

from envlock.project.judging import open_locked
from envlock.workflows.build import built_image
from tests.support.bases import push
from tests.support.docs import ROOT, run_page
from tests.support.images import publish
from tests.support.sources import commit_all, project_files, write_files
from tests.support.wheels import LINUX, make_wheel

pytestmark = [pytest.mark.engine, pytest.mark.pypi]


def test_from_init_to_a_merge(cli, engine, registry, standin_base, tmp_path_factory, monkeypatch):
    wheels = tmp_path_factory.mktemp("wheels")
    publish(wheels, wheels)
    make_wheel(wheels, "numpy", "9.0", files={"numpy/bulk": os.urandom(2 * 10**6)}, tag=LINUX)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", wheels, "pytest", "setuptools"]
    subprocess.run(download, check=True, capture_output=True)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(wheels))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Tests")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")
    repository = write_files(tmp_path_factory.mktemp("tool"), project_files("tool"))
    commit_all(repository)
    text = (
        (ROOT / "docs/start/daily.md")
        .read_text()
        .replace("https://example.com/team/tool", f"file://{repository}")
    )
    base = push(engine, standin_base.name, f"{registry}/team/cuda:12")
    text = text.replace("nvidia/cuda:12.6.3-base-ubuntu24.04", base.name)
    # The engine of the tests has no bridge, and only a process of its own shows what a container prints.
    text = text.replace("$ envlock run ", "$ command envlock run --network host ")
    page = tmp_path_factory.mktemp("page") / "daily.md"
    page.write_text(text.replace("$ envlock build", "$ envlock build --network none"))

    assert run_page(cli, page)[-1] == "envlock why tqdm"

    assert cli("build", "-f", "dev.lock.toml", "--network=none").code == 0
    prod, dev = (
        engine.inspect(built_image(open_locked(name)).id)["RootFS"]["Layers"]
        for name in ("env.lock.toml", "dev.lock.toml")
    )
    assert prod[:5] == dev[:5]
