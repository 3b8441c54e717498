"""The probe by itself, as the container would start it."""

import ast
import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from envlock import probe
from envlock.probe.commands import numbers_in
from envlock.probe.libraries import family
from envlock.probe.plan import TRIALS, ProbePlan, command_for
from envlock.probe.workers import ProbeStep, run_lanes
from envlock.validation.report import read_report
from tests.support.cli import lacking
from tests.support.tools import TOOLS
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

REAL_TORCH = TOOLS / "torch" / "venv" / "bin" / "python"
COMPUTED = ("launch", "matmul", "convolution", "attention", "all_reduce")


def run(plan, python=sys.executable, flags=(), **env):
    program, *arguments = command_for(plan, str(python))
    done = subprocess.run(
        [program, *flags, *arguments], env={**os.environ, **env}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return read_report(done.stdout)


def statuses(results):
    return {name: result["status"] for name, result in results.items()}


def test_a_crash_a_hang_and_an_error_each_cost_one_step(tmp_path):
    def hang(_):
        (tmp_path / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        time.sleep(600)

    lane = [
        ProbeStep("crash", lambda _: os.write(2, b"last words") and os.kill(os.getpid(), signal.SIGKILL), 60),
        ProbeStep("hang", hang, 2),
        ProbeStep("error", lambda _: 1 / 0, 60),
        ProbeStep("exit", lambda _: sys.exit(3), 60),
        ProbeStep("fine", lambda known: {"knew": sorted(known)}, 60),
    ]

    results = run_lanes([lane, [ProbeStep("blocked", lambda _: {}, 60, needs=["error"])]])

    assert statuses(results) == {
        **{"crash": "crashed", "hang": "hung", "error": "failed"},
        **{"exit": "failed", "fine": "ok", "blocked": "blocked"},
    }
    assert (results["crash"]["error"], results["crash"]["output"]) == ("killed by SIGKILL", "last words")
    assert {"crash", "hang", "error"} <= set(results["fine"]["data"]["knew"])
    left = Path(f"/proc/{(tmp_path / 'child').read_text()}/cmdline")
    assert not left.exists() or not left.read_bytes()


def test_a_step_that_prints_without_end_is_stopped():
    def flood(_):
        while True:
            os.write(1, b"x" * 4096)

    (result,) = run_lanes([[ProbeStep("flood", flood, 0.5)]]).values()

    assert result["status"] == "hung" and len(result["output"]) <= 2000


def test_it_is_python_3_8_and_the_standard_library():
    for file in Path(probe.__file__).parent.glob("*.py"):
        tree = ast.parse(file.read_text(), feature_version=(3, 8))
        # Each framework is imported by its own trial, and only where it is installed.
        for node in tree.body if file.name == "frameworks.py" else ast.walk(tree):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert {name.partition(".")[0] for name in names} <= {*sys.stdlib_module_names, "torch"}, file


def test_its_arguments_fit_the_kernels_limit_and_hold_no_dollar():
    command = command_for(ProbePlan(commands=[("smoke 1", "echo $(date) $$")]), "python")

    assert max(map(len, command)) < 2**17 / 2 and "$" not in "".join(command)
    assert json.loads(command[-1])["commands"] == [["smoke 1", "echo $(date) $$"]]


def test_changed_and_missing_files_are_found_and_shared_ones_are_not(tmp_path):
    wheels = {
        "one": {"shared.py": "1", "one.py": "a", "big.bin": "0" * 2**21},
        "two": {"shared.py": "22", "two.py": ""},
    }
    for name, files in wheels.items():
        zipfile.ZipFile(make_wheel(tmp_path / "wheels", name, "1.0", files=files)).extractall(tmp_path)
    (tmp_path / "one.py").write_text("b")
    (tmp_path / "big.bin").write_text("1" * 2**21)
    (tmp_path / "two.py").unlink()

    def changed(deep):
        report = run(ProbePlan("none", torch=False, deep=deep), flags=["-S"], PYTHONPATH=str(tmp_path))
        return {name: found["files"] for name, found in report.step("files").data["changed"].items()}

    assert changed(deep=False) == {"one": ["one.py"], "two": ["two.py"]}
    assert changed(deep=True)["one"] == ["one.py", "big.bin"]


def test_an_import_that_starts_cuda_leaves_each_worker_to_import_for_itself(tmp_path, driver):
    (tmp_path / "torch.py").write_text(
        f"import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\nopen('{tmp_path}/imports', 'a').write('.')"
    )

    report = run(
        ProbePlan("none"), flags=["-S"], PYTHONPATH=str(tmp_path), LD_LIBRARY_PATH=str(driver() / "lib64")
    )

    assert (report.step("forkable").status, report.step("archs").status) == ("failed", "ok")
    assert (tmp_path / "imports").read_text() == ".."


def test_a_gpu_in_exclusive_mode_gets_one_worker_at_a_time(tmp_path, driver):
    """Each worker takes a lock in its first call of torch, and holds it for as long as it lives."""
    (tmp_path / "torch.py").write_text(f"""
import fcntl, time
held = []
def set_num_threads(count):
    held.append(open("{tmp_path}/gpu", "w"))
    fcntl.flock(held[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
    time.sleep(0.2)
""")

    def clashes(**macros):
        library_path = str(driver(**macros) / "lib64")
        report = run(ProbePlan(), flags=["-S"], PYTHONPATH=str(tmp_path), LD_LIBRARY_PATH=library_path)
        assert all(report.step(name).ran for name in COMPUTED)
        return any("BlockingIOError" in step.error for step in report.steps.values())

    assert clashes() and not clashes(FAULT="exclusive")


def test_the_drivers_compile_log_is_reported(driver):
    report = run(ProbePlan(torch=False), flags=["-S"], LD_LIBRARY_PATH=str(driver(FAULT="jit") / "lib64"))

    assert re.fullmatch(r"cuModuleLoadDataEx gave error 221 .* no compiler", report.step("ptx").error)


@pytest.fixture
def real_torch():
    return REAL_TORCH if REAL_TORCH.exists() else lacking("torch, from .ci/install.d/torch.sh")


@pytest.mark.pypi
def test_the_checks_and_the_built_in_workload_pass_with_real_torch_on_the_cpu(real_torch):
    trials = [name for name in TRIALS if name not in ("torch.compile", "aotinductor")]

    report = run(ProbePlan("cpu", trials=trials, repeats=2), real_torch)

    assert [report.step(name).complaint for name in (*COMPUTED, "kernels", "forkable")] == [""] * 7
    assert {name for name in trials if report.step(f"try {name}").ok} >= {"fp16", "bf16", "fp8"}
    assert not report.step("try sparsity").ok
    first, second = (report.step(f"workload {number}").data for number in (1, 2))
    assert first["metrics"] == pytest.approx(second["metrics"]) and len(first["step_seconds"]) == 30
    assert first["metrics"]["loss"] < first["metrics"]["first_loss"] / 2


@pytest.mark.pypi
def test_several_ranks_reduce_with_real_torch_on_the_cpu(real_torch):
    step = run(ProbePlan("cpu", ranks=3), real_torch).step("all_reduce")
    assert (step.complaint, step.data["detail"]) == ("", "exact over 3 ranks")


@pytest.mark.pypi
def test_wrong_numbers_are_caught_with_real_torch(real_torch, tmp_path):
    """Only single precision is spoilt, as if the GPU's kernels were; the reference is in double."""
    (tmp_path / "sitecustomize.py").write_text("""
import torch
def spoil(owner, name, factor):
    right = getattr(owner, name)
    setattr(owner, name, lambda a, *r, **k: right(a, *r, **k) * (factor if a.dtype == torch.float32 else 1))
spoil(torch.Tensor, "__matmul__", 1.05)
spoil(torch.nn.functional, "conv2d", 0)
spoil(torch.nn.functional, "scaled_dot_product_attention", float("nan"))
""")

    report = run(ProbePlan("cpu"), real_torch, PYTHONPATH=str(tmp_path))

    assert {name for name in COMPUTED if report.step(name).data.get("wrong")} == {
        "matmul",
        "convolution",
        "attention",
    }
    assert report.step("launch").ok and report.step("all_reduce").ok


@pytest.mark.parametrize(
    ("line", "numbers"),
    [
        ("loss=0.5 acc: 9e-1, val/f1 = .25", {"loss": 0.5, "acc": 0.9, "val/f1": 0.25}),
        ('{"loss": 2, "name": "x", "done": true, "step_ms": [3]}', {"loss": 2, "step_ms": 3}),
        ("{'loss': 0.31, 'epoch': 1.0}", {"loss": 0.31, "epoch": 1}),
        ("at 12:30:01 version=2.11.0 step: 3/10 url=http://h:80/a status: info device=cuda:0", {}),
    ],
)
def test_metrics_as_workloads_print_them(line, numbers):
    assert dict(numbers_in(line)) == numbers


def test_libraries_are_known_by_name():
    known = [
        "libcuda.so.580.178.04",
        "libcudart-d0da41ae.so.11.0",
        "libcublasLt.so.13",
        "libcudnn_ops_infer.so.8",
    ]
    others = ["libcudadebugger.so.1", "libnccl_net.so", "libnccl-net.so", "libtorch_cuda.so"]

    assert [family(f"/lib/{name}") for name in known] == ["cuda", "cudart", "cublas", "cudnn"]
    assert not any(map(family, others))
