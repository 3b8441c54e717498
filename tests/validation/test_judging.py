"""From a report to a record. The healthy report holds what the probe saw on an H200 with torch 2.11.0."""

import json
import shutil
from pathlib import Path

import pytest

from envlock.containers.engine import ImageInfo
from envlock.containers.gpu_access import routes
from envlock.history.records import FOLDER, load_records, save_record
from envlock.model.errors import InputError
from envlock.probe.plan import MARKER, ProbePlan
from envlock.project.judging import open_locked
from envlock.system.process import Ran
from envlock.system.settings import Settings
from envlock.validation.checks.gpu_code import Scanner
from envlock.validation.checks.torch import generation_of
from envlock.validation.local import run_probe
from envlock.validation.report import ProbeReport, StepResult
from envlock.workflows.validate.subjects import judged, subject_for
from tests.support.upgrades import reseal

SITE = "/opt/venv/lib/python3.12/site-packages"
OWN = [
    *(f"{SITE}/nvidia/cu13/lib/{name}" for name in ("libcublas.so.13", "libcudart.so.13")),
    f"{SITE}/nvidia/cudnn/lib/libcudnn.so.9",
    f"{SITE}/nvidia/nccl/lib/libnccl.so.2",
    "/usr/local/nvidia/lib64/libcuda.so.580.178.04",
]
H200 = {"name": "NVIDIA H200", "capability": "9.0", "shared": True}
DRIVER = {"driver": "580.178.04", "driver_api": "13.0", "gpus": [H200]}


def ok(**data):
    return StepResult("ok", 0.1, data)


