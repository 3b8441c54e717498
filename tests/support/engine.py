"""A real Docker engine with its own socket and store.

It has no bridge and leaves the firewall alone, so builds and containers use `--network host` or `none`.

There are two: Debian 12's Docker, with the classic image store, and a current one with containerd's. They
differ in ids, exports and speed. `pytest --store=containerd` gives the `engine` fixture the second, and
`make test` runs the tests marked `both_stores` on each.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cli import lacking
from tests.support.tools import TOOLS, need_tool, serving

STORES = ("classic", "containerd")
_CURRENT_DOCKER = TOOLS / "docker-containerd"


def pytest_addoption(parser):
    parser.addoption(
        "--store", choices=STORES, default="classic", help="the image store of the tests' Docker"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "both_stores: depends on the image store, so it runs on both Dockers")


class Docker:
    """Call it as the command line: `engine("image", "ls")` returns what was printed."""

    def __init__(self, folder, store):
        self.folder = folder
        self.store = store
        self.env = {
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "DOCKER_CONFIG": str(folder / "config"),
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def run(self, *args, **options):
        command = [self.folder / "bin" / "docker", *map(str, args)]
        return subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True, **options)

    def __call__(self, *args, **options):
        done = self.run(*args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def inspect(self, image):
        return json.loads(self("image", "inspect", image))[0]

    def shell(self, image, script):
        """What a script prints in a container with no network."""
        return self("run", "--rm", "--network", "none", "--entrypoint", "sh", image, "-c", script)

    def containers(self):
        return self("ps", "--all", "--quiet").split()


def _client_of(daemon):
    """The client that came with the daemon: an unrelated one on PATH may be unable to use its BuildKit."""
    beside = Path(daemon).resolve().parent.parent / "bin" / "docker"
    return beside if beside.exists() else need_tool("docker")


def _prepare_classic(folder):
    """Put Debian 12's client and the daemon's settings in `folder`, and return the daemon."""
    daemon = need_tool("dockerd")
    (folder / "bin" / "docker").symlink_to(_client_of(daemon))
    (folder / "daemon.json").write_text("{}")
    return daemon


def _prepare_containerd(folder):
    """Put a current Docker's programs and the daemon's settings in `folder`, and return the daemon."""
    if not (_CURRENT_DOCKER / "installed").exists():
        lacking("a current Docker, from .ci/install.d/engine_containerd.sh")
    for program in (_CURRENT_DOCKER / "usr" / "bin").iterdir():
        (folder / "bin" / program.name).symlink_to(program)

    plugins = folder / "config" / "cli-plugins"
    plugins.parent.mkdir()
    plugins.symlink_to(_CURRENT_DOCKER / "usr" / "libexec" / "docker" / "cli-plugins")

    settings = {"features": {"containerd-snapshotter": True}, "userland-proxy": False}
    (folder / "daemon.json").write_text(json.dumps(settings))
    return _CURRENT_DOCKER / "usr" / "sbin" / "dockerd"


@contextmanager
def start_engine(store="classic"):
    """A new engine with an empty store. Put its `env` in the environment to have envlock use it."""
    if os.geteuid() != 0:
        lacking("root, to start dockerd")
    # Not pytest's folder: a socket's path may have only about 100 characters.
    folder = Path(tempfile.mkdtemp(prefix="dockerd-"))
    (folder / "bin").mkdir()
    daemon = {"classic": _prepare_classic, "containerd": _prepare_containerd}[store](folder)
    docker = Docker(folder, store)
    command = [
        *(daemon, "--host", docker.env["DOCKER_HOST"], "--config-file", folder / "daemon.json"),
        *("--data-root", folder / "store", "--exec-root", folder / "run", "--pidfile", folder / "pid"),
        *("--containerd-namespace", folder.name.replace("_", "x")),
        *("--bridge=none", "--iptables=false", "--ip-forward=false", "--shutdown-timeout=2"),
    ]
    try:
        # The daemon finds its own containerd on PATH.
        env = os.environ | docker.env
        with serving(command, folder / "log", lambda: docker.run("version").returncode == 0, env=env):
            assert ("io.containerd.snapshotter" in docker("info")) == (store == "containerd")
            yield docker
    finally:
        # A container on the host's network leaves that namespace mounted here.
        subprocess.run(["umount", folder / "run" / "netns" / "default"], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def engine(pytestconfig):
    """One engine for the whole run, and the environment that points envlock at it."""
    with start_engine(pytestconfig.getoption("store")) as docker, pytest.MonkeyPatch.context() as patch:
        for name, value in docker.env.items():
            patch.setenv(name, value)
        patch.delenv("DOCKER_CONTEXT", raising=False)
        yield docker


@pytest.fixture(autouse=True)
def _no_other_engine(request, tmp_path_factory, monkeypatch):
    """A test that did not ask for `engine` finds none running, and none of the user's credentials."""
    if "engine" not in request.fixturenames:
        nowhere = tmp_path_factory.getbasetemp() / "none"
        monkeypatch.setenv("DOCKER_HOST", f"unix://{nowhere}")
        monkeypatch.setenv("DOCKER_CONFIG", str(nowhere))
