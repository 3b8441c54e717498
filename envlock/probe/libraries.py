"""Which files this process really loaded."""

from __future__ import annotations

import re
from pathlib import Path

_LIBRARY = re.compile(r"lib(cuda|cudart|cublas|cudnn|nccl)(?:Lt|_\w+)?(?:-[0-9a-f]{8})?\.so[.0-9]*")
_ONLY_ALONE = ("cuda", "cudart", "nccl")


def family(path: str) -> str | None:
    """Return cudnn for libcudnn_ops.so.9; None for a library that is not watched."""
    name = path.rpartition("/")[2]
    found = _LIBRARY.fullmatch(name)
    return None if not found or (found[1] in _ONLY_ALONE and "_" in name) else found[1]


def loaded_libraries() -> list[str]:
    try:
        maps = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return []
    paths = {line[line.index("/") :] for line in maps.splitlines() if "/lib" in line}
    return sorted(filter(family, paths))
