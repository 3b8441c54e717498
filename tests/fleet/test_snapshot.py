"""This host, with the real cuda-python over a stand-in driver, and a stand-in nvidia-smi."""

import json
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from envlock.fleet import this_host
from envlock.model.identity import image_manifest
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.workflows.snapshot import read_snapshots, snapshot
from tests.support.cli import lacking
from tests.support.tools import need_tool

HERE = Path(__file__).parent
SMI = """\
case "$1" in
  *compute_cap*) [ -n "$OLD" ] && echo 'Field "compute_cap" is not a valid field to query.' && exit 2
    echo "name, driver_version, memory.total [MiB], compute_cap"
    echo "NVIDIA A100-SXM4-40GB, 550.54.15, 40960 MiB, 8.0"; echo "Tesla T4, 550.54.15, 40960 MiB, 7.5";;
  --query*) echo "name, driver_version, memory.total [MiB]"
    echo "NVIDIA A100-SXM4-40GB, 550.54.15, 40960 MiB"; echo "Tesla T4, 550.54.15, 40960 MiB";;
  -L) echo "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-1)"; echo "  MIG 3g.20gb Device 0: (UUID: MIG-1)"
    echo "  MIG 3g.20gb Device 1: (UUID: MIG-2)"; echo "GPU 1: Tesla T4 (UUID: GPU-2)";;
  *) echo "| NVIDIA-SMI 550.54.15  Driver Version: 550.54.15  CUDA Version: 12.4 |"
    echo "| 0  NVIDIA A100-SXM...  On | 00000000:01:00.0 Off | On |"
    echo "| 1  Tesla T4  On | 00000000:02:00.0 Off | 0 |";;
esac
"""


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    if not find_spec("cuda"):
        lacking("cuda-python")
    folder = tmp_path_factory.mktemp("driver")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        build = [need_tool("gcc"), "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name]
        subprocess.run([*build, HERE / "driver.c"], check=True)
    return folder


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Makes scripts, which are then the only programs of the host."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(this_host, "_OTHER_FOLDERS", ())
    for name in ("KERNEL_MODULE", "TOOLKIT_CONFIGS"):
        monkeypatch.setattr(this_host, name, (tmp_path / name,))

    def make(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)

    return make


@pytest.fixture
def gpu_host(driver_folder, program, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver_folder))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    program("nvidia-smi", SMI)


def hardware(ran):
    return {key: ran.json[key] for key in ("driver", "driver_cuda", "gpus", "findings")}


def test_both_routes_agree(cli, gpu_host, monkeypatch):
    first, second = cli("snapshot", "--json"), cli("snapshot", "--route", "nvidia-smi", "--json")
    assert (first.json["route"], second.json["route"]) == ("cuda-python", "nvidia-smi")
    assert hardware(first) == hardware(second)
    assert (first.json["driver"], first.json["driver_cuda"]) == ("550.54.15", "12.4")
    assert [list(gpu.values()) for gpu in first.json["gpus"]] == [
        ["NVIDIA A100-SXM4-40GB", "8.0", 40960, True, ["3g.20gb", "3g.20gb"]],
        ["Tesla T4", "7.5", 40960, None, []],
    ]
    monkeypatch.setenv("OLD", "1")
    assert hardware(cli("snapshot", "--route", "nvidia-smi", "--json")) == hardware(first)


def test_without_nvml_the_driver_api_and_the_kernel_module_tell(cli, gpu_host, monkeypatch):
    monkeypatch.setenv("NO_NVML", "1")
    assert cli("snapshot", "--json").json["route"] == "nvidia-smi"
    cli.write("NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 2024\n", "KERNEL_MODULE")
    host = cli("snapshot", "--json").json
    assert (host["route"], host["driver"], host["driver_cuda"]) == ("cuda-python", "550.54.15", "12.4")
    assert [(gpu["name"], gpu["compute_capability"]) for gpu in host["gpus"]][1] == ("Tesla T4", "7.5")


