"""All that `inspect` can be pointed at, and what it prints."""

import io
import os
import random
import subprocess
import sys
import tarfile

import pytest

from envlock.binaries.archives import open_wheel
from envlock.binaries.remote import NoRangeSupport
from envlock.binaries.scan import scan_tar
from envlock.system.http import Http
from envlock.system.settings import Settings
from tests.support.fatbins import fatbin, library
from tests.support.index import Index
from tests.support.wheels import LINUX, make_wheel, shared_object

OPS = library(
    fatbin("sm_80", "sm_90a", "compute_100f", isa=(8, 8)),
    needed=["libcudart.so.12", "libcurl.so.4", "libcudnn_ops.so.9"],
    symbols=["_ZNSt7__cxx1112basic_string"],
)
SITE = "opt/venv/lib/python3.12/site-packages"
INSTALLED = {
    f"{SITE}/my_ops/_C.so": OPS,
    f"{SITE}/my_ops/cpu.so": library(needed=["libc.so.6"]),
    f"{SITE}/My_Ops-1.0.dist-info/RECORD": b"my_ops/_C.so,sha256=x,1\n",
}


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVLOCK_RETRIES", "0")
    monkeypatch.setenv("ENVLOCK_TIMEOUT", "1")
    with Index(tmp_path / "index", auth=("me", "s3cret")) as index:
        yield index.use(monkeypatch)


def ops_wheel(folder, version="1.0", tag=LINUX):
    files = {"my_ops/_C.so": OPS, "my_ops/weights.npy": random.Random(0).randbytes(2**21)}
    return make_wheel(folder, "my-ops", version, files=files, tag=tag)


