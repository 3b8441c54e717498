import sys

import pytest

from tests.packages.conftest import index as index
from tests.packages.conftest import solve as solve


@pytest.fixture(autouse=True)
def _this_python(monkeypatch):
    """uv finds the Python that runs the tests, and downloads none."""
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=":")
