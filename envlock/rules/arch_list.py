"""TORCH_CUDA_ARCH_LIST, read as torch.utils.cpp_extension reads it, and written for other build tools."""

from functools import lru_cache

from envlock.model.archs import Arch, GpuCode
from envlock.model.facts import ArchParser, Facts
from envlock.model.versions import Dotted


@lru_cache(maxsize=256)
def parser_of(torch: Dotted | None, facts: Facts) -> ArchParser:
    """Return the parser of this release or the last before it.

    With no release, one that takes what any takes.
    """
    parsers = facts.arch_parsers
    if torch is None:
        values = frozenset(value for parser in parsers.values() for value in parser.values)
        return parsers[max(parsers)]._replace(values=values)
    return parsers[max((version for version in parsers if version <= torch), default=min(parsers))]


def _pieces(text: str, parser: ArchParser) -> list[str]:
    text = text.replace(" ", ";")
    for name, values in parser.names:
        text = text.replace(name, values)
    return text.split(";")


def rejected(text: str, torch: Dotted | None, facts: Facts) -> list[str]:
    """Return the pieces for which torch raises "Unknown CUDA arch"."""
    parser = parser_of(torch, facts)
    return [piece for piece in _pieces(text, parser) if piece.removesuffix("+PTX") not in parser.values]


def expand(text: str, torch: Dotted | None, facts: Facts) -> GpuCode:
    """Return the code that the list asks for.

    Pieces that are no architecture are left out; see `rejected`.
    """
    sass = set()
    ptx = set()
    for piece in _pieces(text, parser_of(torch, facts)):
        if arch := Arch.match(piece.removesuffix("+PTX")):
            sass.add(arch)
            if piece.endswith("+PTX"):
                ptx.add(arch)
    return GpuCode(tuple(sorted(sass)), tuple(sorted(ptx)))


def torch_arch_list(code: GpuCode) -> str:
    return ";".join(f"{arch}+PTX" if arch in code.ptx else str(arch) for arch in code.sass)


def gencode_flags(code: GpuCode) -> str:
    outputs = [(arch, arch.sm) for arch in code.sass] + [(arch, arch.compute) for arch in code.ptx]
    return " ".join(f"-gencode=arch={arch.compute},code={output}" for arch, output in outputs)


def cmake_architectures(code: GpuCode) -> str:
    """Return CMAKE_CUDA_ARCHITECTURES, where a bare number means both machine code and PTX."""
    return ";".join(arch.sm.removeprefix("sm_") + ("" if arch in code.ptx else "-real") for arch in code.sass)