def tar_of(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def found(ran):
    return [(binary["package"], binary["path"]) for binary in ran.json["binaries"]]


def test_all_that_is_reported_of_a_file(cli):
    (cli.folder / "ops.so").write_bytes(OPS)
    assert cli("inspect", "./ops.so", "--gpu", "A10", "--gpu", "T4").out == (
        "ops.so: ELF for x86_64, 1.8 kB\n"
        "  built with      CUDA 12.6\n"
        "  PTX version     8.8\n"
        "  CUDA libraries  libcudart.so.12 libcudnn_ops.so.9\n"
        "  C++ ABI         C++11\n\n"
        "  code          target        entries  size   of the file\n"
        "  machine code  sm_80         1        472 B  26.0%\n"
        "  machine code  sm_90a        1        472 B  26.0%\n"
        "  PTX           compute_100f  1        144 B  7.9%\n\n"
        "GPU        runs                with   for\n"
        "A10 (8.6)  on compatible code  sm_80  1 of 1 fatbin in ops.so\n"
        "T4 (7.5)   not at all          -      1 of 1 fatbin in ops.so\n\n"
        "error: ops.so has no code for T4 (sm_75): it holds sm_80 sm_90a compute_100f "
        "[code: extension-arch-not-covered]\n"
        "  fix: rebuild it with 7.5 in its arch list, or use a build that has sm_75\n"
        "verdict: fails (not checked: driver)\n"
    )


def test_without_a_gpu_there_is_no_verdict(cli):
    (cli.folder / "ops.so").write_bytes(OPS)
    ran = cli("inspect", "ops.so", "--json")
    assert (ran.code, "verdict" in ran.json) == (0, False)


def test_a_file_without_sections_still_shows_its_libraries(cli):
    (cli.folder / "ops.so").write_bytes(shared_object("libcudart.so.13") + fatbin("sm_90"))
    (binary,) = cli("inspect", "ops.so", "--json").json["binaries"]
    assert (binary["cuda_libraries"], binary["targets"][0]["arch"]) == (["libcudart.so.13"], "9.0")


def test_a_file_is_read_without_the_heavy_imports(tmp_path):
    (tmp_path / "ops.so").write_bytes(OPS)
    script = (
        "import sys; from envlock.cli.main import main; main(['inspect', sys.argv[1]]); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "ops.so"], capture_output=True, text=True)
    assert "sm_90a" in done.stdout
    assert not {"requests", "docker", "jinja2", "yaml"} & set(done.stdout.split())


def test_an_environment_names_each_files_package_and_counts_it_once(cli):
    for name, data in INSTALLED.items():
        (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (cli.folder / name).write_bytes(data)
    venv = cli.folder / "opt/venv"
    (venv / "lib64").symlink_to("lib")
    (venv / "a_link.so").symlink_to(cli.folder / SITE / "my_ops/_C.so")
    (venv / "loop.so").symlink_to("loop.so")
    os.mkfifo(venv / "pipe.so")
    assert found(cli("inspect", venv, "--json")) == [("my-ops", "lib/python3.12/site-packages/my_ops/_C.so")]
    assert "8.0 9.0a" in cli("inspect", venv).out
    assert "not a regular file" in cli("inspect", venv / "pipe.so").err


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz", "w:bz2"])
def test_a_tar(cli, mode):
    (cli.folder / "files").write_bytes(tar_of(INSTALLED, mode))
    assert found(cli("inspect", "files", "--json")) == [("my-ops", f"{SITE}/my_ops/_C.so")]


def test_a_saved_image_is_not_taken_for_one_without_gpu_code(cli):
    (cli.folder / "image.tar").write_bytes(
        tar_of({"blobs/sha256/ab": tar_of(INSTALLED), "oci-layout": b"{}"})
    )
    ran = cli("inspect", "image.tar")
    assert (ran.code, "docker load" in ran.err) == (2, True)


def test_a_hard_link_out_of_the_scanned_folder_is_not_passed_over():
    link = tarfile.TarInfo("opt/venv/ops.so")
    link.type, link.linkname = tarfile.LNKTYPE, "cache/ops.so"
    data = link.tobuf() + tar_of({"cache/other.so": OPS})
    assert [binary.kind for binary in scan_tar(io.BytesIO(data), "x", under=("/opt/venv",))] == ["unreadable"]
    assert [binary.kind for binary in scan_tar(io.BytesIO(data), "x")] == ["elf"]


@pytest.mark.engine
def test_an_image(cli, engine):
    (cli.folder / "root.tar").write_bytes(tar_of(INSTALLED))
    engine("import", cli.folder / "root.tar", "inspected:1")
    before = engine.containers()
    ran = cli("inspect", "inspected:1", "--gpu", "T4", "--json")
    assert (ran.code, found(ran)) == (1, [("my-ops", f"{SITE}/my_ops/_C.so")])
    assert engine.containers() == before
    absent = cli("inspect", "inspected", "--as", "image")
    assert (absent.code, "pull inspected" in absent.err) == (3, True)


def test_a_local_wheel(cli):
    assert found(cli("inspect", ops_wheel(cli.folder), "--json")) == [("my-ops", "my_ops/_C.so")]


def test_a_requirement_leads_to_its_newest_linux_wheel_and_only_binaries_are_fetched(cli, index):
    wheels = [ops_wheel(index.pypi, version) for version in ("1.0", "1.10", "2.0rc1")]
    ops_wheel(index.pypi, "1.11", "py3-none-win_amd64")
    ran = cli("inspect", "My_Ops", "--json")
    assert (ran.json["subject"], found(ran)) == (wheels[1].name, [("my-ops", "my_ops/_C.so")])
    assert index.sent[f"/simple/{wheels[1].name}"] < 2**18
    assert cli("inspect", "my-ops<1.5", "--json").json["subject"] == wheels[0].name


def test_a_suffix_leads_to_pytorchs_index(cli, index):
    wheel = ops_wheel(index.pytorch("cu126"), "1.0+cu126")
    assert cli("inspect", "my-ops==1.0+cu126", "--json").json["subject"] == wheel.name


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        ("build/ops.so", "no such file"),
        ("ops.so", "no such file"),
        ("", "no such file"),
        ("venv", "no package venv"),
        ("my-ops>2", "newest release with wheels is 1.0"),
        ("my ops", "not a requirement"),
        ("my ops:1", "not an image name"),
    ],
)
def test_what_is_not_there(cli, index, subject, cause):
    ops_wheel(index.pypi)
    ran = cli("inspect", subject)
    assert (ran.code, cause in ran.err) == (2, True)


def test_a_url_is_shown_without_its_password(cli, index):
    ran = cli("inspect", index.url_of(f"simple/{ops_wheel(index.pypi).name}"))
    assert (ran.code, "my_ops/_C.so" in ran.out, "s3cret" in ran.out) == (0, True, False)


def test_without_ranges_a_small_wheel_is_taken_whole_and_a_large_one_refused(cli, index):
    index.ranges = False
    url = index.url_of(f"simple/{ops_wheel(index.pypi).name}")
    assert found(cli("inspect", url, "--json")) == [("my-ops", "my_ops/_C.so")]
    with pytest.raises(NoRangeSupport, match="does not support range requests"):
        open_wheel(url, Http(Settings()), whole_limit=2**20)


@pytest.mark.parametrize(
    ("fault", "code"), [(404, 3), (429, 3), (500, 3), ("cut", 3), ("hang", 3), ("corrupt", 2)]
)
def test_a_server_that_fails_part_way(cli, index, fault, code):
    ops_wheel(index.pypi)
    index.faults[r"\.whl$"] = [None, None, fault]
    ran = cli("inspect", "my-ops")
    assert (ran.code, "my_ops-1.0" in ran.err, "s3cret" in ran.err) == (code, True, False)
