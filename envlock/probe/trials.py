"""Capabilities, each tried by the smallest computation that cannot succeed without it."""

from __future__ import annotations

import os
import tempfile
from typing import Any, Callable

import torch

from .torch_checks import agreed, attention, compare, product, randoms
from .workers import Data, Failed

_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def tf32(device: str) -> Data:
    """Check that a matmul uses TF32.

    TF32 keeps 10 bits of mantissa, so a result that is as exact as fp32's did not use it.
    """
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    error = product(device, torch.float32, 512)
    torch.set_float32_matmul_precision(before)
    if error < 2e-5:
        raise Failed("the matmul ran in full fp32 although TF32 was allowed")
    return agreed(error, note="a matmul shows TF32's rounding")


def _scaled(left: Any, right: Any, scale: Any, device: str) -> Any:
    """Return left @ right.T. Until torch 2.4 the product came in a pair."""
    scale = scale.to(device)
    got = torch._scaled_mm(left, right.t(), scale_a=scale, scale_b=scale, out_dtype=torch.bfloat16)
    return got[0] if isinstance(got, tuple) else got


def fp8(device: str) -> Data:
    left, right = (randoms(128, 128).to(torch.float8_e4m3fn) for _ in range(2))
    got = _scaled(left.to(device), right.to(device), torch.tensor(1.0), device)
    return agreed(compare("an fp8 matmul", got, left.float() @ right.float().t()), note="an e4m3 matmul")


def fp4(device: str) -> Data:
    """Check an fp4 matmul.

    Two values a byte, and a scale for each 16. With every scale 1, their layout does not matter.
    """
    packed = [torch.randint(256, (128, 64), dtype=torch.uint8) for _ in range(2)]
    table = torch.tensor([*_E2M1, *(-value for value in _E2M1)])
    left, right = (table[torch.cat([codes % 16, codes // 16], 1).long()] for codes in packed)
    there = [codes.to(device).view(torch.float4_e2m1fn_x2) for codes in packed]
    got = _scaled(there[0], there[1], torch.ones(128 * 8).to(torch.float8_e4m3fn), device)
    return agreed(compare("an fp4 matmul", got, left @ right.t()), note="a block-scaled e2m1 matmul")


def sparsity(device: str) -> Data:
    from torch.sparse import SparseSemiStructuredTensor, to_sparse_semi_structured

    pruned = (randoms(128, 128) * torch.tensor([0.0, 1.0, 1.0, 0.0]).repeat(32)).half()
    dense = randoms(128, 128).half()

    def multiply() -> Any:
        return torch.mm(to_sparse_semi_structured(pruned.to(device)), dense.to(device))

    try:
        got = multiply()
    except RuntimeError:  # torch has two backends, CUTLASS and cuSPARSELt, and either will do
        SparseSemiStructuredTensor._FORCE_CUTLASS = not SparseSemiStructuredTensor._FORCE_CUTLASS
        got = multiply()
    return agreed(compare("a 2:4 sparse matmul", got, pruned.double() @ dense.double()), note="a 2:4 matmul")


def flash_attention(device: str) -> Data:
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        only_flash = sdpa_kernel(SDPBackend.FLASH_ATTENTION)
    except ImportError:  # before torch 2.3
        only_flash = torch.backends.cuda.sdp_kernel(enable_math=False, enable_mem_efficient=False)
    if not hasattr(torch.nn.functional, "scaled_dot_product_attention"):
        raise Failed("this torch has no fused attention")
    with only_flash:
        return {"detail": f"no other backend allowed; {attention(device)['detail']}"}


def _use_empty_caches() -> None:
    """Point Inductor and Triton at empty caches, so that the compilers really run."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if scratch := os.environ.get("ENVLOCK_PROBE_SCRATCH"):
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=f"{scratch}/inductor", TRITON_CACHE_DIR=f"{scratch}/triton")


def compiled(device: str) -> Data:
    """Check a function under torch.compile."""
    _use_empty_caches()
    from torch._dynamo import config
    from torch._inductor import metrics

    def function(values: Any) -> Any:
        return (values.sin() * values + 1).sum(-1)

    config.suppress_errors = False
    values = randoms(64, 256)
    got = torch.compile(function, fullgraph=True)(values.to(device))
    if not metrics.generated_kernel_count:
        raise Failed("torch.compile generated no kernel; is it turned off by an environment variable?")
    return agreed(compare("a compiled function", got, function(values.double())), note="a generated kernel")


def ahead_of_time(device: str) -> Data:
    """Check a model that AOTInductor compiles into a package, and that is loaded from it."""
    _use_empty_caches()
    from torch._inductor import aoti_compile_and_package, aoti_load_package

    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).eval()
    values = randoms(32, 64)
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        expected = model(values).double()
        program = torch.export.export(model.to(device), (values.to(device),))
        package = aoti_compile_and_package(program, package_path=f"{folder}/model.pt2")
        got = aoti_load_package(package)(values.to(device))
    return agreed(compare("a packaged model", got, expected), note="a package, compiled and loaded")


TRIALS: dict[str, Callable[[str], Data]] = {
    "tf32": tf32,
    "fp16": lambda device: agreed(product(device, torch.float16), note="a matmul"),
    "bf16": lambda device: agreed(product(device, torch.bfloat16), note="a matmul"),
    "fp8": fp8,
    "fp4": fp4,
    "sparsity": sparsity,
    "flash-attention": flash_attention,
    "torch.compile": compiled,
    "aotinductor": ahead_of_time,
}
