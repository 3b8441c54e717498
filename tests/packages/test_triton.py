"""Triton is pinned by torch, so it follows torch and never leads it."""

import pytest

from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow

ON_PYPI = {"gpu": "H100", "driver": "570", "torch": 'source = "pypi"'}
ARM = "cp312-cp312-manylinux_2_28_aarch64"


@pytest.fixture
def releases(index):
    make_torch(index.pypi, "2.3.1", "cu121", local=False)
    for torch, triton in [("2.8.0", "3.4.0"), ("2.10.0", "3.6.0")]:
        make_torch(index.pypi, torch, "cu128", local=False, requires=[f"triton=={triton}"])
    for version in ("3.4.0", "3.6.0", "3.9.0"):
        make_wheel(index.pypi, "triton", version)
    make_wheel(index.pypi, "server", "1.0", requires=["torch<2.9"])


@pytest.mark.parametrize("triton", ["triton>=2", "triton>=2; sys_platform == 'linux'"])
def test_asking_for_triton_does_not_hold_torch_back(releases, solve, triton):
    assert solve.locks(triton, **ON_PYPI) == {"torch": "2.10.0", "triton": "3.6.0"}

    assert solve.again("--upgrade", "triton").code == 0
    assert solve.versions == {"torch": "2.10.0", "triton": "3.6.0"}


def test_a_package_that_limits_torch_still_gets_the_newest_that_it_allows(releases, solve):
    ran = solve("server", "triton>=2; sys_platform == 'linux'", **ON_PYPI)

    assert solve.versions == {"server": "1.0", "torch": "2.8.0", "triton": "3.4.0"}
    assert "with server 1.0, the newest torch is 2.8.0" in ran.out


@pytest.mark.parametrize(("on_pypi", "home"), [("3.5.0", "pytorch"), ("3.3.1", "pypi")])
def test_on_arm_it_comes_from_pytorchs_index_only_if_pypi_has_no_wheel(index, solve, on_pypi, home):
    theirs = index.pytorch("cu128")
    library = {"torch/lib/libtorch_python.so": b"\0sm_90 sm_100\0"}
    make_torch(theirs, "2.7.1", "cu128", requires=["triton==3.3.1"], files=library, tag=ARM)
    make_wheel(theirs, "triton", "3.3.1", tag=ARM)
    make_wheel(index.pypi, "triton", "3.3.1", tag="cp312-cp312-manylinux_2_28_x86_64")
    make_wheel(index.pypi, "triton", on_pypi, tag=ARM)

    solve.locks(gpu="GH200", driver="570", torch='version = "2.7.1+cu128"')

    triton = solve.lock.packages["triton"]
    assert (triton.version, triton.index) == ("3.3.1", home)
    assert solve.again().json["changed"] is False
