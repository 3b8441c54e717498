"""The tables that the rules and the solver read. `envlock.catalog` fills them from data files."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from envlock.model.archs import Arch
from envlock.model.bases import Base
from envlock.model.hardware import Gpu, Platform
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted

T = TypeVar("T")


class DriverBranch(NamedTuple):
    branch: int
    max_cuda: Dotted
    end_of_life: str | None


class CudaFloor(NamedTuple):
    """The oldest driver for a CUDA major. Unless `exact`, NVIDIA states only its branch."""

    driver: Dotted
    exact: bool


class Toolkit(NamedTuple):
    """A CUDA minor release: its nvcc, and the driver that came with it."""

    cuda: Dotted
    driver: Dotted
    targets: frozenset[Arch]
    ptx_isa: Dotted
    max_gcc: int


class ForwardCompat(NamedTuple):
    """The compat driver of one CUDA minor, with the host branches and brands that it lists."""

    driver: Dotted
    branches: frozenset[int]
    brands: frozenset[str]


class Generation(NamedTuple):
    name: str
    first_branch: int | None
    last_branch: int | None
    first_toolkit: Dotted | None


class Distro(NamedTuple):
    glibc: Dotted | None
    python: Dotted | None
    gcc: Dotted | None
    codename: str = ""


class ArchParser(NamedTuple):
    """What one torch release accepts in TORCH_CUDA_ARCH_LIST. `names` are replaced in order."""

    values: frozenset[str]
    names: tuple[tuple[str, str], ...]
    accepts_native: bool


class Facts(Hashable, Protocol):
    """The facts never change, so a rule may keep what it has worked out from them."""

    @property
    def torch_builds(self) -> Sequence[TorchBuild]:
        """The builds of torch, newest first."""

    def torch_builds_after(self, version: Dotted) -> Sequence[TorchBuild]:
        """Return the builds of later versions, newest first."""

    @property
    def arch_parsers(self) -> Mapping[Dotted, ArchParser]: ...

    @property
    def driver_branches(self) -> Sequence[DriverBranch]:
        """The driver branches, oldest first."""

    @property
    def cuda_floors(self) -> Mapping[int, CudaFloor]: ...

    @property
    def toolkits(self) -> Mapping[Dotted, Toolkit]:
        """The toolkits, by major.minor."""

    @property
    def toolkit_drivers(self) -> Mapping[Dotted, Dotted | None]:
        """The driver that each release of CUDA came with, where that is known. Its images hold that one."""

    @property
    def forward_compat(self) -> Mapping[Dotted, ForwardCompat]: ...

    @property
    def generations(self) -> Mapping[Arch, Generation]: ...

    @property
    def distros(self) -> Mapping[str, Distro]: ...

    @property
    def gpus(self) -> Sequence[Gpu]: ...

    def gpus_named(self, part: str) -> Sequence[Gpu]:
        """Return the GPUs whose name, in lower case, holds `part`."""

    def bases(self, platform: Platform, cuda: Dotted | None = None) -> Sequence[Base]:
        """Return the nvidia/cuda images whose version starts with `cuda`."""

    def gates(self, platform: Platform, cuda: Dotted) -> Sequence[str]:
        """Return the different gates that the images of a CUDA version have, in its newest release."""

    def supported_images(self, platform: Platform, cuda: Dotted) -> Mapping[str, Dotted]:
        """Return those of them that NVIDIA supports: each name, with its CUDA version."""

    def table(self, kind: type[T]) -> Sequence[T]:
        """Return the rows of one of the tables under `envlock.model.tables`."""

    def about(self, package: str, kind: type[T]) -> Sequence[T]:
        """Return the rows of such a table that name a package."""
