import itertools

import pytest

from tests.support.cli import Cli

pytest_plugins = [
    "tests.support.catalog",
    "tests.support.engine",
    "tests.support.registry",
    "tests.support.bases",
    "tests.support.driver",
]


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("users")
    return (folder / str(number) for number in itertools.count())


@pytest.fixture(autouse=True)
def _own_settings(homes, monkeypatch):
    """No test reads or writes the user's envlock folders."""
    home = next(homes)
    home.mkdir()
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"ENVLOCK_{name}_DIR", str(home / name.lower()))
    # `run` would mount these from the user's home.
    for name in ("HF_HOME", "TORCH_HOME", "TRITON_CACHE_DIR"):
        monkeypatch.setenv(name, str(home / name.lower()))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """envlock's command line, run in this process in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path, capsys, monkeypatch)
