import os
import shutil
import subprocess
import sys

import pytest

from tests.support.sources import make_sdist
from tests.support.wheels import make_torch, make_wheel

FILE = """
name = "drifted"

[[pools]]
name = "hopper"
gpus = ["H100"]
driver = "580.95.05"

[torch]
suffix = "cu126"

[python]
packages = ["app", "calc", "held==2.0", "plain"]  # what we need

[image]
base = "{base}"
"""
OWN_BACKEND = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
BACKEND = """
import zipfile

def build_wheel(folder, *args, **more):
    name, info = "plain-{version}-py3-none-any.whl", "plain-{version}.dist-info"
    with zipfile.ZipFile(folder + "/" + name, "w") as wheel:
        wheel.write("plain.py")
        wheel.write("PKG-INFO", info + "/METADATA")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(info + "/RECORD", "plain.py,,\\n" + info + "/METADATA,,")
    return name
"""


def publish(folder):
    """Each package drops or changes something in one release."""

    def release(name, version, code, **more):
        files = {f"{name}/__init__.py": f"__version__ = '{version}'\n{code}\n", **more.pop("files", {})}
        make_wheel(folder, name, version, files=files, **more)

    for version in ("1.0", "1.1"):
        release("lib", version, "def old(): pass", files={"lib/legacy.py": ""})
    for version in ("2.0", "2.1"):
        release("lib", version, "def new(): pass", files={"lib/modern/__init__.py": ""})
    release("app", "1.0", "", requires=["lib"], files={"app/start.py": "from lib import old\n"})

    for version in ("1.0", "1.1", "1.2"):
        release("calc", version, "def add(a, b): return a + b\ndef total(items): return sum(items)")
    for version in ("1.3", "1.4"):
        release("calc", version, "def add(a, b): return a - b")

    for version, code in {"1.0": "def old(): pass", "2.0": ""}.items():
        files = {
            "pyproject.toml": OWN_BACKEND,
            "backend.py": BACKEND.format(version=version),
            "plain.py": code,
        }
        make_sdist(folder, "plain", version, files=files)

    release("held", "1.0", "def old(): pass")
    release("held", "2.0", "", files={"calc/plugin.py": ""})
    release("einops", "1.0", "")
    release("stranger", "6.6", "")
    make_torch(folder, "2.13.0", files={"torch/jit.py": "def script(): pass"})
    make_torch(folder, "2.14.1", files={"torch/jit.py": ""})


@pytest.fixture(scope="session")
def _solved_and_built(engine, local_base, tmp_path_factory):
    """Return the project's folder, and the settings under which it was built."""
    wheels, home, folder = map(tmp_path_factory.mktemp, ("wheels", "home", "project"))
    publish(wheels)
    (folder / "env.lock.toml").write_text(FILE.format(base=local_base).lstrip())
    settings = {"ENVLOCK_WHEELHOUSE": str(wheels), "ENVLOCK_CACHE_DIR": str(home / "cache")}
    own = {"ENVLOCK_CONFIG_DIR": str(home), "ENVLOCK_DATA_DIR": str(home)}

    for words in (["solve", "--no-registry"], ["build", "--network", "none"]):
        command = [sys.executable, "-m", "envlock", *words]
        done = subprocess.run(command, cwd=folder, env=os.environ | settings | own, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()[-3000:]
    return folder, settings


@pytest.fixture
def drifted(cli, engine, _solved_and_built, monkeypatch):
    """The command line, in a copy of a built project whose packages have all drifted."""
    folder, settings = _solved_and_built
    shutil.copytree(folder, cli.folder, dirs_exist_ok=True)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return cli
