import random

import pytest

from tests.support.wheels import LINUX, make_companion, make_library, make_torch, make_wheel, shared_object

pytestmark = pytest.mark.slow

H100 = {"gpu": "H100", "driver": "580"}
PINNED = {**H100, "torch": 'version = "2.8.0"\nsource = "pypi"'}
CHECK_FAILS = "_ZN3c106detail14torchCheckFailEPKcS2_j"


def pypi_torch(index, version="2.8.0", suffix="cu128"):
    major = suffix[2:4]
    make_library(index.pypi, f"nvidia-cudnn-cu{major}", "9.10.2.21", "libcudnn.so.9")
    make_library(index.pypi, f"nvidia-cuda-runtime-cu{major}", f"{major}.8.1", f"libcudart.so.{major}")
    requires = [f"nvidia-cudnn-cu{major}==9.10.2.21", f"nvidia-cuda-runtime-cu{major}"]
    make_torch(index.pypi, version, suffix, local=False, requires=requires)


def native(index, name, version, *needed, requires=(), symbols=(), tail=b"", extras=()):
    files = {f"{name}/_native.so": shared_object(*needed, "libc.so.6", symbols=symbols) + tail}
    return make_wheel(index.pypi, name, version, files=files, tag=LINUX, requires=requires, extras=extras)


def test_a_companion_of_another_cuda_gives_way_to_one_that_fits(index, solve):
    pypi_torch(index)
    make_companion(index.pypi, "torchaudio", "2.8.1", "cu128", torch="==2.8.0", local=False)
    make_companion(index.pypi, "torchaudio", "2.11.0", "cu130", local=False)
    ran = solve("torchaudio", **PINNED)
    assert solve.versions["torchaudio"] == "2.8.1"
    assert "package-repaired" in ran.codes("note")


def test_a_package_that_no_table_knows_is_judged_by_its_binaries_and_read_once(index, solve):
    pypi_torch(index)
    large = native(index, "infer", "2.0", "libcudart.so.13", tail=random.Random(1).randbytes(6 * 2**20))
    native(index, "infer", "1.0", "libcudart.so.12", "libcudnn.so.9")

    assert solve.locks("infer", **PINNED)["infer"] == "1.0"
    assert solve.lock.base.variant == "base"
    assert index.sent[f"/simple/{large.name}"] < 2**20

    solve.cli.file.unlink()
    index.requests.clear()
    solve.locks("infer", **PINNED)
    ours = [path for path, headers in index.requests if "envlock" in headers["User-Agent"]]
    assert not [path for path in ours if "infer" in path]


def test_a_pinned_misfit_is_refused_with_both_pairs_that_work(index, solve):
    pypi_torch(index)
    pypi_torch(index, "2.11.0", "cu130")
    native(index, "infer", "2.0", "libcudart.so.13")
    native(index, "infer", "1.0", "libcudart.so.12")

    ran = solve("infer==2.0", **PINNED)

    (finding,) = ran.json["findings"]
    assert (ran.code, finding["code"]) == (1, "package-cuda-mismatch")
    assert finding["fix"] == (
        'with torch 2.8.0+cu128, use "infer==1.0" for "infer==2.0"; '
        'or set torch.version to "2.11.0+cu130", which works with infer 2.0'
    )
    assert solve.lock is None
    solve.locks("infer==2.0", **H100, torch='version = "2.11.0+cu130"')


def test_two_wheels_that_install_one_cudnn_move_a_free_torch_and_stop_a_pinned_one(index, solve):
    pypi_torch(index)
    pypi_torch(index, "2.11.0", "cu130")
    native(index, "plugin", "1.0", requires=["nvidia-cudnn-cu12"])

    ran = solve("plugin", **H100, torch='version = "2.11.0"\nsource = "pypi"')
    assert ran.codes("error") == ["cudnn-conflict"] and "2.8.0+cu128" in ran.json["findings"][0]["fix"]
    assert solve.locks("plugin", **H100, torch='source = "pypi"')["torch"] == "2.8.0"


def test_any_two_library_wheels_with_one_path_are_refused(index, solve):
    for major in (12, 13):
        make_library(index.pypi, f"nvidia-nvshmem-cu{major}", "3.0", "libnvshmem_host.so.3")
    ran = solve("nvidia-nvshmem-cu12", "nvidia-nvshmem-cu13", **H100, torch=False)
    assert ran.codes("error") == ["library-conflict"]


def test_a_cudnn_pinned_apart_from_torchs_is_refused(index, solve):
    pypi_torch(index)
    make_library(index.pypi, "nvidia-cudnn-cu12", "9.1.0.70", "libcudnn.so.9")
    assert solve("nvidia-cudnn-cu12==9.1.0.70", **PINNED).codes("error") == ["cudnn-conflict"]


def test_without_torch_a_package_sets_the_base_and_the_driver_floor(index, solve):
    native(index, "infer", "2.0", "libcudart.so.13", "libcublas.so.13", "libcudnn.so.9")
    native(index, "infer", "1.0", "libcudart.so.12", "libcublas.so.12")

    assert solve.locks("infer", **H100, torch=False) == {"infer": "2.0"}
    base = solve.lock.base
    assert (base.cuda.major, base.variant, base.cudnn, solve.lock.driver_floor.major) == (
        13,
        "runtime",
        True,
        580,
    )

    assert solve.locks("infer", gpu="H100", driver="550", torch=False) == {"infer": "1.0"}
    assert (solve.lock.base.cuda.major, solve.lock.driver_floor.major) == (12, 525)