def test_a_broken_driver_is_exit_3_and_still_a_snapshot(cli, gpu_host, program, monkeypatch):
    monkeypatch.setenv("NO_NVML", "1")
    monkeypatch.setenv("NO_CUDA", "1")
    assert "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" in cli("snapshot", "--route", "cuda-python").err
    program("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    ran = cli("snapshot", "--out", "host.json")
    assert (ran.code, "reboot" in ran.err) == (3, True)
    assert read_snapshots(["host.json"])[0].findings[0].code == "driver-library-mismatch"


def test_a_hung_or_absent_nvidia_smi_is_exit_3(cli, program, monkeypatch):
    ran = cli("snapshot", "--route", "nvidia-smi")
    assert (ran.code, "not on PATH" in ran.err) == (3, True)
    monkeypatch.setattr(this_host, "PATIENCE", 0.2)
    program("nvidia-smi", "exec /bin/sleep 60")
    ran = cli("snapshot", "--route", "nvidia-smi")
    assert (ran.code, "no answer" in ran.err) == (3, True)


def test_the_toolkit_nvcc_and_torch_are_labelled(cli, program):
    program("nvidia-smi", SMI)
    program("nvidia-ctk", "echo NVIDIA Container Toolkit CLI version 1.17.8; echo commit: f202b80")
    program("nvcc", "echo Cuda compilation tools, release 11.8, V11.8.89")
    cli.write('[nvidia-container-runtime]\nmode = "cdi"\n', "TOOLKIT_CONFIGS")
    site = "venv/lib/python3.10/site-packages"
    cli.write(
        "__version__ = '2.5.1+cu121'\ncuda: Optional[str] = '12.1'\nexit(9)", f"{site}/torch/version.py"
    )
    for name in ("torch-2.5.1", "nvidia_cudnn_cu12-9.1.0.70"):
        cli.write("", f"{site}/{name}.dist-info/METADATA")
    out = " ".join(cli("snapshot", "--route", "nvidia-smi", "--env", "venv").out.split())
    assert "driver's CUDA 12.4 the newest that the loaded libcuda runs" in out
    assert "nvcc 11.8.89 the local toolkit" in out
    assert "torch's CUDA 12.1 the runtime that it was built with" in out
    assert "cuDNN 9.1.0.70 the package beside torch" in out
    assert "container toolkit 1.17.8 configured mode: cdi" in out


def test_init_reads_this_host(cli, gpu_host):
    assert cli("init").code == 0
    pools = Project(cli.file).spec.pools
    assert [(pool.name, str(pool.driver)) for pool in pools] == [("a100", "550.54.15"), ("t4", "550.54.15")]


def test_the_python_call_carries_the_lock_and_never_raises_for_want_of_one(cli, program, monkeypatch):
    assert [finding.code for finding in snapshot(route="nvidia-smi").findings] == ["no-gpu"]
    program("nvidia-smi", SMI)
    cli("init", "--gpu", "A100", "--driver", "550")
    assert (snapshot(route="nvidia-smi").lock_id, snapshot(route="nvidia-smi").findings[0].code) == (
        None,
        "lock-unused",
    )
    cli("solve", "--stack-only")
    project = open_locked(cli.file)
    assert snapshot(route="nvidia-smi").lock_id == project.lock_id

    manifest = cli.write(image_manifest(project.spec, project.lock), "lock.json")
    monkeypatch.setattr(this_host, "IMAGE_LOCK", manifest)
    inside = snapshot("elsewhere.toml", route="nvidia-smi")
    assert inside.lock_id == inside.image_lock_id == project.lock_id


def test_the_stored_format_is_read_and_a_newer_one_refused(cli):
    sample = HERE.parent / "formats" / "snapshot-1.json"
    assert cli("snapshot", "--from", sample, "--json").json == json.loads(sample.read_text())
    cli.write(sample.read_text().replace('"format": 1', '"format": 2'), "new.json")
    ran = cli("snapshot", "--from", "new.json")
    assert (ran.code, "upgrade envlock" in ran.err) == (2, True)
