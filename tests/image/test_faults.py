"""Engines that are missing, dead or killed, and builds that are interrupted."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envlock.containers.engine import Engine
from envlock.image.build.run import find_builder
from envlock.model.errors import SurroundingsError
from envlock.model.versions import Dotted
from envlock.system.settings import Settings, cache_dir
from tests.support.bases import root_archive
from tests.support.engine import start_engine
from tests.support.images import solve
from tests.support.podman import start_podman

SLOW_STEP = 'steps = ["echo step-$((6 * 7)); exec sleep 86{}"]'


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def heed_signals():
    """A test run in the background, or under nohup, would hand these down as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def start_slow_build(tmp_path, network="--network=none", *flags):
    """A real process, returned once its slow step runs."""
    (tmp_path / "scratch").mkdir()
    build = subprocess.Popen(
        [sys.executable, "-m", "envlock", "build", network, *flags],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        start_new_session=True,
        preexec_fn=heed_signals,
    )
    log = tmp_path / ".envlock" / "build.log"
    while not (log.exists() and "step-42" in log.read_text()):
        assert build.poll() is None, build.stderr.read()
        time.sleep(0.1)
    return build


def assert_no_files_left(cli):
    assert not list(cache_dir().glob("contexts/*/*"))
    assert not list((cli.folder / "scratch").iterdir())
    assert not (cli.folder / ".envlock" / "builds").exists()


def assert_nothing_left(cli, sleep):
    assert_no_files_left(cli)
    deadline = time.monotonic() + 20
    while subprocess.run(["pgrep", "-xf", f"sleep 86{sleep}"], capture_output=True).stdout:
        assert time.monotonic() < deadline, "the build's step still runs"
        time.sleep(0.1)


@pytest.mark.engine
def test_ctrl_c_in_a_docker_build(cli, engine, local_base, wheelhouse):
    solve(cli, local_base, image=SLOW_STEP.format(f".1{os.getpid()}"))
    build = start_slow_build(cli.folder)

    os.killpg(build.pid, signal.SIGINT)

    said = build.communicate(timeout=60)[1]
    assert (build.returncode, said.splitlines()[-1]) == (130, "error: interrupted")
    assert_nothing_left(cli, f".1{os.getpid()}")
    assert "envlock-unchecked" not in engine("images")


@pytest.mark.engine
def test_ctrl_c_in_a_podman_build(cli, wheelhouse, monkeypatch):
    with start_podman() as podman:
        monkeypatch.setenv("ENVLOCK_ENGINE", podman.command)
        podman.import_base("standin:base")
        step = f"RUN echo step-$((6 * 7)); exec sleep 86.2{os.getpid()}"
        cli.write(f"{{% block setup %}}ENV A=1\n{step}{{% endblock %}}", "slow.j2")
        solve(cli, "standin:base", rest='[build]\ntemplate = "slow.j2"')
        build = start_slow_build(cli.folder)

        os.killpg(build.pid, signal.SIGINT)

        build.communicate(timeout=60)
        assert build.returncode == 130
        assert not podman("ps", "--all", "--external", "--quiet")
        assert_nothing_left(cli, f".2{os.getpid()}")


@pytest.mark.engine
def test_an_engine_that_stops_during_the_build_and_stays_dead(cli, wheelhouse, monkeypatch):
    with start_engine() as docker:
        for name, value in docker.env.items():
            monkeypatch.setenv(name, value)
        docker("import", "--change=ENV CUDA_VERSION=12.6.3", root_archive(), "standin:base")
        solve(cli, "standin:base", image='steps = ["while echo step-$((6 * 7)); do sleep 0.2; done"]')
        build = start_slow_build(cli.folder)

        os.kill(int((docker.folder / "pid").read_text()), signal.SIGTERM)

        said = build.communicate(timeout=90)[1]
    assert build.returncode == 3, said
    assert "Traceback" not in said
    assert_no_files_left(cli)
    monkeypatch.setenv("ENVLOCK_ENGINE", "docker")
    again = cli("build")
    assert again.code == 3
    assert "the container engine does not answer" in again.err


def test_no_engine_at_all(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SurroundingsError, match="docker or podman is not on PATH"):
        Engine.find(Settings())


def test_an_engine_that_hangs_is_given_up(tmp_path):
    with pytest.raises(SurroundingsError, match="no answer"):
        Engine.find(Settings(engine=program(tmp_path / "docker", "exec sleep 60"), timeout=0.2))


def test_a_client_without_buildx_gives_way_to_one_that_can_build(tmp_path, monkeypatch):
    new = program(tmp_path / "new/docker", '[ "$1" = --version ] && echo "Docker version 28.2.2"')
    old = program(tmp_path / "old/docker", 'echo "Docker version 20.10.24+dfsg1"')
    engine = Engine(new, "docker", Dotted("20.10.24"))

    monkeypatch.setenv("PATH", str(Path(new).parent))
    with pytest.raises(SurroundingsError, match="lacks the buildx plugin"):
        find_builder(engine)
    monkeypatch.setenv("PATH", f"{Path(new).parent}:{Path(old).parent}")
    assert find_builder(engine).command[0] == old


@pytest.mark.engine
def test_a_container_that_outlives_its_time_is_removed(engine, local_base):
    found = Engine.find(Settings())

    assert found.run(local_base, ["sleep", "600"], timeout=1).timed_out

    assert found.run(local_base, ["sh", "-c", "cat; exit 7"], stdin=b"fed")[:2] == (7, b"fed")
    assert not engine("ps", "--all", "--quiet", f"--filter=label=envlock.container={os.getpid()}")
