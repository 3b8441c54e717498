"""One checked result on the GPU from each framework. To add one, write a function under `@trial`.

Each imports what it needs itself, and raises `Failed` if the work was quietly done on the CPU.
"""

from __future__ import annotations

import os
import runpy
import tempfile
from pathlib import Path
from typing import Any, Callable, NamedTuple

from .workers import Data, Failed

_TRITON_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def triple(source, target, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    tl.store(target + places, tl.load(source + places) * 3)
"""


class Framework(NamedTuple):
    """`package` is a pattern for the names of the packages that bring it. `run` takes the device."""

    package: str
    uses_torch: bool
    run: Callable[[str], Data]


FRAMEWORKS: dict[str, Framework] = {}


def trial(*, package: str, uses_torch: bool) -> Callable[[Callable[[str], Data]], Callable[[str], Data]]:
    """Have `validate` run a function wherever the package is locked. Its row is named after the function."""

    def register(run: Callable[[str], Data]) -> Callable[[str], Data]:
        FRAMEWORKS[run.__name__.replace("_", "-")] = Framework(package, uses_torch, run)
        return run

    return register


def _tripled(what: str, got: Any, *, on_gpu: bool = True) -> Data:
    """Hold a result against 0, 3, 6 and so on."""
    if not on_gpu:
        raise Failed(f"{what} fell back to the CPU")
    values = [float(value) for value in got]
    if not values or values != [3.0 * number for number in range(len(values))]:
        raise Failed(f"{what} gave {values[:4]}, and not [0, 3, 6, 9]", wrong=True)
    return {"detail": f"{what} is exact"}


@trial(package="(?:pytorch-)?triton", uses_torch=True)
def triton(device: str) -> Data:
    import torch

    # Triton reads a kernel's source from its file.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        Path(folder, "kernel.py").write_text(_TRITON_KERNEL)
        triple = runpy.run_path(f"{folder}/kernel.py")["triple"]
        source = torch.arange(64.0, device=device)
        target = torch.empty_like(source)
        triple[(1,)](source, target, SIZE=64)
        return _tripled("a Triton kernel", target.tolist())


@trial(package="torchvision", uses_torch=True)
def torchvision(device: str) -> Data:
    import torch
    from torchvision.ops import nms

    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]], device=device)
    kept = nms(boxes, torch.tensor([0.9, 0.8, 0.7], device=device), 0.5).tolist()
    if kept != [0, 2]:
        raise Failed(f"nms kept the boxes {kept}, and not [0, 2]", wrong=True)
    return {"detail": "its nms operator keeps the right boxes"}


def _attention(what: str, attend: Any, device: str) -> Data:
    """Check one library's attention against the plain formula.

    `attend` takes tensors of the shape (batch, length, heads, width).
    """
    from .torch_checks import agreed, compare, fast_type, plain_attention, randoms

    inputs = [randoms(2, 128, 4, 64).to(fast_type(device)) for _ in range(3)]
    wanted = plain_attention(*(tensor.double().transpose(1, 2) for tensor in inputs)).transpose(1, 2)
    return agreed(compare(what, attend(*(tensor.to(device) for tensor in inputs)), wanted))


@trial(package="flash-attn", uses_torch=True)
def flash_attn(device: str) -> Data:
    from flash_attn import flash_attn_func

    return _attention("flash_attn_func", flash_attn_func, device)


@trial(package="xformers", uses_torch=True)
def xformers(device: str) -> Data:
    from xformers.ops import memory_efficient_attention

    return _attention("memory_efficient_attention", memory_efficient_attention, device)


@trial(package="bitsandbytes", uses_torch=True)
def bitsandbytes(device: str) -> Data:
    from bitsandbytes.functional import dequantize_blockwise, quantize_blockwise

    from .torch_checks import agreed, compare, randoms

    values = randoms(4096)
    back = dequantize_blockwise(*quantize_blockwise(values.to(device)))
    return agreed(compare("a quantised tensor", back, values, 0.05), note="8 bits and back")


@trial(package=r"jax-cuda\d+-plugin", uses_torch=False)
def jax(device: str) -> Data:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    got = jax.jit(lambda values: values * 3)(jax.numpy.arange(64.0))
    return _tripled("a JAX kernel", got.tolist(), on_gpu=jax.default_backend() != "cpu")


@trial(package=r"cupy(?:-cuda\d+x?)?", uses_torch=False)
def cupy(device: str) -> Data:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CUPY_CACHE_DIR"] = folder
        import cupy

        return _tripled("a CuPy kernel", (cupy.arange(64.0) * 3).tolist())


@trial(package="numba-cuda", uses_torch=False)
def numba(device: str) -> Data:
    import numpy
    from numba import cuda

    def triple(values: Any) -> None:
        values[cuda.threadIdx.x] *= 3

    values = cuda.to_device(numpy.arange(64.0))
    cuda.jit(triple)[1, 64](values)
    return _tripled("a Numba kernel", values.copy_to_host())


@trial(package="tensorflow", uses_torch=False)
def tensorflow(device: str) -> Data:
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    import tensorflow as tf

    got = tf.matmul(tf.reshape(tf.range(64.0), (64, 1)), [[3.0]])
    return _tripled("a TensorFlow matmul", got.numpy().ravel(), on_gpu="GPU" in got.device)


@trial(package="onnxruntime-gpu", uses_torch=False)
def onnxruntime(device: str) -> Data:
    import numpy
    import onnxruntime

    session = onnxruntime.InferenceSession(_convolution_model(), providers=["CUDAExecutionProvider"])
    feeds = {"x": numpy.arange(64).reshape(1, 1, 8, 8), "w": numpy.full((1, 1, 1, 1), 3)}
    (got,) = session.run(None, {name: value.astype("float32") for name, value in feeds.items()})
    on_gpu = session.get_providers()[0] == "CUDAExecutionProvider"
    return _tripled("an ONNX Runtime convolution", got.ravel(), on_gpu=on_gpu)


def _convolution_model() -> bytes:
    """Return y = Conv(x, w) as an ONNX file. The numbers are those of the fields in onnx.proto."""

    def field(number: int, *parts: bytes) -> bytes:
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body

    def tensor(number: int, name: bytes) -> bytes:
        return field(number, field(1, name), field(2, field(1, b"\x08\x01")))

    node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, b"Conv"))
    graph = field(7, node, field(2, b"g"), tensor(11, b"x"), tensor(11, b"w"), tensor(12, b"y"))
    return b"\x08\x07" + graph + field(8, b"\x10\x0d")
