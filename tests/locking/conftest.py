import pytest

from tests.support.apt import Archive
from tests.support.index import Index
from tests.support.tools import free_port
from tests.support.wheels import make_torch, make_wheel


@pytest.fixture(autouse=True)
def _no_docker_hub(monkeypatch):
    monkeypatch.setenv("ENVLOCK_REGISTRY_MIRROR", f"http://127.0.0.1:{free_port()}")


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    with Index(tmp_path_factory.mktemp("site") / "index") as index:
        make_torch(index.pytorch("cu126"))
        make_wheel(index.pypi, "rich", "1.0", requires=["six"])
        make_wheel(index.pypi, "six", "1.0")
        yield index.use(monkeypatch)


@pytest.fixture
def archive(tmp_path_factory):
    with Archive(tmp_path_factory.mktemp("archive")) as archive:
        archive.publish("tool", "1:1.0+b1", depends="libtool0, libc6")
        archive.publish("libtool0", "2.0~rc1")
        yield archive


@pytest.fixture
def project(cli, index):
    """Write a file with these lines under [image], and return the command line."""

    def write(image="", python="3.11", more=""):
        top = '[[pools]]\ngpus = ["H100"]\ndriver = "570"\n[torch]\nversion = "2.14.1+cu126"\n'
        text = f'{top}[python]\nversion = "{python}"\npackages = ["rich"]\n[image]\n{image}\n{more}\n'
        old = cli.file.read_text() if cli.file.exists() else ""
        cli.write(text + "".join(old.partition("[lock]")[1:]))
        return cli

    return write
