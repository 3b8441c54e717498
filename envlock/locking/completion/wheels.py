"""The wheels that packages need at run time and do not require: nvcc, headers and CUDA libraries."""

from collections.abc import Iterator, Mapping

from envlock.model.facts import Facts
from envlock.model.packages import admits
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.tables.image import PackageNeed
from envlock.model.versions import Dotted
from envlock.rules.capabilities.check import needing_cuda_headers

# From CUDA 13 on, these are a whole nvcc with its headers. Earlier wheels hold only ptxas.
NVCC_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-cccl")
FIRST_WITH_NVCC_WHEELS = 13

Versions = Mapping[str, str | None]


def known_needs(packages: Versions, facts: Facts) -> Iterator[PackageNeed]:
    """Yield the catalog's rows for these packages. One of no stated version gets all of its rows."""
    for row in facts.table(PackageNeed):
        if row.package not in packages:
            continue
        version = packages[row.package]
        if version is None or admits(row.versions, version):
            yield row


def cuda_of(stack: Stack) -> Dotted | None:
    cuda = stack.torch.cuda if stack.torch else stack.base and stack.base.cuda
    return cuda.series if cuda else None


def needing_nvcc(spec: Spec, packages: Versions, facts: Facts) -> tuple[str, ...]:
    if spec.build.runtime_nvcc is False:
        return ()
    names = tuple(row.package for row in known_needs(packages, facts) if row.nvcc)
    return names or (("build.runtime_nvcc",) if spec.build.runtime_nvcc else ())


def header_wheels(cuda: Dotted) -> tuple[str, ...]:
    """Return the wheels without which cuda_runtime.h and cuda_fp16.h do not compile.

    Those two include crt/host_config.h and nv/target, which torch's own wheels lack.
    """
    if cuda.major >= FIRST_WITH_NVCC_WHEELS:
        return ("nvidia-cuda-runtime", "nvidia-cuda-crt", "nvidia-cuda-cccl")
    return tuple(f"nvidia-cuda-{part}-cu{cuda.major}" for part in ("runtime", "nvcc", "cccl"))


def wheels_to_add(spec: Spec, stack: Stack, packages: Versions, facts: Facts) -> dict[str, tuple[str, ...]]:
    """Return requirements, each with who needs it. The compiler's parts are held to torch's CUDA."""
    cuda = cuda_of(stack)
    needs: dict[str, tuple[str, ...]] = {}
    for row in known_needs(packages, facts):
        if not row.wheels_cuda or (cuda and admits(row.wheels_cuda, str(cuda.major))):
            needs |= {name: (*needs.get(name, ()), row.package) for name in row.wheels}

    compiling = needing_cuda_headers(spec, facts)
    if compiling:
        # torch.utils.cpp_extension imports it, and torch before 2.11 requires it only from Python 3.12 on.
        needs["setuptools"] = (*needs.get("setuptools", ()), *compiling)

    has_toolkit = stack.base and stack.base.variant == "devel"
    if cuda is None or has_toolkit:
        return needs

    held: set[str] = set()
    if cuda.major >= FIRST_WITH_NVCC_WHEELS:
        held.update(NVCC_WHEELS)
        if users := needing_nvcc(spec, packages, facts):
            needs |= {name: (*needs.get(name, ()), *users) for name in NVCC_WHEELS}
    if compiling:
        held.update(header_wheels(cuda))
        needs |= {name: (*needs.get(name, ()), *compiling) for name in header_wheels(cuda)}
    return {f"{name}=={cuda}.*" if name in held else name: users for name, users in needs.items()}
