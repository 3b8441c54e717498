"""torch's everyday operations, each held against the same computed on the CPU in double precision."""

from __future__ import annotations

import ctypes
import inspect
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import torch

from .driver import cuda_version, driver_started
from .libraries import family, loaded_libraries
from .workers import Data, Failed

# Relative to the largest value. Wide enough for TF32 and half precision; a broken kernel is off by about 1.
TOLERANCE = 0.02
_MAX_KERNELS = 60


def describe() -> Data:
    """Describe the torch that imports.

    Plain attributes only: even asking torch for its archs bars CUDA in the processes forked afterwards.
    """
    seen = {"version": getattr(torch, "__version__", None), "file": os.path.realpath(torch.__file__)}
    if hasattr(getattr(torch, "version", None), "cuda"):
        seen["cuda"] = torch.version.cuda
    return seen


def _native(function: str) -> Any:
    """Return the result of a function of torch._C; None in a build that lacks it."""
    return getattr(getattr(torch, "_C", None), function, lambda: None)()


def forkable() -> Data:
    """Raise `Failed` if something in the image started CUDA on import, which no forked process could then
    use.
    """
    child = os.fork()
    if not child:
        os._exit(bool(_native("_cuda_isInBadFork")))
    if os.waitpid(child, 0)[1] or driver_started():
        raise Failed("importing torch started CUDA")
    return {}


def archs(device: str) -> Data:
    """Return the archs that torch was compiled for.

    torch.cuda.get_arch_list() would be empty with no GPU.
    """
    return {"archs": (_native("_cuda_getArchFlags") or "").split()}


def randoms(*shape: int) -> Any:
    return torch.randn(*shape, dtype=torch.float32)


def compare(what: str, got: Any, wanted: Any, tolerance: float = TOLERANCE) -> float:
    """Return the relative error, or `Failed`."""
    got = got.detach().cpu().double()
    wanted = wanted.detach().double()
    error = float((got - wanted).abs().max() / wanted.abs().max()) if got.shape == wanted.shape else math.inf
    if not error <= tolerance:
        raise Failed(f"{what} differs from the CPU's by {error:.2g} of its largest value", wrong=True)
    return error


def agreed(*errors: float, note: str = "") -> Data:
    return {"detail": f"{note}{'; ' if note else ''}within {max(errors):.0e} of the CPU"}


def fast_type(device: str) -> Any:
    """Return half precision, where the GPU has tensor cores for it."""
    return (
        torch.float16 if device == "cuda" and torch.cuda.get_device_capability() >= (7, 0) else torch.float32
    )


def prepare() -> None:
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(0)


def launch(device: str) -> Data:
    """Check one of torch's own kernels.

    The driver's cache starts empty, so what lands there was compiled now.
    """
    cache = _fresh_cache()
    values = torch.arange(1024, dtype=torch.float32)
    there = values.to(device)
    before = _bytes_in(cache)
    compare("an elementwise kernel's result", there * 3 + 1, values * 3 + 1, 0)
    compiled = _bytes_in(cache) - before
    return {"detail": "an elementwise kernel is exact", "compiled_bytes": compiled, "runtime": _runtime()}


def _fresh_cache() -> Path | None:
    folder = os.environ.get("ENVLOCK_PROBE_SCRATCH")
    if not folder:
        return None
    os.environ.update(CUDA_CACHE_PATH=tempfile.mkdtemp(dir=folder), CUDA_CACHE_DISABLE="0")
    return Path(os.environ["CUDA_CACHE_PATH"])


def _bytes_in(folder: Path | None) -> int:
    files = folder.rglob("*") if folder else ()
    return sum(file.stat().st_size for file in files if file.is_file() and file.name != "index")


def _runtime() -> str | None:
    number = ctypes.c_int()
    for path in loaded_libraries():
        if family(path) == "cudart" and not ctypes.CDLL(path).cudaRuntimeGetVersion(ctypes.byref(number)):
            return cuda_version(number.value)
    return None


