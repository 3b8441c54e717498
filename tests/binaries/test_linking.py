"""A binary's libraries come from its dynamic section, as readelf and the probe's own parser confirm."""

import random
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from envlock.binaries.archives import open_wheel
from envlock.binaries.linking import open_member, read_linking
from envlock.binaries.scan import scan_file
from envlock.probe.installed import _embeds_gpu_code
from tests.support.fatbins import fatbin, library
from tests.support.wheels import LINUX, make_wheel, shared_object

SOURCE = """
const char *opened_by_name = "\\0libc.so.6\\0libplugin.so.3\\0";
int work(void) { int sum = 0;
#pragma omp parallel for reduction(+:sum)
for (int n = 0; n < 9; n++) sum += n;
return sum; }
"""
FLAGS = {
    "plain": [],
    "openmp": ["-fopenmp"],
    "versioned": ["-fopenmp", "-Wl,-soname,libwork.so.1", "-Wl,--default-symver"],
    "stripped": ["-fopenmp", "-s"],
    "moved": ["-fopenmp", "-Wl,-Ttext-segment=0x400000"],
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Libraries from the real linker, each with and without GPU code, and some of Python's own."""
    folder = tmp_path_factory.mktemp("linked")
    (folder / "code.fatbin").write_bytes(fatbin("sm_80"))
    for name, flags in FLAGS.items():
        compile_it = ["gcc", "-shared", "-fPIC", *flags, "-x", "c", "-", "-o", f"{name}.so"]
        subprocess.run(compile_it, input=SOURCE, text=True, cwd=folder, check=True)
        add_code = ["objcopy", "--add-section", ".nv_fatbin=code.fatbin", f"{name}.so", f"{name}-gpu.so"]
        subprocess.run(add_code, cwd=folder, check=True)

    installed = sorted(Path(sysconfig.get_path("platlib")).glob("yaml/*.so"))
    return [*sorted(folder.glob("*.so")), *installed]


def needed_by_readelf(path):
    listing = subprocess.run(["readelf", "-d", path], capture_output=True, text=True, check=True).stdout
    return tuple(re.findall(r"\(NEEDED\).*\[(.+)\]", listing))


def needed_in_wheel(folder, data):
    path = make_wheel(folder, "sample", "1.0", files={"sample/_core.so": data}, tag=LINUX)
    with open_wheel(path) as wheel, open_member(wheel, "sample/_core.so") as file:
        return read_linking(file).needed


@pytest.mark.slow
def test_a_file_and_a_member_of_a_wheel_link_what_readelf_says(samples, tmp_path):
    for path in samples:
        expected = needed_by_readelf(path)
        assert scan_file(path)[0].needed == expected, path
        assert needed_in_wheel(tmp_path, path.read_bytes()) == expected, path
        if path.parent == samples[0].parent:
            assert ("libgomp.so.1" in expected) != path.name.startswith("plain")


@pytest.mark.slow
def test_the_probe_finds_gpu_code_in_the_same_files_as_inspect(samples, tmp_path):
    (tmp_path / "made-gpu.so").write_bytes(library(fatbin("sm_90"), needed=["libcudart.so.12"]))
    (tmp_path / "no-sections.so").write_bytes(shared_object("libc.so.6"))
    paths = [*samples, *tmp_path.glob("*.so")]

    expected = [path for path in paths if path.name.endswith("-gpu.so")]
    assert [path for path in paths if scan_file(path)[0].groups] == expected
    assert [path for path in paths if _embeds_gpu_code(path)] == expected


def test_the_dynamic_section_may_lie_behind_the_code(tmp_path):
    data = shared_object("libgomp.so.1", code=random.Random(1).randbytes(2**20))
    assert needed_in_wheel(tmp_path, data) == ("libgomp.so.1",)


def test_a_file_that_is_no_elf_links_nothing(tmp_path):
    assert needed_in_wheel(tmp_path, b"INPUT(libncurses.so.6 -ltinfo)") == ()
