import json

import pytest

from envlock.lockfile.disk import read_document
from tests.support.index import Index


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVLOCK_RETRIES", "0")
    with Index(tmp_path / "index") as served:
        yield served.use(monkeypatch)


class Solver:
    """`envlock solve` for one pool. V100 on 550 gives 2.14.1+cu126, and H100 on 580 PyPI's 2.16.0+cu132."""

    def __init__(self, cli):
        self.cli = cli

    def write(self, *packages, gpu="V100", driver="550", torch="", python="3.12", more=""):
        head = "torch = false\n" if torch is False else ""
        top = f'{head}[[pools]]\ngpus = ["{gpu}"]\ndriver = "{driver}"\n'
        top += f'[python]\nversion = "{python}"\npackages = {json.dumps(packages)}\n{more}\n'
        top += "" if torch is False else f"[torch]\n{torch}\n"
        _, header, lock = (self.cli.file.read_text() if self.cli.file.exists() else "").partition("[lock]")
        self.cli.file.write_text(top + header + lock)

    def again(self, *flags):
        return self.cli("solve", "--no-registry", "--json", *flags)

    def __call__(self, *packages, flags=(), **keys):
        self.write(*packages, **keys)
        return self.again(*flags)

    def locks(self, *packages, **keys):
        ran = self(*packages, **keys)
        assert ran.code == 0, ran.out
        return self.versions

    @property
    def lock(self):
        return read_document(self.cli.file).lock

    @property
    def versions(self):
        return {name: package.version for name, package in self.lock.packages.items()}


@pytest.fixture
def solve(cli):
    return Solver(cli)
