import os
import subprocess
import sys

import pytest

from tests.support.standin_engine import StandinEngine
from tests.support.wheels import make_wheel

TOP = """\
name = "trainer"
torch = false
pools = [{ name = "h100", gpus = ["H100"], driver = "580" }]
python.packages = ["tqdm"]
"""


@pytest.fixture(scope="session")
def _solved_text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved")
    make_wheel(folder / "wheels", "tqdm", "4.0")
    (folder / "env.lock.toml").write_text(TOP)
    own = {f"ENVLOCK_{name}_DIR": str(folder / name) for name in ("CONFIG", "CACHE", "DATA")}
    command = [sys.executable, "-m", "envlock", "solve", "--no-registry", "--wheelhouse=wheels"]
    done = subprocess.run(command, cwd=folder, env=os.environ | own, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return (folder / "env.lock.toml").read_text()


@pytest.fixture
def standin(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return StandinEngine(tmp_path_factory.mktemp("client"), monkeypatch)


@pytest.fixture
def built(cli, standin, _solved_text):
    """Writes a solved file, with more keys that need no solve, and gives the stand-in engine its image."""

    def write(keys=""):
        cli.file.write_text(_solved_text.replace(TOP, f"{TOP}{keys}\n"))
        standin.add_image_of(cli.file)

    return write