def test_a_package_with_its_own_cuda_raises_the_driver_floor(index, solve):
    pypi_torch(index)
    pypi_torch(index, "2.11.0", "cu130")
    native(index, "own", "1.0", "libcudart.so.13", requires=["nvidia-cuda-runtime-cu13"])
    assert "package-code-unread" in solve("own", **PINNED).codes("note")
    assert (solve.lock.suffix, solve.lock.driver_floor.major) == ("cu128", 580)


def test_a_cudnn_that_dropped_the_gpu_gives_way_to_the_last_that_has_it(index, solve):
    for minor in range(9, 22):
        make_library(index.pypi, "nvidia-cudnn-cu12", f"9.{minor}.0", "libcudnn.so.9")
    native(index, "plugin", "1.0", requires=["nvidia-cudnn-cu12"])
    assert solve.locks("plugin", torch=False)["nvidia-cudnn-cu12"] == "9.10.0"


def test_numpy_2_is_kept_from_a_torch_built_against_numpy_1(index, solve):
    pypi_torch(index, "2.2.2", "cu121")
    for version in ("1.26.4", "2.0.0", "2.1.0"):
        make_wheel(index.pypi, "numpy", version)
    assert solve.locks("numpy", torch='version = "2.2.2"\nsource = "pypi"')["numpy"] == "1.26.4"


def test_the_other_cxx_abi_is_refused_and_an_unstated_torch_is_not_called_working(index, solve):
    pypi_torch(index)
    torch = ("libtorch_cpu.so", "libcudart.so.12")
    native(index, "old", "1.0", *torch, symbols=[f"{CHECK_FAILS}RKSs"])
    native(index, "new", "1.0", *torch, symbols=[f"{CHECK_FAILS}RKNSt7__cxx1112basic_stringIcE"])
    assert solve("old", **PINNED).codes("error") == ["package-torch-mismatch"]
    ran = solve("new", **PINNED)
    assert ran.code == 4 and "package-torch-unknown" in ran.codes()


def test_a_mere_dependency_of_another_cuda_only_warns(index, solve):
    pypi_torch(index)
    native(index, "decoder", "1.0", "libcudart.so.13")
    make_wheel(index.pypi, "app", "1.0", requires=["decoder"])
    ran = solve("app", **PINNED)
    assert ran.code == 0 and "dependency-mismatch" in ran.codes("warning")


def test_tensorrts_missing_libraries_are_named(index, solve):
    native(index, "tensorrt-cu13-bindings", "11.0", "libnvinfer.so.11")
    assert "package-library-missing" in solve("tensorrt-cu13-bindings", **H100, torch=False).codes("warning")


def test_check_online_reads_the_wheel(index, cli):
    native(index, "server", "1.0", "libtorch_cpu.so", "libcudart.so.13", requires=["torch==2.11.0"])
    make_wheel(index.pypi, "plain", "1.0")

    def check(torch, package, *flags):
        return cli("check", "--torch", torch, "--package", package, "--json", *flags)

    assert check("2.11.0", "server==1.0").json["verdict"] == "unknown"
    assert check("2.11.0", "server==1.0", "--online").json["verdict"] == "works"
    assert check("2.11.0", "plain", "--online").json["verdict"] == "works"
    assert check("2.11.0+cu126", "server", "--online").codes("error") == ["package-cuda-mismatch"]
    assert check("2.12.0", "server", "--online").codes("error") == ["package-torch-mismatch"]
    assert check("2.12.0", "server==7", "--online").codes("error") == ["package-not-found"]


def test_check_online_lends_torchs_libraries_to_a_package_that_another_brings(index, cli):
    native(index, "cupy-cuda13x", "13.6.0", "libcublas.so.13", "libcudart.so.13")
    make_wheel(index.pypi, "app", "1.0", requires=["cupy-cuda13x"])
    for package in ("cupy-cuda13x", "app"):
        ran = cli("check", "--torch", "2.11.0", "--package", package, "--online", "--json")
        assert ran.json["verdict"] == "works", ran.out


def test_check_online_sees_where_a_release_installs(index, cli):
    make_wheel(index.pypi, "plain", "1.0", tag="cp310-cp310-manylinux_2_28_x86_64")
    make_wheel(index.pypi, "plain", "2.0", tag="cp312-cp312-manylinux_2_28_x86_64")

    def check(package, *flags):
        return cli("check", "--package", package, "--online", "--json", *flags)

    assert check("plain", "--python", "3.10").json["verdict"] == "works"
    for flags in (["--python", "3.10"], ["--glibc", "2.17"], ["--platform", "arm64"]):
        assert check("plain==2.0", *flags).codes("error") == ["no-wheel"]
    assert check("plain==2.0", "--python", "3.11").json["repairs"][0]["description"] == "use Python 3.12"
