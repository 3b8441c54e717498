"""What a wheel shows of its GPU needs, from its directory, its metadata and the start of its binaries."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from envlock.binaries.archives import Wheel, open_wheel
from envlock.binaries.host_code import is_cuda_library
from envlock.model.archs import Arch, GpuCode
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.versions import Dotted
from envlock.packages.cache import recall, recall_or_learn
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile

T = TypeVar("T")
_BINARY = re.compile(r"\.so(?:\.[0-9.]+)?$")
_SONAME = re.compile(rb"\0(lib[A-Za-z0-9_.-]{2,60}\.so(?:\.[0-9]{1,3}){0,3})(?=\0)")
_TORCH_SYMBOL = re.compile(rb"\0_ZNK?(?:3c106detail[0-9]+torch|5torch7Library|3c105ErrorC)\w{1,400}")
_GPU_WORD = re.compile(r"(?i)cuda|gpu|nvidia|torch|cu1[0-9]")
_VENDORED = re.compile(r"[.-][0-9a-f]{8}(?=\.so)")
_MOST_BINARIES = 12
_SMALL = 2**20
_HEAD = {False: 2**19, True: 3 * 2**20}


class WheelContents(NamedTuple):
    """`linked` are the CUDA and torch libraries that its binaries name; `shipped` are paths in it."""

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
        return _read(wheel, file.name) if binaries else WheelContents(shipped=_shipped(wheel))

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


def recall_from(file: IndexFile, kind: type[T], how: object) -> T | None:
    """Return what `learn_from` has kept of a wheel, if anything."""
    return recall(kind, _key(file, how)) if file.sha256 else None


def _key(file: IndexFile, how: object) -> str:
    return f"{file.sha256} {how}"


def requires_in(wheel: Wheel) -> tuple[str, ...]:
    return tuple(re.findall(r"(?m)^Requires-Dist: *(.+?)\s*$", wheel.metadata().partition("\n\n")[0]))


def soname_of(path: str) -> str:
    """Return libcudart.so.12 for x.libs/libcudart-1a2b3c4d.so.12.8.90."""
    return re.sub(r"(\.so\.[0-9]+)[0-9.]*$", r"\1", _VENDORED.sub("", path.rpartition("/")[2]))


def _shipped(wheel: Wheel) -> tuple[str, ...]:
    binaries = (path for path in wheel.namelist() if _BINARY.search(path) and path.isprintable())
    return tuple(sorted(path for path in binaries if is_cuda_library(soname_of(path))))


def _read(wheel: Wheel, file_name: str) -> WheelContents:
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

    hints = [file_name, *binaries, *(text for text in requires if "extra" not in text)]
    likely = any(map(_GPU_WORD.search, hints))
    heads = [_head(wheel, path, _HEAD[likely]) for path in own[:1]]
    largest = _libraries(heads)
    if not (likely or largest):
        return contents

    others = sorted(own[1:], key=lambda path: not _GPU_WORD.search(path.rpartition("/")[2]))
    heads += [_head(wheel, path, _HEAD[False]) for path in others[: _MOST_BINARIES - 1]]
    if not _libraries(heads) and any(map(_GPU_WORD.search, own)):
        # patchelf moves the names to the end, which is within reach only in a small binary.
        small = [path for path in own if wheel.getinfo(path).compress_size < _SMALL]
        heads += [_head(wheel, path, 8 * _SMALL) for path in small[:2]]

    stated_cuda, stated_code = _stated(wheel)
    return contents._replace(
        linked=_libraries(heads),
        linked_by_largest=largest,
        stated_cuda=stated_cuda,
        stated_code=stated_code,
        cxx11_abi=_abi(heads),
    )


def _head(wheel: Wheel, path: str, limit: int) -> bytes:
    """Return the start of a binary in a wheel.

    A linker puts the names of the needed libraries near the start, so the rest is not fetched.
    """
    data = b""
    for chunk in wheel.chunks(path):
        seen_libc = b"\0libc.so.6\0" in data
        data += chunk
        if seen_libc or len(data) >= limit:
            break
    return data


def _libraries(heads: Iterable[bytes]) -> tuple[str, ...]:
    names = {soname_of(name.decode()) for head in heads for name in _SONAME.findall(head)}
    return tuple(sorted(n for n in names if is_cuda_library(n) or n.startswith(("libtorch", "libc10"))))


def _abi(heads: Iterable[bytes]) -> bool | None:
    """Tell the C++ ABI by the std::string in the torch functions that a binary calls.

    torch's stable C interface has none.
    """
    symbols = [symbol for head in heads for symbol in _TORCH_SYMBOL.findall(head)]
    new = any(b"__cxx11" in symbol for symbol in symbols)
    old = any(re.search(rb"RKSs|ESs", symbol) for symbol in symbols)
    return None if new == old else new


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
