"""The last step of a build, run below a folder in place of a container's root."""

import subprocess
import sys

import pytest

from envlock.system.files import shipped
from tests.support.sources import write_files

SITE = "opt/venv/lib/python{}.{}/site-packages".format(*sys.version_info)


def finish(root, *words):
    script = shipped("templates") / "tools/finish.py"
    subprocess.run([sys.executable, "-B", script, f"--root={root}", *words], check=True)


def test_a_toolkit_is_joined_from_wheels_and_shown_to_the_loader(tmp_path):
    files = {
        "nvcc/bin/nvcc": '#!/bin/sh\necho "$0" "$@"',
        "rt/lib/libcudart.so.12": "rt",
        "rt/include/a.h": "a",
    }
    nvidia = write_files(tmp_path / SITE / "nvidia", files)
    (nvidia / "nvcc/bin/nvcc").chmod(0o755)

    finish(tmp_path, "nvcc=wheels")

    home = tmp_path / "opt/cuda"
    assert (home / "lib64/libcudart.so").read_text() + (home / "include/a.h").read_text() == "rta"
    assert subprocess.check_output([home / "bin/nvcc", "-V"], text=True) == f"{nvidia}/nvcc/bin/nvcc -V\n"
    assert (tmp_path / "etc/ld.so.conf.d/000-envlock.conf").read_text() == f"{nvidia}/rt/lib\n"


@pytest.mark.parametrize("words", [(), ("compat=keep",)])
def test_the_compat_driver_stays_only_when_asked_for(tmp_path, words):
    write_files(tmp_path, {"usr/local/cuda-12.6/compat/libcuda.so.1": ""})
    (tmp_path / "usr/local/cuda").symlink_to("cuda-12.6")

    finish(tmp_path, *words)

    assert (tmp_path / "usr/local/cuda/compat").exists() == bool(words)


def test_a_packages_own_cache_is_opened_to_every_user(tmp_path):
    package = write_files(tmp_path / SITE / "jit", {"cache/kernels/a": ""})

    finish(tmp_path, "writable=jit/cache")

    modes = [path.stat().st_mode & 0o002 for path in (package, package / "cache", package / "cache/kernels")]
    assert modes == [0, 2, 2]
