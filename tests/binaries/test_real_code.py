"""Files that NVIDIA's compilers made, against what an H100 did with them and what cuobjdump sees."""

import csv
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envlock.binaries.scan import scan_file
from envlock.model.archs import Arch, GpuCode
from envlock.model.versions import Dotted
from envlock.rules.code import how_it_runs
from tests.support.cli import lacking
from tests.support.tools import need_tool

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parent / "samples"
with (SAMPLES.parent / "h100_module_loads.csv").open() as stream:
    LOADS = list(csv.DictReader(stream))
H100 = ("--gpu", "H100", "--driver", "580.178.04", "--json")
OUTCOMES = {"0": (0, []), "209": (1, ["extension-arch-not-covered"]), "222": (1, ["ptx-newer-than-driver"])}


def loads(compiler=""):
    rows = [row for row in LOADS if row["compiler"].startswith(compiler)]
    return pytest.mark.parametrize("row", rows, ids=[f"{row['compiler']} {row['code']}" for row in rows])


def gencode(code):
    return [f"-gencode=arch=compute_{target.partition('_')[2]},code={target}" for target in code.split()]


@pytest.fixture(scope="session")
def nvcc():
    program = need_tool("nvcc")
    if "release 13.0" not in subprocess.run([program, "--version"], capture_output=True, text=True).stdout:
        lacking("nvcc 13.0")

    def run(folder, *args):
        done = subprocess.run([program, *map(str, args)], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture(scope="session")
def built(nvcc, tmp_path_factory):
    """For each row: the bare fatbin, a library with it, and a compressed one, by turns LZ4 and zstd."""
    codes = [row["code"] for row in LOADS if row["compiler"] == "nvcc 13.0"]
    folders = {code: tmp_path_factory.mktemp("nvcc") for code in codes}

    def build(code):
        source, packing = (SAMPLES / "add.cu", *gencode(code)), ("speed", "size")[codes.index(code) % 2]
        nvcc(folders[code], *source, "-shared", "-Xcompiler=-fPIC", "--no-compress", "--keep", "-o", "linked")
        (folders[code] / "add.fatbin").rename(folders[code] / "bare")
        compress = ("-Xfatbin=-compress-all", f"--compress-mode={packing}")
        nvcc(folders[code], *source, "-fatbin", *compress, "-o", "compressed")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, codes))
    return folders


def test_every_measured_load_is_here():
    assert len(LOADS) == 29


@loads()
def test_the_rules_agree_with_the_h100(row, facts):
    targets = row["code"].split()
    sass, ptx = (tuple(Arch.parse(t) for t in targets if t.startswith(kind)) for kind in ("sm_", "compute_"))
    code = GpuCode(sass, ptx, Dotted(row["compiler"].split()[1]))
    run = how_it_runs(code, Arch(9, 0), Dotted(row["driver"]), facts)
    assert ("0" if run.runs else {"none": "209", "ptx-too-new": "222"}[run.mode]) == row["result"]


@loads("nvrtc")
def test_inspect_agrees_with_the_h100_on_nvrtc_modules(cli, row):
    version = row["compiler"].split()[1]
    ran = cli("inspect", SAMPLES / f"nvrtc-{version}-{row['code']}.{row['container']}", *H100)
    assert (ran.code, ran.codes("error")) == OUTCOMES[row["result"]]
    assert ran.json["binaries"][0]["cuda"] == version


@loads("nvcc")
@pytest.mark.parametrize("form", ["bare", "linked", "compressed"])
def test_inspect_agrees_with_the_h100_on_nvcc_files(cli, built, row, form):
    ran = cli("inspect", built[row["code"]] / form, *H100)
    assert (ran.code, ran.codes("error")) == OUTCOMES[row["result"]]
    (binary,) = ran.json["binaries"]
    (group,) = binary["groups"]
    names = [Arch.parse(arch).sm for arch in group["code"]["sass"]]
    assert names + [Arch.parse(arch).compute for arch in group["code"]["ptx"]] == row["code"].split()
    assert binary["ptx_isa"] == ("9.0" if "compute" in row["code"] else None)
    assert binary["cuda"] == "13.0" or "sm_" not in row["code"]
    assert binary["static_runtime"] == (form == "linked")


