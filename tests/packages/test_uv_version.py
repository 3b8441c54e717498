"""envlock reads uv's messages, which a minor release of uv may reword."""

import tomllib
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.docs import ROOT


def test_no_uv_is_allowed_that_is_newer_than_the_series_under_test():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (uv,) = (each for each in map(Requirement, dependencies) if each.name == "uv")
    tested = Version(version("uv"))

    assert tested in uv.specifier
    assert Version(f"{tested.major}.{tested.minor + 1}") not in uv.specifier
