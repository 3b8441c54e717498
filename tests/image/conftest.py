import pytest

from tests.support.bases import push
from tests.support.images import publish
from tests.support.index import Index


@pytest.fixture(scope="package")
def _shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _read_each_base_once(_own_settings, _shared_cache, monkeypatch):
    monkeypatch.setenv("ENVLOCK_CACHE_DIR", str(_shared_cache))


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    """A loopback index that asks for a password, and has torch's +cu126 build on a page of its own."""
    with Index(tmp_path_factory.mktemp("served") / "index", auth=("builder", "s3cr3t-Index/Key")) as served:
        publish(served.pypi, served.pytorch("cu126"))
        yield served.use(monkeypatch)


@pytest.fixture
def wheelhouse(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("wheelhouse")
    publish(folder, folder)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(folder))
    return folder


@pytest.fixture(scope="package")
def golden(engine, registry, standin_base):
    """The stand-in base as a team would keep it: under a name that tells nothing of it."""
    return push(engine, standin_base.name, f"{registry}/golden/cuda:12")
