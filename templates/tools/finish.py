"""The last step as root: what only the joined layers can tell. Standard library only; Python 3.7 and later.

finish.py [compat=keep] [nvcc=wheels|toolkit] [writable=FOLDER]...
"""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from layer import write_bytecode

SITE = Path(sysconfig.get_path("purelib"))
CUDA_HOME = Path("/opt/cuda")


def register_libraries():
    """Show NVIDIA's wheels to the loader, which looks there only after a binary's own paths.

    Triton also asks the loader's cache for the driver, and fails if there is none.
    """
    folders = sorted([*SITE.glob("nvidia/*/lib"), *SITE.glob("tensorrt*_libs")])
    Path("/etc/ld.so.conf.d").mkdir(exist_ok=True)
    Path("/etc/ld.so.conf.d/000-envlock.conf").write_text("".join(f"{folder}\n" for folder in folders))
    if Path("/sbin/ldconfig").exists():
        subprocess.check_call(["/sbin/ldconfig", "-X"])
    for litter in Path("/var/cache/ldconfig").glob("aux-cache"):
        litter.unlink()


def join_toolkit(nvcc):
    """Lay out a CUDA_HOME as builds expect it, from nvcc and the headers and libraries of torch's wheels."""
    toolkit = (
        next(SITE.glob("nvidia/*/bin/nvcc")).parent.parent if nvcc == "wheels" else Path("/usr/local/cuda")
    )
    for part, pattern in (("include", "include/*"), ("lib64", "lib*/*")):
        (CUDA_HOME / part).mkdir(parents=True)
        for path in [*sorted(SITE.glob(f"nvidia/*/{pattern}")), *sorted(toolkit.glob(pattern))]:
            unversioned = path.name.partition(".so.")[0] + ".so" if ".so." in path.name else path.name
            for link in {CUDA_HOME / part / path.name, CUDA_HOME / part / unversioned}:
                if not link.exists():
                    link.symlink_to(path)
    (CUDA_HOME / "nvvm").symlink_to(toolkit / "nvvm")

    # nvcc finds its own parts by the path that it is started with.
    (CUDA_HOME / "bin").mkdir()
    for program in sorted(toolkit.glob("bin/*")):
        if program.is_file() and program.stat().st_mode & 0o100:
            (CUDA_HOME / "bin" / program.name).write_text(f'#!/bin/sh\nexec {program} "$@"\n')
            (CUDA_HOME / "bin" / program.name).chmod(0o755)


def remove_compat_driver():
    """Remove the base's own driver libraries.

    NVIDIA's container toolkit loads them in place of an older host driver, even on a GPU that they refuse.
    """
    for folder in sorted(Path("/usr/local").glob("cuda*/compat")):
        if folder.is_symlink():
            folder.unlink()
        elif folder.is_dir():
            shutil.rmtree(str(folder))


def open_up(folder):
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)


for key, value in (word.split("=", 1) for word in sys.argv[1:]):
    if key == "nvcc":
        join_toolkit(value)
    elif key == "writable":
        for folder in [SITE / value, *filter(Path.is_dir, (SITE / value).glob("*"))]:
            open_up(folder)
if "compat=keep" not in sys.argv:
    remove_compat_driver()
register_libraries()
write_bytecode(Path(sysconfig.get_path("stdlib")), ("site-packages", "test", "idlelib", "turtledemo"))