def product(device: str, dtype: Any, size: int = 256) -> float:
    left = randoms(size, size).to(dtype)
    right = randoms(size, size).to(dtype)
    return compare(f"a {dtype} matmul", left.to(device) @ right.to(device), left.double() @ right.double())


def matmul(device: str) -> Data:
    return agreed(*(product(device, dtype) for dtype in dict.fromkeys([torch.float32, fast_type(device)])))


def convolution(device: str) -> Data:
    images = randoms(4, 16, 24, 24)
    filters = randoms(32, 16, 3, 3)

    def both_ways(where: str, dtype: Any) -> list[Any]:
        inputs = [tensor.to(where, dtype).clone().requires_grad_() for tensor in (images, filters)]
        output = torch.nn.functional.conv2d(*inputs, padding=1)
        (output * output).sum().backward()
        return [output, *(tensor.grad for tensor in inputs)]

    names = ("a convolution", "a convolution's input gradient", "a convolution's weight gradient")
    errors = map(compare, names, both_ways(device, torch.float32), both_ways("cpu", torch.float64))
    return agreed(*errors, note="forward and backward")


def cudnn(device: str) -> Data:
    """Return cuDNN's version.

    Asking loads cuDNN's parts, GPU or not. torch raises if they are older than it was built with.
    """
    number = torch.backends.cudnn.version() if hasattr(torch, "backends") else None
    if not number:
        return {}
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return {"version": f"{major}.{rest // 100}.{rest % 100}"}


def plain_attention(query: Any, key: Any, value: Any) -> Any:
    return (query @ key.transpose(-2, -1) / math.sqrt(query.shape[-1])).softmax(-1) @ value


def attend(query: Any, key: Any, value: Any) -> Any:
    """Compute attention, fused from torch 2.0 on."""
    return getattr(torch.nn.functional, "scaled_dot_product_attention", plain_attention)(query, key, value)


def attention(device: str) -> Data:
    inputs = [randoms(2, 4, 128, 64).to(fast_type(device)) for _ in range(3)]
    got = attend(*(tensor.to(device) for tensor in inputs))
    return agreed(compare("attention", got, plain_attention(*(tensor.double() for tensor in inputs))))


def bmm(device: str) -> Data:
    """Check a batch of outer products.

    From torch 2.13 an outer product goes to Triton, which needs a C compiler.
    """
    left = randoms(8, 64, 1)
    right = randoms(8, 1, 64)
    got = torch.bmm(left.to(device), right.to(device))
    return agreed(compare("a batch of outer products", got, left.double() @ right.double()))


def loader(device: str) -> Data:
    """Check that a DataLoader's workers deliver every batch.

    Workers hand their batches over in /dev/shm.
    """
    from torch.utils.data import DataLoader

    values = randoms(16, 3, 224, 224)
    batches = DataLoader(values, batch_size=4, num_workers=2, multiprocessing_context="fork")
    compare("a DataLoader's output", torch.cat([batch.to(device) for batch in batches]), values, 0)
    return {"detail": "two workers deliver every batch"}


def kernels(device: str) -> Data:
    """Return the names of the kernels that torch launches.

    First the kernel of a large matmul, which shows what cuBLAS is tuned for; then a convolution's.
    """
    square = torch.ones(2048 if device == "cuda" else 64, device=device, dtype=fast_type(device)).diag()
    square[0, 0].item()
    # torch.profiler wraps this class, and takes seconds to import the compiler.
    profile = torch.autograd.profiler.profile
    older = "use_cuda" in inspect.signature(profile).parameters
    options: dict[str, Any] = {"use_device": "cuda" if device == "cuda" else None}
    if older:
        options = {"use_cuda": device == "cuda"}
    with profile(use_kineto=True, **options) as profiler:
        (square @ square)[0, 0].item()
        convolution(device)

    events = [event for event in profiler.function_events if event.device_type.name.lower() == device]
    names = [event.name[:300] for event in sorted(events, key=lambda event: event.time_range.start)]
    launched = dict.fromkeys(name for name in names if not name.startswith(("Memcpy", "Memset")))
    return {"names": list(launched)[:_MAX_KERNELS]}
