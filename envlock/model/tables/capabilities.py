"""The tables about what a GPU and its code can do."""

from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.tables import Words, row_of
from envlock.model.versions import Dotted


@row_of("kernel_dispatch")
class KernelDispatch(NamedTuple):
    file: str
    picks_kernels: bool
    optional: bool


@row_of("precision_defaults")
class PrecisionDefault(NamedTuple):
    setting: str
    from_capability: Arch | None
    effect: str


@row_of("capabilities")
class BuiltInCapability(NamedTuple):
    """`builds_on` names another capability, whose limits hold for this one too."""

    capability: str
    aliases: Words
    description: str
    min_gpu: Arch | None
    kernel_target: str
    needs_compiler: bool
    needs_cuda_headers: bool
    builds_on: str
    use: str


@row_of("capability_paths")
class LibraryPath(NamedTuple):
    """From `min_torch` on, torch has a path for these GPUs. `driver_cuda` is the CUDA of its JIT."""

    capability: str
    first_gpu: Arch
    last_gpu: Arch | None
    min_torch: Dotted
    min_cuda: Dotted | None
    driver_cuda: Dotted | None


@row_of("capability_pythons")
class CapabilityPython(NamedTuple):
    capability: str
    from_torch: Dotted
    last_python: Dotted
