import pytest

from envlock.catalog.tables import Catalog
from tests.support.cli import Cli

pytest_plugins = [
    "tests.support.engine",
    "tests.support.registry",
    "tests.support.bases",
    "tests.support.driver",
]


@pytest.fixture(autouse=True)
def _own_settings(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's envlock folders."""
    home = tmp_path_factory.mktemp("user")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"ENVLOCK_{name}_DIR", str(home / name.lower()))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """envlock's command line, run in this process in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path, capsys, monkeypatch)


@pytest.fixture(scope="session")
def facts():
    """The shipped catalog."""
    return Catalog()
