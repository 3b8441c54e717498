"""What a wheel shows of its GPU needs, from its directory, its metadata and what its binaries link."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from envlock.binaries.archives import Wheel, open_wheel
from envlock.binaries.host_code import is_cuda_library
from envlock.model.archs import Arch, GpuCode
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.requirement import without_stray_wildcards
from envlock.model.versions import Dotted
from envlock.packages.cache import recall_or_learn
from envlock.packages.fit.links import Links, links_of
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile

T = TypeVar("T")
_BINARY = re.compile(r"\.so(?:\.[0-9.]+)?$")
_GPU_WORD = re.compile(r"(?i)cuda|gpu|nvidia|torch|cu1[0-9]")
_VENDORED = re.compile(r"[.-][0-9a-f]{8}(?=\.so)")
_MOST_BINARIES = 12
# Raise this when a wheel is read in another way, so that what the old way found is not recalled.
_READER_VERSION = 3


class WheelContents(NamedTuple):
    """`linked` are the CUDA and torch libraries that its binaries link; `shipped` are paths in it."""

    requires: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()
    linked_by_largest: tuple[str, ...] = ()
    shipped: tuple[str, ...] = ()
    cuda_builds: tuple[Dotted, ...] = ()
    stated_cuda: Dotted | None = None
    stated_code: GpuCode | None = None
    cxx11_abi: bool | None = None


def contents_of(file: IndexFile, indexes: Indexes, *, binaries: bool = True) -> WheelContents:
    """Read what a wheel holds.

    Without `binaries`, only its directory is read.
    """

    def read(wheel: Wheel) -> WheelContents:
        return _read(wheel, file) if binaries else WheelContents(shipped=_shipped(wheel))

    return learn_from(file, indexes, WheelContents, read, binaries)


def learn_from(
    file: IndexFile, indexes: Indexes, kind: type[T], read: Callable[[Wheel], T], how: object
) -> T:
    """Return what `read` finds in a wheel. It is kept by the wheel's hash, and by `how` it was read."""

    def learn() -> T:
        remote = "://" in file.url
        try:
            with open_wheel(file.url, indexes.http if remote else None) as wheel:
                return read(wheel)
        except InputError as problem:
            if remote:
                fix = "try again, or check the mirror that serves it"
                raise SurroundingsError(str(problem), fix) from None
            raise

    return recall_or_learn(kind, _key(file, how), learn) if file.sha256 else learn()


def _key(file: IndexFile, how: object) -> str:
    return f"{file.sha256} {how} {_READER_VERSION}"


def requires_in(wheel: Wheel) -> tuple[str, ...]:
    lines = re.findall(r"(?m)^Requires-Dist: *(.+?)\s*$", wheel.metadata().partition("\n\n")[0])
    return tuple(map(without_stray_wildcards, lines))


def soname_of(path: str) -> str:
    """Return libcudart.so.12 for x.libs/libcudart-1a2b3c4d.so.12.8.90."""
    return re.sub(r"(\.so\.[0-9]+)[0-9.]*$", r"\1", _VENDORED.sub("", path.rpartition("/")[2]))


def _shipped(wheel: Wheel) -> tuple[str, ...]:
    binaries = (path for path in wheel.namelist() if _BINARY.search(path) and path.isprintable())
    return tuple(sorted(path for path in binaries if is_cuda_library(soname_of(path))))


def _read(wheel: Wheel, file: IndexFile) -> WheelContents:
    binaries = [
        info.filename
        for info in sorted(wheel.infolist(), key=lambda info: -info.file_size)
        if _BINARY.search(info.filename)
    ]
    shipped = _shipped(wheel)
    own = [path for path in binaries if path not in shipped and not re.search(r"\.libs/", path)]
    builds = {Dotted(f"{m[1]}.{m[2]}") for path in own if (m := re.search(r"_cuda(1[0-9])([0-9])\b", path))}
    requires = requires_in(wheel)
    contents = WheelContents(requires, shipped=shipped)
    if len(builds) > 1:
        return contents._replace(cuda_builds=tuple(sorted(builds)))

    hints = [file.name, *binaries, *(text for text in requires if "extra" not in text)]
    likely = any(map(_GPU_WORD.search, hints))
    links = [links_of(wheel, file.sha256, path) for path in own[:1]]
    largest = _gpu_libraries(links)
    if not (likely or largest):
        return contents

    others = sorted(own[1:], key=lambda path: not _GPU_WORD.search(path.rpartition("/")[2]))
    links += [links_of(wheel, file.sha256, path) for path in others[: _MOST_BINARIES - 1]]

    stated_cuda, stated_code = _stated(wheel)
    return contents._replace(
        linked=_gpu_libraries(links),
        linked_by_largest=largest,
        stated_cuda=stated_cuda,
        stated_code=stated_code,
        cxx11_abi=_abi(links),
    )


def _gpu_libraries(links: Sequence[Links]) -> tuple[str, ...]:
    """Return the libraries of CUDA and of torch that the binaries link."""
    names = {soname_of(name) for binary in links for name in binary.needed}
    return tuple(sorted(n for n in names if is_cuda_library(n) or n.startswith(("libtorch", "libc10"))))


def _abi(links: Sequence[Links]) -> bool | None:
    """Tell the C++ ABI by the std::string in the torch functions that the binaries call.

    torch's stable C interface has none.
    """
    new = any(binary.new_abi for binary in links)
    old = any(binary.old_abi for binary in links)
    if new == old:
        return None
    return new


def _stated(wheel: Wheel) -> tuple[Dotted | None, GpuCode | None]:
    """Return the CUDA and the GPU code that a wheel states for itself.

    torch's companions write their build into version.py, and xformers into cpp_lib.json.
    """
    for path in wheel.namelist():
        if re.fullmatch(r"\w+/cpp_lib\.json", path):
            return _from_build_notes(wheel.head(path, 2**16).decode(errors="replace"))
    for path in [path for path in wheel.namelist() if re.fullmatch(r"\w+/version\.py", path)][:3]:
        if found := re.search(rb"(?m)^__version__ = \S*\+cu(1[0-9])([0-9])", wheel.head(path, 2**12)):
            return Dotted(f"{int(found[1])}.{int(found[2])}"), None
    return None, None


def _from_build_notes(text: str) -> tuple[Dotted | None, GpuCode | None]:
    version = re.search(r'"cuda": *(1[0-9])([0-9]{2})\b', text)
    cuda = Dotted(f"{version[1]}.{int(version[2])}") if version else None
    arch_list = re.search(r'"TORCH_CUDA_ARCH_LIST": *"([^"]*)"', text)
    pieces = re.findall(r"([1-9][0-9]?\.[0-9][af]?)(\+PTX)?", arch_list[1] if arch_list else "")
    sass = tuple(sorted({Arch.parse(arch) for arch, _ in pieces}))
    ptx = tuple(sorted({Arch.parse(arch) for arch, plus in pieces if plus}))
    return cuda, GpuCode(sass, ptx, cuda) if sass else None
