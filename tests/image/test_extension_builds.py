"""Extensions compiled by a real nvcc in a stand-in devel image, against a stand-in torch."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import wheels
from tests.support.bases import derive
from tests.support.images import publish, solve, succeed
from tests.support.tools import need_tool

pytestmark = pytest.mark.engine

# A build backend, served as a wheel, so that the build requirement is a locked one. It runs build.sh.
BACKEND = """
import os, subprocess, torch, sympy
from wheels import LINUX, make_wheel

def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.run(["sh", "-e", "build.sh"], check=True)
    files = {"ops/__init__.py": f"built_for = {torch.__version__!r}", "ops/_C.so": open("_C.so", "rb").read()}
    needs = os.environ.get("NEEDS", "").split()
    return make_wheel(folder, "ops", "1.0", files=files, tag=LINUX, requires=needs).name
"""
KERNEL = """
namespace { __global__ void twice(float* x) { x[threadIdx.x] *= 2; } }
extern "C" int launch(float* x) { twice<<<1, 32>>>(x); return cudaGetLastError(); }
"""
NVCC = "nvcc -shared -Xcompiler -fPIC kernel.cu -o _C.so"


@pytest.fixture(scope="module")
def images(engine, local_base):
    """A CUDA 13 base, and the same with this machine's nvcc and Debian's compiler."""
    said = subprocess.run(
        [need_tool("nvcc"), "--dryrun", "-c", "x.cu"], capture_output=True, text=True
    ).stderr
    toolkit = Path(re.search(r"TOP=(.*)", said)[1]).resolve()
    version = ".".join(re.search(rf"__CUDACC_VER_{part}__=(\d+)", said)[1] for part in ("MAJOR", "MINOR"))
    env = {"CUDA_VERSION": f"{version}.0", "NVIDIA_REQUIRE_CUDA": f"cuda>={version}"}
    base = derive(engine, local_base, "cuda13:base", env=env)
    script = (
        "apt-get update -qq && apt-get install -y -qq --no-install-recommends g++ python3-dev >/dev/null"
        " && cp -a /toolkit /usr/local/cuda"
    )
    container = engine(
        "create", "--network=host", f"--volume={toolkit}:/toolkit:ro", base, "sh", "-c", script
    )
    engine("start", "--attach", container)
    engine("commit", container, "cuda13:devel")
    engine("rm", container)
    return base, "cuda13:devel"


@pytest.fixture
def build_with(cli, engine, images, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("wheelhouse")
    publish(folder, folder, "cu130")
    torch = "from .version import __version__\ndef compiled_with_cxx11_abi(): return True\n"
    wheels.make_torch(folder, suffix="cu130", requires=["sympy"], files={"torch/__init__.py": torch})
    backend = {"backend.py": BACKEND, "wheels.py": Path(wheels.__file__).read_text()}
    wheels.make_wheel(folder, "backend", "1.0", files=backend)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(folder))

    def build(script, *flags, keys=""):
        cli.write(
            '[build-system]\nrequires = ["backend", "torch"]\nbuild-backend = "backend"', "ops/pyproject.toml"
        )
        cli.write(KERNEL, "ops/kernel.cu")
        cli.write(script, "ops/build.sh")
        table = f'[build]\nextensions = ["./ops"]\nbuilder = {json.dumps(images[1])}\n{keys}'
        solve(cli, images[0], rest=table, suffix="cu130")
        return cli("build", "--network=none", "--json", *flags)

    return build


def test_only_the_extensions_wheel_reaches_the_image_and_it_is_reproducible(cli, engine, build_with):
    ran = build_with(f"{NVCC} $NVCC_GENCODE", "--verify")

    assert ran.code == 0, ran.err[-3000:] + ran.out
    assert ran.codes() == ["build-reproducible"]
    tag = ran.json["tag"]
    assert engine.shell(tag, "python -c 'import ops; print(ops.built_for)'") == "2.14.1+cu130"
    left = (
        "find / -xdev '(' -name nvcc -o -name 'g++' -o -name kernel.cu -o -name backend.py ')' 2>/dev/null; :"
    )
    assert engine.shell(tag, left) == ""
    assert succeed(cli, "validate", "--no-gpu")["partial"]


def test_an_extension_that_ignores_the_list_fails_the_build(engine, build_with):
    ran = build_with(f"{NVCC} -gencode arch=compute_80,code=sm_80", "--tag=ignores:1")

    assert (ran.code, ran.codes("error")) == (1, ["extension-arch-not-covered"])
    assert ran.codes("warning") == ["extension-ignores-arch-list"]
    assert "ops/_C.so has no code for H100" in ran.json["findings"][0]["message"]
    assert engine.run("image", "inspect", ran.json["id"]).returncode
    assert "ignores" not in engine("images")


def test_a_wrong_abi_an_unlocked_dependency_and_a_build_without_kernels_are_caught(build_with):
    script = """
        cat > op.cpp <<EOF
        #include <string>
        namespace c10 { void warn(const std::string&); }
        void call() { c10::warn("x"); }
        EOF
        g++ -shared -fPIC -D_GLIBCXX_USE_CXX11_ABI=0 op.cpp -o _C.so
    """

    ran = build_with(script, keys='env = { NEEDS = "einops" }')

    assert (ran.code, ran.codes("error")) == (
        1,
        ["extension-requirement", "extension-no-gpu-code", "extension-abi"],
    )


def test_a_compilers_error_is_the_builds_message(build_with):
    ran = build_with(f"echo 'int x = y;' >> kernel.cu; {NVCC}")

    assert (ran.code, ran.codes()) == (1, ["build-failed"])
    assert 'identifier "y" is undefined' in ran.json["error"]["message"]


def test_torch_compile_keeps_a_compiler_and_a_linker_cache(cli, engine, images, wheelhouse):
    base = derive(engine, images[1], "cuda13:no-cache", script="rm /etc/ld.so.cache")
    solve(cli, base, rest="[build]\ntorch_compile = true")

    tag = succeed(cli, "build", "--network=none")["tag"]

    compiles = "echo '#include <Python.h>' | gcc -I/usr/include/python3.11 -fsyntax-only -xc -"
    assert "libc.so.6" in engine.shell(tag, f"{compiles} && /sbin/ldconfig -p")
