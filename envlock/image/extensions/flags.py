"""Compiler flags in a project's build files that defeat the lock."""

import re
from collections.abc import Iterator, Mapping

from envlock.model.findings import Finding, warning

_ARCH = (
    r"""(?<![\w-])--?(?:gencode|generate-code|gpu-architecture|arch)\b[^\s"']*"""
    r"""|TORCH_CUDA_ARCH_LIST["']\]\s*=(?!=)|(?i:set)\(\s*CMAKE_CUDA_ARCHITECTURES\s+"?[0-9na]"""
)


def flag_findings(name: str, scripts: Mapping[str, str]) -> Iterator[Finding]:
    """Warn of risky compiler flags in a source's scripts.

    `scripts` holds texts by where they stand.
    """
    if found := _find(r"--?allow-unsupported-compiler", scripts):
        message = f"{name} turns off nvcc's check of the host compiler ({found}), and may be miscompiled"
        yield warning(
            "extension-unsupported-compiler", "toolkit", message, "remove it: the lock's GCC suits its nvcc"
        )
    if found := _find(_ARCH, scripts):
        message = f"{name} chooses its own GPU targets ({found}), which override the lock's arch list"
        fix = "remove it, or have it read TORCH_CUDA_ARCH_LIST or NVCC_GENCODE; `build` checks the result"
        yield warning("extension-arch-override", "code", message, fix)
    if found := _find(r"_GLIBCXX_USE_CXX11_ABI=[01]", scripts):
        message = f"{name} chooses its own C++ ABI ({found}), and cannot load unless that is torch's"
        yield warning("extension-abi", "code", message, "remove it: torch's build tools set the right one")


def _find(pattern: str, scripts: Mapping[str, str]) -> str | None:
    for place, text in scripts.items():
        for number, line in enumerate(text.split("\n"), 1):
            if found := re.search(pattern, line.partition("#")[0]):
                return f"{found[0][:60]!r} at {place}:{number}"
    return None
