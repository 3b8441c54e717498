"""How an image names its base, and what it drops of it."""

import os
import subprocess

import pytest
from docker.auth import INDEX_NAME

from envlock.containers.engine import Engine
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.system.files import shipped
from envlock.system.settings import Settings
from envlock.workflows.own_files import why_not_current
from tests.support.bases import derive
from tests.support.images import project_text, solve, succeed

pytestmark = pytest.mark.slow

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("base", "pin", "expected"),
    [
        ("team/cuda:12", {"digest": DIGEST}, f"{INDEX_NAME}/team/cuda:12@{DIGEST}"),
        ("team/cuda:12", {}, f"{INDEX_NAME}/team/cuda:12"),
        ("team/cuda:12", {"local_id": DIGEST}, "team/cuda:12"),
        ("localhost:5000/cuda:12", {"digest": DIGEST}, f"localhost:5000/cuda:12@{DIGEST}"),
    ],
)
def test_the_dockerfile_names_the_registry_of_its_base(cli, wheelhouse, base, pin, expected):
    cli.write(project_text(base).replace(f'base = "{base}"', ""))
    succeed(cli, "solve", "--no-registry")
    document = Project(cli.file).document
    lock = document.lock.with_base(document.lock.base._replace(image=base, **pin))
    cli.file.write_text(document.with_lock(lock).text)

    succeed(cli, "render")

    assert f" {expected} AS base\n" in (cli.folder / "Dockerfile").read_text()


def test_a_slurm_node_pulls_by_the_full_name(tmp_path):
    podman = tmp_path / "podman"
    podman.write_text('#!/bin/sh\n[ "$1" = pull ] && echo "$@"\nexit 1\n')
    podman.chmod(0o755)
    script = (shipped("templates") / "slurm-node.sh").read_text()
    arguments = ["job", "--runtime=podman", "--image=team/app:1", "--full-name=hub.invalid/team/app:1"]

    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(
        ["sh", "-c", script, *arguments, "--", "true"], env=env, capture_output=True, text=True
    )

    assert "pull --quiet hub.invalid/team/app:1" in ran.stderr


@pytest.mark.engine
def test_the_compat_driver_stays_only_under_the_forward_policy(cli, engine, local_base, wheelhouse):
    script = (
        "cd /usr/local && mkdir -p cuda-12.6/compat && touch cuda-12.6/compat/libcuda.so.560.35.05"
        " && ln -s cuda-12.6 cuda && ln -s /usr/local/cuda-12.6 cuda-12"
    )
    base = derive(engine, local_base, "standin:compat", script=script)
    find = "find /usr/local/cuda/ -name 'libcuda*'"
    solve(cli, base)
    tag = succeed(cli, "build", "--network", "none")["tag"]
    assert engine.shell(tag, find) == ""

    solve(cli, base, rest='[policy]\ncompat = "forward"')

    assert (
        "policy.compat"
        in why_not_current(open_locked(cli.file), Engine.find(Settings()).require(tag)).message
    )
    assert succeed(cli, "build", "--network", "none")["tag"] == tag
    assert engine.shell(tag, find) == "/usr/local/cuda/compat/libcuda.so.560.35.05"
