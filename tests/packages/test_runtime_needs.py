"""nvcc, RDMA and the catalog's other needs, for the packages and for the team's own project."""

import pytest

from tests.support.sources import project_files, write_files
from tests.support.wheels import make_library, make_torch, make_wheel

pytestmark = pytest.mark.slow

H100 = {"gpu": "H100", "driver": "580"}
CUDA_13 = {**H100, "torch": 'version = "2.11.0"\nsource = "pypi"'}
NVCC_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-cccl")
RDMA = {"libibverbs1", "ibverbs-providers"}
MANUAL = '[image]\nsystem = "manual"'


@pytest.fixture(autouse=True)
def _published(index):
    make_library(index.pypi, "nvidia-nccl-cu13", "2.28.9", "libnccl.so.2")
    make_torch(index.pypi, "2.11.0", "cu130", local=False, requires=["nvidia-nccl-cu13"])
    for name in NVCC_WHEELS:
        make_wheel(index.pypi, name, "13.0.88")
        make_wheel(index.pypi, name, "13.2.51")
    make_wheel(index.pypi, "gsplat", "1.0")
    make_wheel(index.pypi, "setuptools", "80.0")


def test_runtime_nvcc_adds_the_nvcc_of_torchs_cuda_and_false_leaves_it_out(solve):
    versions = solve.locks(more="[build]\nruntime_nvcc = true", **CUDA_13)
    assert {versions[name] for name in NVCC_WHEELS} == {"13.0.88"}
    assert (solve.lock.runtime.nvcc, solve.lock.runtime.compiler) == ("wheels", True)

    versions = solve.locks("gsplat", more="[build]\nruntime_nvcc = false", **CUDA_13)
    assert not versions.keys() & set(NVCC_WHEELS)
    assert solve.lock.runtime.nvcc is None


def test_rdma_follows_nccl_unless_the_file_says_otherwise(solve):
    solve.locks(**CUDA_13)
    assert solve.lock.system.keys() == RDMA

    solve.locks(more="[image]\nrdma = false", **CUDA_13)
    assert not solve.lock.system

    solve.locks(more="[image]\nrdma = true", torch=False, **H100)
    assert solve.lock.system.keys() == RDMA


def test_with_manual_only_what_the_packages_cannot_do_without_leaves_the_verdict_open(solve):
    ran = solve(more=MANUAL, **CUDA_13)
    assert ran.code == 0 and "libibverbs1" in ran.out

    assert solve(more=f"{MANUAL}\nrdma = true", **CUDA_13).code == 4

    assert solve("gsplat", more=MANUAL, **CUDA_13).code == 4
    assert "nvidia-cuda-nvcc" in solve.lock.runtime.lacking


@pytest.mark.parametrize(("name", "need"), [("openai-whisper", "ffmpeg"), ("gsplat", "nvidia-cuda-nvcc")])
def test_the_teams_own_project_gets_what_the_catalog_knows_it_needs(cli, solve, name, need):
    write_files(cli.folder / "ours", project_files(name))

    solve.locks(more='project = "ours"', **CUDA_13)

    assert solve.lock.system[need].for_ == (name,)
    assert name in cli("why", need).out
