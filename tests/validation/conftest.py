import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.support.fatbins import fatbin, library
from tests.support.images import publish
from tests.support.wheels import LINUX, make_wheel

POOLS = """
name = "proved"

[[pools]]
name = "hopper"
gpus = ["H100"]
driver = "580.95.05"

[[pools]]
name = "ampere"
gpus = ["A100"]
driver = "560.35.03"
"""


@pytest.fixture(scope="session")
def _build(engine, registry, local_base, tmp_path_factory):
    """Solves and builds a project once, and returns its folder."""
    wheels, home = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("home")
    publish(wheels, wheels)
    files = {"everywhere/__init__.py": "", "everywhere/_C.so": library(fatbin("sm_80", "sm_90"))}
    make_wheel(wheels, "everywhere", "1.0", files=files, tag=LINUX)
    env = {f"ENVLOCK_{name}_DIR": str(home / name) for name in ("CONFIG", "CACHE", "DATA")}
    env = {**os.environ, **env, "ENVLOCK_WHEELHOUSE": str(wheels)}

    def build(text, *flags):
        folder = tmp_path_factory.mktemp("project")
        file = folder / "env.lock.toml"

        def envlock(*args):
            done = subprocess.run(
                [sys.executable, "-m", "envlock", *args], cwd=folder, env=env, capture_output=True
            )
            assert done.returncode == 0, (done.stdout + done.stderr).decode()[-3000:]

        file.write_text(f'{text}\n[image]\nbase = "{local_base}"\n')
        envlock("solve", "--no-registry")
        envlock("build", "--network", "none", *flags)
        return folder

    return build


@pytest.fixture(scope="session")
def _with_torch(_build):
    return _build(f'{POOLS}\n[torch]\nversion = "2.14.1+cu126"\n[python]\npackages = ["tqdm", "everywhere"]')


@pytest.fixture(scope="session")
def _without_torch(_build, registry):
    return _build(
        f'torch = false\n{POOLS}\n[python]\npackages = ["tqdm"]', "--tag", f"{registry}/proved:1", "--push"
    )


class Built:
    """A built project, copied into the test's folder."""

    def __init__(self, cli, source):
        shutil.copytree(source, cli.folder, dirs_exist_ok=True)
        cli.folder.chmod(0o755)
        self.file = cli.file
        (record,) = (cli.folder / ".envlock" / "builds").iterdir()
        self.build = json.loads(record.read_text())

    def add(self, text):
        """Add tables that bear on neither the lock nor the image."""
        self.file.write_text(self.file.read_text().replace("[image]", f"{text}\n[image]", 1))

    def add_to_pool(self, name, keys):
        self.file.write_text(self.file.read_text().replace(f'name = "{name}"', f'name = "{name}"\n{keys}', 1))


@pytest.fixture
def with_torch(cli, engine, _with_torch):
    """Its torch is a stand-in that imports and computes nothing."""
    return Built(cli, _with_torch)


@pytest.fixture
def without_torch(cli, engine, _without_torch):
    """Pushed to the loopback registry. With the stand-in driver, it passes in full."""
    return Built(cli, _without_torch)


@pytest.fixture
def job():
    """Runs `envlock run` as a process of its own, since a job's log goes straight to its output."""

    def run(*flags, **env):
        command = [sys.executable, "-m", "envlock", "run", *map(str, flags)]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture
def interrupted(engine):
    """Runs a command, and presses Ctrl-C once its container is up. Returns the exit code and the message."""

    def run(*flags, command="validate", is_up=lambda: engine("ps", "--quiet")):
        with subprocess.Popen(
            [sys.executable, "-m", "envlock", command, *flags],
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell that starts the tests in the background has them ignore the signal.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while process.poll() is None and not is_up():
                time.sleep(0.05)
            os.killpg(process.pid, signal.SIGINT)
            said = process.communicate()[1]
        return process.returncode, said.strip()

    return run
