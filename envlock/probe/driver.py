"""The host's driver and GPU, through libcuda alone."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path
from typing import Any

from .workers import Data, Failed

# From cuda.h.
_COMPUTE_MODE = 20
_MAJOR = 75
_MINOR = 76
_JIT_ERROR_LOG = 5
_JIT_ERROR_LOG_SIZE = 6

THREADS = 128
# Each thread stores four words. PTX 6.3 for sm_35 is known to every driver since CUDA 10.0.
KERNEL = b"""
.version 6.3
.target sm_35
.address_size 64

.visible .entry envlock_warps(.param .u64 out)
{
    .shared .align 4 .b32 slots[128];
    .reg .pred %third, %late;
    .reg .b32 %thread, %value, %other, %sum, %ballot, %mirror, %count, %bit;
    .reg .b64 %base, %offset, %address;

    mov.u32 %thread, %tid.x;
    mad.lo.u32 %value, %thread, %thread, 7;

    shfl.sync.bfly.b32 %other, %value, 16, 31, 0xffffffff;
    add.u32 %sum, %value, %other;
    shfl.sync.bfly.b32 %other, %sum, 8, 31, 0xffffffff;
    add.u32 %sum, %sum, %other;
    shfl.sync.bfly.b32 %other, %sum, 4, 31, 0xffffffff;
    add.u32 %sum, %sum, %other;
    shfl.sync.bfly.b32 %other, %sum, 2, 31, 0xffffffff;
    add.u32 %sum, %sum, %other;
    shfl.sync.bfly.b32 %other, %sum, 1, 31, 0xffffffff;
    add.u32 %sum, %sum, %other;

    rem.u32 %bit, %thread, 3;
    setp.eq.u32 %third, %bit, 0;
    vote.sync.ballot.b32 %ballot, %third, 0xffffffff;

    mov.u64 %base, slots;
    mul.wide.u32 %offset, %thread, 4;
    add.u64 %address, %base, %offset;
    st.shared.u32 [%address], %value;
    bar.sync 0;
    xor.b32 %other, %thread, 127;
    mul.wide.u32 %offset, %other, 4;
    add.u64 %address, %base, %offset;
    ld.shared.u32 %mirror, [%address];
    setp.ge.u32 %late, %thread, 27;
    bar.red.popc.u32 %count, 0, %late;

    ld.param.u64 %base, [out];
    cvta.to.global.u64 %base, %base;
    mul.wide.u32 %offset, %thread, 16;
    add.u64 %address, %base, %offset;
    st.global.u32 [%address], %sum;
    st.global.u32 [%address+4], %ballot;
    st.global.u32 [%address+8], %mirror;
    st.global.u32 [%address+12], %count;
    ret;
}
"""


def expected(thread: int) -> dict[str, int]:
    """Return what the kernel stores for one thread, in order."""
    warp = range(thread // 32 * 32, thread // 32 * 32 + 32)
    return {
        "warp shuffle": sum(other * other + 7 for other in warp),
        "warp vote": sum(1 << other % 32 for other in warp if other % 3 == 0),
        "barrier": (thread ^ 127) ** 2 + 7,
        "counting barrier": THREADS - 27,
    }


class Driver:
    """libcuda. An error number is `Failed`, carrying `seen`."""

    def __init__(self, seen: Data) -> None:
        self.seen = seen
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as problem:
            raise Failed(str(problem), absent=True, **seen) from None

    def __call__(self, function: str, *arguments: Any) -> None:
        if number := getattr(self.library, function)(*arguments):
            name = ctypes.c_char_p()
            self.library.cuGetErrorName(number, ctypes.byref(name))
            label = f" ({name.value.decode()})" if name.value else ""
            raise Failed(f"{function} gave error {number}{label}", number=number, **self.seen)

    def integer(self, function: str, *arguments: Any) -> int:
        value = ctypes.c_int()
        self(function, ctypes.byref(value), *arguments)
        return value.value

    def handle(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        value = ctypes.c_void_p()
        self(function, ctypes.byref(value), *arguments)
        return value


def describe() -> Data:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # so that the next step's PTX is really compiled
    seen: Data = {"driver": _kernel_driver() or _nvml_driver()}
    cuda = Driver(seen)
    seen["driver_api"] = cuda_version(cuda.integer("cuDriverGetVersion"))
    cuda("cuInit", 0)
    seen["gpus"] = [_gpu(cuda, ordinal) for ordinal in range(cuda.integer("cuDeviceGetCount"))]
    if not seen["gpus"]:
        raise Failed("the driver shows no GPU", absent=True, **seen)
    return seen


def driver_started() -> bool:
    """Say whether this process has called cuInit, before which the driver answers nothing."""
    try:
        loaded = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return not loaded.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))


def cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _gpu(cuda: Driver, ordinal: int) -> Data:
    device = cuda.integer("cuDeviceGet", ordinal)
    name = ctypes.create_string_buffer(256)
    cuda("cuDeviceGetName", name, len(name), device)
    major, minor, mode = (
        cuda.integer("cuDeviceGetAttribute", key, device) for key in (_MAJOR, _MINOR, _COMPUTE_MODE)
    )
    return {
        "name": name.value.decode(errors="replace"),
        "capability": f"{major}.{minor}",
        "shared": mode == 0,
    }


def _kernel_driver() -> str | None:
    try:
        text = Path("/proc/driver/nvidia/version").read_text()
    except OSError:
        return None
    found = re.search(r"NVRM version:.*?\s([0-9]{3,4}(?:\.[0-9]+)+)\s", text)
    return found[1] if found else None


def _nvml_driver() -> str | None:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    version = ctypes.create_string_buffer(80)
    if nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(version, len(version)):
        return None
    return version.value.decode()


def run_kernel() -> Data:
    cuda = Driver({})
    cuda("cuInit", 0)
    cuda("cuCtxSetCurrent", cuda.handle("cuDevicePrimaryCtxRetain", cuda.integer("cuDeviceGet", 0)))
    function = cuda.handle("cuModuleGetFunction", _compile(cuda), b"envlock_warps")
    words = (ctypes.c_uint32 * (THREADS * 4))()
    size = ctypes.c_size_t(ctypes.sizeof(words))
    memory = cuda.handle("cuMemAlloc_v2", size)
    cuda("cuMemsetD32_v2", memory, 0, ctypes.c_size_t(len(words)))
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    cuda("cuLaunchKernel", function, 1, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    cuda("cuCtxSynchronize")
    cuda("cuMemcpyDtoH_v2", words, memory, size)
    for thread in range(THREADS):
        for got, (what, wanted) in zip(words[thread * 4 : thread * 4 + 4], expected(thread).items()):
            if got != wanted:
                raise Failed(f"the {what} gave {got} in thread {thread}, not {wanted}", wrong=True)
    return {"detail": f"compiled by the driver; shuffle, vote and barrier are right in {THREADS} threads"}


def _compile(cuda: Driver) -> ctypes.c_void_p:
    log = ctypes.create_string_buffer(2048)
    options = (ctypes.c_int * 2)(_JIT_ERROR_LOG, _JIT_ERROR_LOG_SIZE)
    values = (ctypes.c_void_p * 2)(ctypes.addressof(log), len(log))
    try:
        return cuda.handle("cuModuleLoadDataEx", KERNEL, 2, options, values)
    except Failed as problem:
        raise Failed(f"{problem} {log.value.decode(errors='replace')}".strip(), **problem.data) from None
