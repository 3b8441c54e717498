"""Sets that uv locks without a word, and ordinary ones, against real wheels."""

import pytest

from envlock.binaries.archives import Wheel

pytestmark = pytest.mark.pypi


@pytest.fixture
def real(solve, monkeypatch):
    """Solves for an H100 from PyPI alone, and fails if envlock takes much of torch or NVIDIA's libraries.

    Another wheel may be read nearly whole, since a binary's dynamic section lies behind its code.
    """
    close, fetched = Wheel.close, []

    def count_and_close(wheel):
        fetched.append((wheel.name.rpartition("/")[2], wheel.fetched))
        close(wheel)

    monkeypatch.setattr(Wheel, "close", count_and_close)
    yield lambda torch, *packages: solve(
        *packages, gpu="H100", driver="580", torch=f'version = "{torch}"\nsource = "pypi"'
    )
    of_torch = [size for name, size in fetched if name.startswith(("torch-", "nvidia_cu", "nvidia_nccl"))]
    assert 0 < max(of_torch) < 96 * 2**20, fetched


def test_torchaudio_and_onnxruntime_are_taken_for_torchs_cuda(real, solve):
    ran = real("2.8.0", "torchaudio", "onnxruntime-gpu")
    assert ran.code == 0, ran.out
    assert solve.versions["torchaudio"] == "2.8.0"
    assert {package.cuda.major for package in solve.lock.audit if package.cuda} == {12}
    assert solve.lock.driver_floor.major == 525


def test_jax_for_another_cuda_is_refused_with_the_pairs_that_work(real):
    (finding,) = real("2.11.0", "jax[cuda12]").json["findings"]
    assert finding["code"] == "cudnn-conflict"
    assert "jax[cuda13]" in finding["fix"] and "2.10.0+cu128" in finding["fix"]


def test_an_ordinary_set_passes_with_the_torch_that_vllm_pins(real, solve):
    ran = real("*", "transformers", "lightning", "vllm==0.35.0")
    assert (ran.code, solve.versions["torch"]) == (0, "2.14.0"), ran.out