@pytest.fixture
def judge(cli):
    cli.write("""
        [[pools]]
        name = "hopper"
        gpus = ["H200"]
        driver = "580"
        [[pools]]
        name = "ampere"
        gpus = ["A100"]
        driver = "580"
        [torch]
        version = "2.11.0+cu130"
        [python]
        version = "3.12"
    """)
    assert cli("solve", "--stack-only").code == 0
    locked = f'torch = {{ version = "2.11.0", index = "pypi", file = "torch.whl", sha256 = "{"0" * 64}" }}'
    cli.file.write_text(f"{cli.file.read_text()}\n[lock.packages]\n{locked}\n")
    reseal(cli.file)
    project = open_locked("env.lock.toml")
    healthy = {
        "image": ok(lock_id=project.lock_id, python="3.12.3", packages=[["torch", "2.11.0", SITE]]),
        "files": ok(intact=1, changed={}),
        "gpu-code": ok(holders={}),
        "driver": ok(**DRIVER),
        "import": ok(version="2.11.0+cu130", cuda="13.0", file=f"{SITE}/torch/__init__.py"),
        "archs": ok(archs=["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]),
        "launch": ok(compiled_bytes=0, runtime="13.0")._replace(loaded=OWN),
        "cudnn": ok(version="9.19.0"),
        "all_reduce": ok(nccl="2.28.9"),
        "kernels": ok(
            names=["nvjet_sm90_hsh_256x128_64x4_1x2_h_bz_coopA_NNT", "sm80_xmma_fprop_implicit_gemm"]
        ),
        **{name: ok() for name in ("ptx", "matmul", "convolution", "attention", "bmm", "loader")},
        "requirements": ok(requires={"torch": []}),
        "system": ok(failures={}),
        "import triton": ok(modules=["triton"]),
        "run triton": ok(),
    }

    def record(changes=(), capabilities=(), as_built=False):
        plan = ProbePlan(imports={"triton": None}, frameworks=["triton"])
        subject = subject_for(project, plan, "env:1", "sha256:1", capabilities)._replace(as_built=as_built)
        return judged(
            subject, ProbeReport("host", 1.0, healthy | dict(changes)), "gpus", Scanner(None, "env:1")
        )

    return record


def test_a_healthy_host_passes_with_nothing_to_say(judge):
    record = judge()

    assert record.passed and not record.findings and record.pool == "hopper"
    assert {check.status for check in record.checks} == {"passed"}
    assert tuple(map(str, record.versions)) == (
        "13.0",
        "13.0",
        "13.0",
        "2.11.0+cu130",
        "9.19.0",
        "2.28.9",
        "3.12.3",
    )
    assert list(record.libraries) == ["libcuda", "cudart", "cuBLAS", "cuDNN", "NCCL"]


def loading(path):
    return {"matmul": ok()._replace(loaded=[path])}


@pytest.mark.parametrize(
    ("changes", "code", "layer", "verdict"),
    [
        (loading("/usr/lib/libcudnn_graph.so.9.14.0"), "cudnn-conflict", "libraries", "fails"),
        (loading("/usr/local/cuda/lib64/libcublasLt.so.13"), "library-hidden", "libraries", "fails"),
        (loading("/usr/local/cuda/lib64/stubs/libcuda.so"), "stub-library", "libraries", "fails"),
        ({"archs": ok(archs=["sm_90"])}, "gpu-dropped", "framework", "fails"),
        ({"import": StepResult("crashed", error="killed by SIGILL")}, "check-crashed", "framework", "fails"),
        (
            {"import": ok(version="2.11.0", file="/app/torch/__init__.py")},
            "package-swapped",
            "framework",
            "fails",
        ),
        ({"all_reduce": StepResult("hung", error="no answer")}, "check-hung", "libraries", "fails"),
        ({"driver": ok(**DRIVER | {"driver": "570.124.06"})}, "driver-below-floor", "driver", "fails"),
        ({"driver": ok(**DRIVER | {"driver": None})}, "driver-unread", "driver", "unknown"),
        ({"driver": ok(**DRIVER | {"driver": "590.44.01"})}, "oldest-driver-untried", "driver", "works"),
        ({"gpu-code": ok(holders={f"{SITE}/ops": "ops"})}, "gpu-code-unread", "code", "unknown"),
        ({"launch": ok(compiled_bytes=9000)}, "ptx-compiled-at-start", "framework", "works"),
        ({"kernels": ok(names=["ampere_fp16_s16816gemm"])}, "older-generation-kernels", "libraries", "works"),
        (
            {"kernels": StepResult("crashed", error="killed by SIGSEGV")},
            "profiler-unavailable",
            "libraries",
            "works",
        ),
    ],
)
def test_each_fault_names_its_layer(judge, changes, code, layer, verdict):
    record = judge(changes)

    assert (code, layer) in {(finding.code, finding.layer) for finding in record.findings}, record.findings
    assert record.verdict == verdict


def test_the_record_names_the_file_that_hides_torchs_own(judge):
    assert judge(loading("/usr/lib/libcudnn_ops.so.9")).libraries["cuDNN"] == "/usr/lib/libcudnn_ops.so.9"


def test_a_second_gpu_that_torch_has_no_code_for_fails_the_host(judge):
    volta = {"name": "Tesla V100-SXM2-16GB", "capability": "7.0", "shared": True}

    record = judge({"driver": ok(**DRIVER | {"gpus": [H200, volta]})})

    assert record.verdict == "fails" and {"gpu-dropped", "gpu-untried"} <= {f.code for f in record.findings}


def test_a_changed_file_is_only_a_warning_in_the_image_that_build_made(judge):
    changes = {"files": ok(intact=1, changed={"torch": {"count": 1, "files": ["torch/a.py"]}})}

    assert (judge(changes).verdict, judge(changes, as_built=True).verdict) == ("fails", "works")


def test_capabilities_are_verified_failed_or_refused_even_if_emulated(judge):
    steps = {"try bf16": ok(), "try fp8": StepResult("failed", error="RuntimeError"), "try fp4": ok()}

    record = judge(steps, ("bf16", "fp8", "fp4"))

    assert [trial.status for trial in record.capabilities] == ["verified", "failed", "refused"]
    assert {(f.code, f.layer) for f in record.findings} == {
        ("capability-failed", "libraries"),
        ("capability-missing", "hardware"),
    }


@pytest.mark.parametrize(
    ("kernel", "major"),
    [
        ("nvjet_sm90_hsh_256x128", 9),
        ("nvjet_hsh_256x128_64x4", None),
        ("void cutlass::Kernel2<cutlass_80_tensorop_f16_s16816gemm>", 8),
        ("cutlass3x_sm100_tensorop_s256x256", 10),
        ("turing_fp16_s1688gemm", 7),
    ],
)
def test_a_kernels_name_tells_its_generation(facts, kernel, major):
    assert generation_of(kernel, facts) == major


class Scripted:
    """An engine on a host with a container toolkit, which this machine lacks."""

    kind = "docker"

    def __init__(self, *answers):
        self.answers, self.tried = list(answers), []

    def run(self, image, command, options, **_):
        self.tried.append(options[0])
        return self.answers.pop(0)


def probed_with(engine, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, **_: name)
    return run_probe(engine, ImageInfo("sha256:1", "", 0, (), (), {}), ProbePlan(), Settings(), Path())


def test_the_images_gate_is_a_failure_and_no_other_route_is_tried(monkeypatch):
    said = "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8, please update"
    engine = Scripted(Ran(125, b"", said.encode()))

    probed = probed_with(engine, monkeypatch)

    assert [finding.code for finding in probed.findings] == ["container-requirement"]
    assert engine.tried == ["--gpus=all"]


def test_cdi_follows_a_broken_gpus_flag_with_a_warning(monkeypatch):
    report = Ran(0, (MARKER + json.dumps({"host": "h", "seconds": 1, "steps": {}})).encode(), b"")
    no_runtime = Ran(125, b"", b"Error response from daemon: Unknown runtime specified nvidia.")
    engine = Scripted(Ran(125, b"", b"nvidia-container-cli: ldcache error"), no_runtime, report)

    probed = probed_with(engine, monkeypatch)

    assert (probed.access, [finding.code for finding in probed.findings]) == ("cdi", ["gpu-route-broken"])
    assert engine.tried == ["--gpus=all", "--runtime=nvidia", "--device=nvidia.com/gpu=all"]


def test_of_a_distros_library_folder_only_the_driver_is_mounted(tmp_path):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", "libc.so.6", "libcudnn.so.9", "libcudart.so.13"):
        (tmp_path / name).touch()

    (route,) = routes("podman", Settings(driver_dir=str(tmp_path)), {"LD_LIBRARY_PATH": "/own"})

    targets = [option.split("target=")[1].split(",")[0] for option in route.options if "target=" in option]
    assert targets == [f"/usr/local/nvidia/lib64/{name}" for name in ("libcuda.so.1", "libnvidia-ml.so.1")]
    assert route.options[-1] == "--env=LD_LIBRARY_PATH=/own:/usr/local/nvidia/lib64"


def test_a_record_comes_back_as_it_was_stored_unless_it_was_edited(judge, tmp_path):
    record = judge({"try bf16": ok(), "matmul": StepResult("failed", error="x")}, ("bf16",))
    path = save_record(tmp_path, record)

    assert load_records(tmp_path, record.lock_id) == (record,) and not load_records(tmp_path, "sha256:0")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_records(tmp_path) == (record,)
    for old, new, said in (
        ('"fails"', '"works"', "was changed"),
        ('"format": 1', '"format": 2', "newer"),
        ("{", "", "JSON"),
    ):
        path.write_text(path.read_text().replace(old, new))
        with pytest.raises(InputError, match=said):
            load_records(tmp_path)


def test_a_record_of_format_1_opens(tmp_path):
    shutil.copytree(Path(__file__).parent.parent / "formats" / "validation-1", tmp_path / FOLDER)

    (record,) = load_records(tmp_path)

    assert record.passed and record.gpu.startswith("NVIDIA") and record.checks
