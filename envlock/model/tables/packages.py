"""The tables about releases of other packages."""

from typing import Literal, NamedTuple

from envlock.model.archs import Arch
from envlock.model.tables import Words, row_of
from envlock.model.versions import Dotted


@row_of("package_releases")
class PackageRelease(NamedTuple):
    """What was read from one release's wheel."""

    package: str
    version: str
    torch: str
    links_torch: bool
    cxx11_abi: bool | None
    cuda: Dotted | None
    cuda_builds: tuple[Dotted, ...]
    sass: tuple[Arch, ...]
    ptx: tuple[Arch, ...]
    needs: Words


@row_of("package_limits")
class PackageLimit(NamedTuple):
    """What no wheel tells of a range of releases."""

    package: Words
    versions: str
    torch: str
    links_torch: bool
    cxx11_abi: bool | None
    cuda: Dotted | None
    cuda_match: Literal["", "major", "minor"]
    needs: Words
    brings: Words
    cudnn: str
    no_cuda_on: str
    no_cpu_suffix_on: str
    min_capability: Arch | None
    fails_on: tuple[Arch, ...]
    compiles: str
    sass: tuple[Arch, ...]
    ptx: tuple[Arch, ...]
    numpy: Dotted | None
    same_version_as: str
    optional: bool
    enough: Literal["", "yes", "without torch"]
    reason: str


@row_of("package_wheels")
class PackageWheel(NamedTuple):
    """The glibc and the Pythons that one release has wheels for, on each machine."""

    package: str
    version: str
    x86_64: str
    aarch64: str


@row_of("package_downloads")
class PackageDownload(NamedTuple):
    """The stacks for which a source release fetches a wheel that its makers built."""

    package: str
    versions: str
    torch: str
    cuda: str
    python: str
    glibc: Dotted
