"""The last step as root, which needs all layers together. Standard library only; Python 3.7 and later.

finish.py [--root=FOLDER] [compat=keep] [nvcc=wheels|toolkit|none] [writable=FOLDER]...
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from folders import Folders, split_root
from layer import UNUSED_STDLIB, write_bytecode


def register_libraries(folders: Folders) -> None:
    """Show NVIDIA's wheels to the loader, which looks there only after a binary's own paths.

    Triton also asks the loader's cache for the driver, and fails if there is none.
    """
    libraries = sorted([*folders.site.glob("nvidia/*/lib"), *folders.site.glob("tensorrt*_libs")])
    listing = folders.root / "etc/ld.so.conf.d/000-envlock.conf"
    listing.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text("".join(f"{folder}\n" for folder in libraries))

    ldconfig = folders.root / "sbin/ldconfig"
    if ldconfig.exists():
        subprocess.check_call([str(ldconfig), "-X"])
    for litter in folders.root.glob("var/cache/ldconfig/aux-cache"):
        litter.unlink()


def join_toolkit(folders: Folders, nvcc: str) -> None:
    """Lay out a CUDA_HOME as builds expect it, from the headers and libraries in wheels, and any nvcc."""
    home = folders.root / "opt/cuda"
    toolkit = folders.root / "usr/local/cuda"
    if nvcc == "wheels":
        toolkit = next(folders.site.glob("nvidia/*/bin/nvcc")).parent.parent

    holders = sorted(folders.site.glob("nvidia/*"))
    if nvcc != "none":
        holders.append(toolkit)

    for part, pattern in (("include", "include/*"), ("lib64", "lib*/*")):
        (home / part).mkdir(parents=True)
        for path in [path for holder in holders for path in sorted(holder.glob(pattern))]:
            names = {path.name}
            if ".so." in path.name:
                # The linker looks for libcudart.so, and a wheel has only libcudart.so.12.
                names.add(path.name.partition(".so.")[0] + ".so")
            for name in names:
                if not (home / part / name).exists():
                    (home / part / name).symlink_to(path)

    # A host may give a container only libcuda.so.1. This linker script lets -lcuda find that.
    (home / "stubs").mkdir()
    (home / "stubs/libcuda.so").write_text("INPUT(libcuda.so.1)\n")

    if nvcc != "none":
        link_nvcc(home, toolkit)


def link_nvcc(home: Path, toolkit: Path) -> None:
    (home / "nvvm").symlink_to(toolkit / "nvvm")

    # nvcc finds its own parts by the path that it is started with.
    (home / "bin").mkdir()
    for program in sorted(toolkit.glob("bin/*")):
        if program.is_file() and program.stat().st_mode & 0o100:
            (home / "bin" / program.name).write_text(f'#!/bin/sh\nexec {program} "$@"\n')
            (home / "bin" / program.name).chmod(0o755)


def remove_compat_driver(folders: Folders) -> None:
    """Remove the base's own driver libraries.

    NVIDIA's container toolkit loads them in place of an older host driver, even on a GPU that they refuse.
    """
    for folder in sorted(folders.root.glob("usr/local/cuda*/compat")):
        if folder.is_symlink():
            folder.unlink()
        elif folder.is_dir():
            shutil.rmtree(folder)


def make_writable(top: Path) -> None:
    """Let any user write in a folder, and in the folders directly inside it."""
    top.mkdir(parents=True, exist_ok=True)
    for folder in [top, *filter(Path.is_dir, top.glob("*"))]:
        folder.chmod(0o777)


def main(arguments: list[str]) -> None:
    folders, words = split_root(arguments)
    for key, value in (word.split("=", 1) for word in words):
        if key == "nvcc":
            join_toolkit(folders, value)
        elif key == "writable":
            make_writable(folders.site / value)
    if "compat=keep" not in words:
        remove_compat_driver(folders)
    register_libraries(folders)

    stdlib = Path(sysconfig.get_path("stdlib"))
    write_bytecode(folders.root / stdlib.relative_to("/"), UNUSED_STDLIB)


if __name__ == "__main__":
    main(sys.argv[1:])
