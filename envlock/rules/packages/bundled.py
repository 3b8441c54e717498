"""NVIDIA's library wheels, asked for by name beside a torch that brings its own."""

import re
from collections.abc import Iterator

from envlock.model.findings import Finding, error, gap
from envlock.model.packages import PackageFacts, admits, release_of
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.rules.packages.known import is_exact

_LIBRARY = re.compile(
    r"nvidia-(cudnn|nccl|nvjitlink|cublas|cuda-runtime|cuda-nvrtc|cuda-cupti|cufft|curand|cusolver|cusparse"
    r"|cusparselt|cufile|nvshmem|nvtx)(?:-cu[0-9]+)?"
)
_NUMBERED_AS_CUDA = ("nvjitlink", "cublas", "cuda-runtime", "cuda-cupti")


def bundled_library(name: str) -> str | None:
    """Return `cudnn` for nvidia-cudnn-cu12."""
    found = _LIBRARY.fullmatch(name)
    return found[1] if found else None


def check_bundled(package: PackageFacts, stack: Stack) -> Iterator[Finding]:
    torch = stack.torch
    library = bundled_library(package.name)
    if not (torch and torch.cuda):
        return
    if library in ("cudnn", "nccl"):
        yield from _pinned_by_torch(package, torch, library)
    elif library in _NUMBERED_AS_CUDA and is_exact(package):
        release = (*release_of(package.version or ""), 0, 0)[:2]
        # CUDA 11's cuBLAS is numbered apart from the toolkit.
        if release[0] == torch.cuda.major >= 12 and release < torch.cuda:
            message = (
                f"{package.name} {package.version} is older than the CUDA {torch.cuda} libraries of "
                f"torch {torch.label}, which call functions that it lacks"
            )
            yield error("loader-undefined-symbol", "libraries", message, _unpin(package))


def _pinned_by_torch(package: PackageFacts, torch: TorchBuild, library: str) -> Iterator[Finding]:
    own, title = (torch.cudnn, "cuDNN") if library == "cudnn" else (torch.nccl, "NCCL")
    given = package.label
    if package.cuda and torch.cuda and package.cuda.major != torch.cuda.major:
        message = (
            f"{given} is for CUDA {package.cuda.major}, and overwrites the {title} of torch {torch.label}"
        )
        yield error(f"{library}-conflict", "libraries", message, _unpin(package))
    elif package.version and not own:
        message = f"the catalog does not say which {title} torch {torch.label} brings"
        yield gap("package-unknown", "libraries", message, _unpin(package))
    elif package.version and own and not _same(package, own):
        message = f"{given} is pinned apart from {title} {own}, which torch {torch.label} brings"
        yield error(f"{library}-conflict", "libraries", message, _unpin(package))
        if library == "nccl" and is_exact(package) and release_of(package.version) < release_of(own):
            message = (
                f"torch {torch.label} is linked to NCCL {own}; an older one may lack functions that it calls"
            )
            yield error("loader-undefined-symbol", "libraries", message, _unpin(package))


def _same(package: PackageFacts, own: str) -> bool:
    """Say whether a package is the version that torch bundles.

    The catalog may give torch's version to fewer places than the wheel's name does.
    """
    version = package.version or ""
    return admits(version, own) or (is_exact(package) and admits(f"{own}.*", version))


def _unpin(package: PackageFacts) -> str:
    return f"remove {package.name}: torch installs the one that it was built with"
