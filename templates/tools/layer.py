"""Make /out a layer that has the same bytes in every build. Standard library only; Python 3.7 and later."""

from __future__ import annotations

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import cache_from_source
from pathlib import Path

EPOCH = 315532800
# The parts of the standard library's folder that get no bytecode.
UNUSED_STDLIB = ("site-packages", "test", "idlelib", "turtledemo")
# uv's own records hold times and URLs; Python's automatic bytecode holds times.
STEADY = {"UV_NO_INSTALLER_METADATA": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0"}
# As with pip, a file that does not compile is left for its importer to report.
_COMPILE = """
import gc, py_compile, sys
gc.disable()
by_hash = py_compile.PycInvalidationMode.CHECKED_HASH
staged, *paths = sys.argv[1:]
for path in paths:
    final = path[len(staged):]
    try:
        py_compile.compile(path, dfile=final, doraise=True, invalidation_mode=by_hash)
    except py_compile.PyCompileError:
        pass
"""


def write_bytecode(folder: Path, leave: tuple[str, ...] = (), staged_in: Path | None = None) -> None:
    """Write bytecode keyed by hash, which outlives rewritten timestamps, for the files that have none.

    `staged_in` is the folder that becomes the image's root, and is left out of the recorded paths.
    Packages' own test suites get none: they are a sixth of the source, and no job imports them.
    What a process compiled before can change the bytes, so each fixed batch gets a process of its own.
    """
    files = [
        str(path)
        for path in sorted(folder.rglob("*.py"))
        if path.relative_to(folder).parts[0] not in leave
        and "tests" not in path.relative_to(folder).parts
        and path.is_file()
        and not Path(cache_from_source(path)).exists()
    ]
    command = [sys.executable, "-BSW", "ignore", "-c", _COMPILE, str(staged_in or "")]
    batches = [files[start : start + 200] for start in range(0, len(files), 200)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda batch: subprocess.call(command + batch, env={**os.environ, **STEADY}), batches))


def level(root: Path) -> None:
    """Give everything one time, and a mode that owes nothing to the umask."""
    for path in [root, *root.rglob("*")]:
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        os.utime(str(path), (EPOCH, EPOCH), follow_symlinks=False)
