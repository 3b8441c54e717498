"""The tables about torch, nvcc, images and GPUs."""

from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.tables import Words, row_of
from envlock.model.versions import Dotted


@row_of("torch_cxx_abi")
class TorchAbi(NamedTuple):
    torch: str
    suffixes: Words
    platform: str
    cxx11_abi: bool


@row_of("torch_pypi")
class TorchOnPypi(NamedTuple):
    torch: Dotted
    platform: str
    pypi_variant: str
    uploaded: str
    triton: str


@row_of("torch_faults")
class TorchFault(NamedTuple):
    torch: Dotted
    suffix: str
    capability: Arch
    reason: str


@row_of("nvcc_faults")
class NvccFault(NamedTuple):
    cuda: str
    gcc: str
    glibc: str
    reason: str


@row_of("images")
class ImageListing(NamedTuple):
    cuda: Dotted
    distro: str
    variants_complete: bool


@row_of("cloud_instances")
class CloudInstance(NamedTuple):
    instance: str
    gpu: str
    cpu_arch: str
