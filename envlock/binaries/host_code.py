"""What the CPU side of a binary tells: its libraries, its CUDA runtime and its C++ ABI."""

import re

from envlock.binaries.elf import PROGBITS, Elf
from envlock.binaries.window import Window

_LOADED = 2
_EXECUTABLE = 4
_RUNTIME_MESSAGE = b"CUDA driver version is insufficient for CUDA runtime version"
_CUDA_LIBRARY = (
    r"lib(?:cuda(?:rt)?|cu(?:blas|dnn|dss|fft|file|pti|quantum|rand|solver|sparse|statevec|tensor)\w*|nccl"
    r"|npp\w+|nv(?:rtc|JitLink|fatbin|jpeg|shmem|infer|onnxparser|ToolsExt|vm|cuvid|comp|idia-ml)[\w-]*)[.-]"
)


def is_cuda_library(soname: str) -> bool:
    return re.match(_CUDA_LIBRARY, soname) is not None


def runtime_major(sonames: tuple[str, ...]) -> int | None:
    """Return 12 for libcudart.so.12, also under the hashed name that a repaired wheel gives it."""
    found = (re.fullmatch(r"libcudart\b.*\.so\.([0-9]{1,2})(?:\.[0-9.]+)?", name) for name in sonames)
    return max((int(match[1]) for match in found if match), default=None)


def printable(text: str) -> str:
    """Return a name from inside a file, with nothing that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "?" for char in text)


def data_sections(file: Elf) -> list[Window]:
    if not file.sections:
        return [file.window]
    return file.bodies(
        section
        for section in file.sections
        if section.type == PROGBITS
        and section.flags & (_LOADED | _EXECUTABLE) == _LOADED
        and not file.name_of(section).startswith((b".eh_frame", b".gcc_except", b".nv_fatbin", b"__nv_rel"))
    )


def has_static_runtime(file: Elf) -> bool:
    """Say whether the CUDA runtime is linked in. Its error texts show that, as they survive stripping."""
    sections = file.named(".rodata") if file.sections else [file.window]
    return any(section.holds(_RUNTIME_MESSAGE) for section in sections)


def string_abi_votes(file: Elf) -> int:
    """Count the symbols with the C++11 std::string, less those with the old one.

    Toolchains mix in a few of either.
    """
    votes = 0
    for table in (file.named(".dynstr") or file.named(".strtab"))[:1]:
        for _, chunk in table.chunks():
            votes += chunk.count(b"__cxx11") - sum(map(chunk.count, (b"_ZNSs", b"_ZNKSs", b"RKSs")))
    return votes
