import pytest

from tests.packages.conftest import index as index
from tests.packages.conftest import solve as solve
from tests.support.osv import Osv


@pytest.fixture(autouse=True)
def osv(monkeypatch):
    with Osv() as service:
        yield service.use(monkeypatch)
