"""The rows of the catalog's plain tables. Each field is the column of that name, read as its type says."""

from typing import Literal, NamedTuple

from envlock.model.archs import Arch
from envlock.model.findings import Layer
from envlock.model.versions import Dotted

Words = tuple[str, ...]
Language = Literal["python", "c", "cuda"]
Strength = Literal["stated", "failure", "warning", "consequence", "elsewhere", "guess"]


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


class PackageWheel(NamedTuple):
    """The glibc and the Pythons that one release has wheels for, on each machine."""

    package: str
    version: str
    x86_64: str
    aarch64: str


class PackageDownload(NamedTuple):
    """The stacks for which a source release fetches a wheel that its makers built."""

    package: str
    versions: str
    torch: str
    cuda: str
    python: str
    glibc: Dotted


class SourceBuild(NamedTuple):
    """What a source's build really compiles, where its files suggest more."""

    package: str
    language: Language


class PackageNeed(NamedTuple):
    """What a package needs from the image, and no binary of its own shows.

    `wheels` are added where torch's CUDA major meets `wheels_cuda`. `optional` are patterns for libraries
    that it links and can do without, or that `apt` brings.
    """

    package: str
    versions: str
    apt: Words
    libraries: Words
    wheels: Words
    wheels_cuda: str
    nvcc: bool
    writable: Words
    env: Words
    optional: Words
    reason: str


class Substitute(NamedTuple):
    """A package that installs the same files as others, and can take their place."""

    package: str
    stands_for: Words


class SystemLibrary(NamedTuple):
    """The apt package of a library, before and since Debian's change to a 64-bit time_t renamed many."""

    soname: str
    package: str
    since_t64: str


class TorchAbi(NamedTuple):
    torch: str
    suffixes: Words
    platform: str
    cxx11_abi: bool


class TorchOnPypi(NamedTuple):
    torch: Dotted
    platform: str
    pypi_variant: str
    uploaded: str
    triton: str


class TorchFault(NamedTuple):
    torch: Dotted
    suffix: str
    capability: Arch
    reason: str


class NvccFault(NamedTuple):
    cuda: str
    gcc: str
    glibc: str
    reason: str


class ImageListing(NamedTuple):
    cuda: Dotted
    distro: str
    variants_complete: bool


class CloudInstance(NamedTuple):
    instance: str
    gpu: str
    cpu_arch: str


class KernelDispatch(NamedTuple):
    file: str
    picks_kernels: bool
    optional: bool


class PrecisionDefault(NamedTuple):
    setting: str
    from_capability: Arch | None
    effect: str


class PythonBuild(NamedTuple):
    version: Dotted
    platform: str
    release: str
    file: str
    sha256: str


class AptSnapshot(NamedTuple):
    owner: str
    archive: str
    snapshot: str


class BuiltInCapability(NamedTuple):
    capability: str
    aliases: Words
    description: str
    min_gpu: Arch | None
    kernel_target: str
    needs_compiler: bool
    use: str


class LibraryPath(NamedTuple):
    """From `min_torch` on, torch has a path for these GPUs. `driver_cuda` is the CUDA of its JIT."""

    capability: str
    first_gpu: Arch
    last_gpu: Arch | None
    min_torch: Dotted
    min_cuda: Dotted | None
    driver_cuda: Dotted | None


class CapabilityPython(NamedTuple):
    capability: str
    from_torch: Dotted
    last_python: Dotted


class Symptom(NamedTuple):
    """A kind of message in a log, with its causes, most likely first.

    `stated`: it names its cause. `failure`: it has several. `warning`: the program may go on. `consequence`:
    it only follows something else. `elsewhere`: it is no fault of the stack, and has no causes here.
    `guess`: no message is known, and only a line's words point to them.
    A symptom silences the more general ones that it `overrides`, where they stand near it.
    """

    name: str
    strength: Strength
    causes: Words
    overrides: Words
    number: str


class ErrorWording(NamedTuple):
    symptom: str
    wording: str


class ErrorHint(NamedTuple):
    causes: Words
    words: str


class ErrorCause(NamedTuple):
    code: str
    layer: Layer
    decided_by: Words
    message: str
    look_first: str
    fix: str


TABLE_NAMES: dict[type, str] = {
    PackageRelease: "package_releases",
    PackageLimit: "package_limits",
    PackageWheel: "package_wheels",
    PackageDownload: "package_downloads",
    SourceBuild: "source_builds",
    PackageNeed: "package_needs",
    Substitute: "package_substitutes",
    SystemLibrary: "system_libraries",
    TorchAbi: "torch_cxx_abi",
    TorchOnPypi: "torch_pypi",
    TorchFault: "torch_faults",
    NvccFault: "nvcc_faults",
    ImageListing: "images",
    CloudInstance: "cloud_instances",
    KernelDispatch: "kernel_dispatch",
    PrecisionDefault: "precision_defaults",
    PythonBuild: "pythons",
    AptSnapshot: "apt_snapshots",
    BuiltInCapability: "capabilities",
    LibraryPath: "capability_paths",
    CapabilityPython: "capability_pythons",
    Symptom: "error_symptoms",
    ErrorWording: "error_wordings",
    ErrorHint: "error_hints",
    ErrorCause: "error_causes",
}
