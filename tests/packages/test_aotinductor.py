"""What `solve` and the build add for a team that requires AOTInductor."""

import subprocess

import pytest

from tests.support.sources import write_files
from tests.support.wheels import make_torch, make_wheel
from tests.tools.test_finish_script import SITE, finish

pytestmark = pytest.mark.slow

REQUIRED = '[policy]\ncapabilities = ["aoti"]'
H100 = {"gpu": "H100", "driver": "580"}


@pytest.mark.parametrize(
    ("torch", "suffix", "cuda", "wheels"),
    [
        ("2.11.0", "cu130", "13.0", ["runtime", "crt", "cccl"]),
        ("2.8.0", "cu128", "12.8", ["runtime-cu12", "nvcc-cu12", "cccl-cu12"]),
    ],
)
def test_the_headers_of_torchs_cuda_are_added_and_named_by_cuda_home(
    cli, index, solve, torch, suffix, cuda, wheels
):
    names = [f"nvidia-cuda-{part}" for part in wheels]
    make_torch(index.pypi, torch, suffix, local=False)
    make_wheel(index.pypi, "setuptools", "80.0")
    for name in names:
        make_wheel(index.pypi, name, f"{cuda}.88")
        make_wheel(index.pypi, name, "13.2.51")
    wish = f'version = "{torch}"\nsource = "pypi"'

    solve.locks(torch=wish, **H100)
    refused = cli("can", "aotinductor")
    assert refused.code == 1 and "CUDA's headers" in refused.out

    versions = solve.locks(more=REQUIRED, torch=wish, **H100)
    assert {versions[name] for name in names} == {f"{cuda}.88"}
    assert {"setuptools", "openssl", "g++"} <= solve.lock.system.keys()
    assert cli("can", "aotinductor").code == 0

    cli("render")
    dockerfile = (cli.folder / "Dockerfile").read_text()
    assert "CUDA_HOME=/opt/cuda" in dockerfile and "nvcc=none" in dockerfile


def test_headers_that_the_index_lacks_leave_the_verdict_open(index, solve):
    make_torch(index.pypi, "2.11.0", "cu130", local=False)

    ran = solve(more=REQUIRED, torch='version = "2.11.0"\nsource = "pypi"', **H100)

    assert ran.code == 4 and "nvidia-cuda-crt" in ran.out
    assert not solve.lock.runtime.cuda_headers


@pytest.mark.parametrize(
    ("gpu", "driver", "torch", "reason"),
    [("H100", "580", "2.5.1", "torch 2.6"), ("H100", "570", "2.15.0+cu126", "CUDA 13")],
)
def test_its_own_limits_and_those_of_torch_compile_hold(cli, gpu, driver, torch, reason):
    ran = cli("can", "aotinductor", "--gpu", gpu, "--driver", driver, "--torch", torch)

    assert ran.code == 1 and reason in ran.out


def test_a_library_compiles_with_the_joined_headers_and_links_a_driver_with_no_plain_name(tmp_path):
    files = {"runtime/include/cuda.h": '#include "crt/config.h"', "nvcc/include/crt/config.h": "int cu();"}
    write_files(tmp_path / SITE / "nvidia", files)
    write_files(tmp_path, {"driver.c": "int cu() { return 0; }"})
    write_files(tmp_path, {"model.c": "#include <cuda.h>\nint run() { return cu(); }"})

    finish(tmp_path, "nvcc=none")

    driver = "gcc -shared driver.c -o libcuda.so.1"
    model = "gcc -shared -fPIC model.c -Iopt/cuda/include -L. -Lopt/cuda/stubs -lcuda -Wl,--no-undefined"
    subprocess.run(f"{driver} && {model}", shell=True, cwd=tmp_path, check=True)
    assert not (tmp_path / "opt/cuda/bin").exists()