def test_the_compressed_files_are_compressed(built):
    for folder in built.values():
        assert (folder / "compressed").stat().st_size < (folder / "bare").stat().st_size


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("ptxas-*")), ids=lambda path: path.stem)
def test_cubins_of_older_toolkits(path):
    _, version, target = path.stem.split("-")
    (binary,) = scan_file(path)
    assert ([t.arch.sm for t in binary.targets], str(binary.cuda)) == ([target], version)


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "sm_120"])
def test_cubins_of_nvcc_13(nvcc, tmp_path, target):
    nvcc(tmp_path, SAMPLES / "add.cu", "-cubin", f"-arch={target}", "-o", "k")
    assert [t.arch.sm for t in scan_file(tmp_path / "k")[0].targets] == [target]


@pytest.fixture(scope="session")
def mixed(nvcc, tmp_path_factory):
    """Two objects with different targets, in a stripped library and a static one; and relocatable code."""
    folder = tmp_path_factory.mktemp("mixed")
    (folder / "two.cu").write_text(
        "#include <string>\n__global__ void two(int *x) { *x = 2; }\n"
        "std::string name(const std::string &s) { return s + s; }\n"
    )
    compile_ = ("-c", "-Xcompiler=-fPIC")
    nvcc(folder, *compile_, SAMPLES / "add.cu", *gencode("sm_80 sm_90a sm_100f compute_100f"), "-o", "one.o")
    nvcc(folder, *compile_, "two.cu", *gencode("sm_80"), "-D_GLIBCXX_USE_CXX11_ABI=0", "-o", "two.o")
    nvcc(folder, "-shared", "one.o", "two.o", "-Xlinker=-s", "-o", "both.so")
    nvcc(folder, "-lib", "one.o", "two.o", "-o", "both.a")
    nvcc(folder, "two.cu", "-shared", "-Xcompiler=-fPIC", "-rdc=true", "-arch=sm_80", "-o", "relocatable.so")
    return folder


@pytest.mark.parametrize("name", ["both.so", "both.a"])
def test_one_object_without_the_arch_fails_the_library(cli, mixed, name):
    ran = cli("inspect", mixed / name, *H100)
    assert ran.codes("error") == ["extension-arch-not-covered"]
    assert "in 1 of its 2 fatbins" in ran.json["findings"][0]["message"]
    assert ran.json["binaries"][0]["cxx11_abi"] is False


def test_the_empty_fatbin_of_the_link_step_is_counted_and_not_judged(cli, mixed):
    ran = cli("inspect", mixed / "both.so", "--gpu", "A100", "--json")
    (binary,) = ran.json["binaries"]
    assert "7.5" in [target["arch"] for target in binary["targets"]]
    assert (ran.code, binary["static_runtime"]) == (0, True)


def test_separately_compiled_code_is_relinked_from_its_ptx(cli, mixed):
    ran = cli("inspect", mixed / "relocatable.so", *H100)
    assert (ran.code, ran.json["runs"][0]["mode"], ran.json["binaries"][0]["cxx11_abi"]) == (0, "ptx", True)


@pytest.mark.parametrize("name", ["one.o", "both.so", "both.a", "relocatable.so"])
def test_counts_equal_cuobjdumps(mixed, name):
    command = [need_tool("cuobjdump"), "--list-elf", "--list-ptx", mixed / name]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    theirs = Counter(re.findall(r"\.(sm_\d+a?)f?\.(cubin|ptx)$", listed, re.MULTILINE))
    ours = Counter()
    for target in scan_file(mixed / name)[0].targets:
        ours[target.arch.sm.removesuffix("f"), "cubin" if target.kind == "sass" else "ptx"] += target.entries
    assert ours == theirs
    assert theirs


@pytest.mark.pypi
def test_a_real_wheel_on_the_index(cli):
    ran = cli("inspect", "torchvision==0.23.0", "--gpu", "RTX 5090", "--driver", "570.86.10", "--json")
    (own,) = (binary for binary in ran.json["binaries"] if binary["path"] == "torchvision/_C.so")
    assert (ran.code, own["package"], own["cuda"], own["ptx_isa"]) == (0, "torchvision", "12.8", "8.7")
    assert (own["cuda_libraries"], own["cxx11_abi"], own["static_runtime"]) == (
        ["libcudart.so.12"],
        True,
        False,
    )
