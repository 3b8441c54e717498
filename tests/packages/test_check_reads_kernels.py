"""`check --online` passes no wheel that `inspect` would refuse."""

import random

import pytest

from tests.support.fatbins import cubin, fatbin, library
from tests.support.wheels import LINUX, make_library, make_wheel

pytestmark = pytest.mark.slow


def with_kernels(index, name, *targets, needed=("libcudart.so.12",), requires=(), isa=(8, 5)):
    files = {f"{name}/_C.so": library(fatbin(*targets, isa=isa), needed=needed)}
    return make_wheel(index.pypi, name, "1.0", files=files, tag=LINUX, requires=requires)


def check(cli, gpu, *packages, driver="570"):
    named = [word for package in packages for word in ("--package", package)]
    return cli("check", "--gpu", gpu, "--driver", driver, "--python", "3.12", *named, "--online", "--json")


@pytest.mark.parametrize("needed", [["libcudart.so.12"], []], ids=["shared runtime", "static runtime"])
@pytest.mark.parametrize(
    ("gpu", "errors"), [("T4", ["package-needs-newer-gpu"]), ("A10", []), ("B200", ["gpu-too-new"])]
)
def test_the_verdict_is_inspects(cli, index, needed, gpu, errors):
    wheel = with_kernels(index, "fast", "sm_80", "sm_90", needed=needed)

    ran = check(cli, gpu, "fast")

    assert ran.codes("error") == errors
    assert ran.code == cli("inspect", str(wheel), "--gpu", gpu, "--driver", "570").code


def test_ptx_that_the_driver_cannot_compile_fails(cli, index):
    with_kernels(index, "fast", "compute_80", isa=(8, 8))
    assert check(cli, "H100", "fast", driver="550").codes("error") == ["ptx-newer-than-driver"]


def test_a_dependency_that_lacks_the_gpu_leaves_the_verdict_open(cli, index):
    with_kernels(index, "fast", "sm_80")
    make_wheel(index.pypi, "front", "1.0", requires=["fast"])

    ran = check(cli, "T4", "front")

    assert (ran.json["verdict"], ran.codes("warning")) == ("unknown", ["dependency-mismatch"])
    assert check(cli, "A100", "front").code == 0


def test_a_backend_that_its_parent_can_do_without_counts_only_if_it_is_named(cli, index):
    files = {"vllm_flash_attn_2_cuda.so": library(fatbin("sm_80"), needed=["libcudart.so.12"])}
    make_wheel(index.pypi, "backend", "1.0", files=files, tag=LINUX)
    make_wheel(index.pypi, "front", "1.0", requires=["backend"])

    assert check(cli, "T4", "front").code == 0
    assert check(cli, "T4", "backend").codes("error") == ["package-needs-newer-gpu"]


def test_a_dependency_that_only_its_name_ties_to_cuda_is_read_too(cli, index):
    make_wheel(index.pypi, "helper-cu12", "1.0")
    make_wheel(index.pypi, "front", "1.0", requires=["helper-cu12"])
    assert check(cli, "T4", "front").json["verdict"] == "works"


def test_two_library_wheels_that_overwrite_each_other_fail_as_in_solve(cli, index):
    for major in (12, 13):
        make_library(index.pypi, f"nvidia-nvshmem-cu{major}", "3.0", "libnvshmem_host.so.3")
        make_wheel(index.pypi, f"user{major}", "1.0", requires=[f"nvidia-nvshmem-cu{major}"])
    assert check(cli, "H100", "user12", "user13", driver="580").codes("error") == ["library-conflict"]


def test_many_small_kernels_take_few_requests_and_are_read_once(cli, index):
    noise = random.Random(1).randbytes
    files = {f"many/{n}.cubin": cubin("sm_90") + noise(8000) for n in range(300)}
    wheel = make_wheel(index.pypi, "many", "1.0", files=files)

    def requests():
        index.requests.clear()
        assert check(cli, "H100", "many").code == 0
        ours = [path for path, headers in index.requests if "envlock" in headers["User-Agent"]]
        return ours.count(f"/simple/{wheel.name}")

    assert 0 < requests() < 30
    assert requests() == 0
