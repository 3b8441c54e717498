"""A fix names a release only if that release has been resolved from the index."""

import pytest

from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow

OLD_TORCH = {"torch": 'version = "2.2.2"\nsource = "pypi"'}


def test_a_release_that_only_the_catalog_knows_is_not_offered(index, solve):
    make_torch(index.pypi, "2.2.2", "cu121", local=False)
    make_wheel(index.pypi, "numpy", "2.1.0")

    (finding,) = solve("numpy==2.1.0", **OLD_TORCH).json["findings"]
    assert finding["fix"] == "leave numpy out, since no other release or torch was found to fit"

    make_wheel(index.pypi, "numpy", "1.26.4")
    (finding,) = solve("numpy==2.1.0", **OLD_TORCH).json["findings"]
    assert 'use "numpy==1.26.4"' in finding["fix"]


def test_with_pytorchs_index_down_the_torch_offered_is_one_that_pypi_has_and_the_packages_allow(index, solve):
    index.faults["/whl/"] = 503
    make_wheel(index.pypi, "server", "1.0", requires=["torch<2.8"])
    assert 'source = \\"pypi\\"' not in solve("server").out

    for version, suffix in [("2.7.1", "cu126"), ("2.10.0", "cu128")]:
        make_torch(index.pypi, version, suffix, local=False)
    ran = solve("server")

    assert ran.code == 3 and "which gives torch 2.7.1+cu126" in ran.out
    assert solve.locks("server", torch='source = "pypi"')["torch"] == "2.7.1"
