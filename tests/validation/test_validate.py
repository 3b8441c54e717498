"""`validate` with a real engine. The GPU is a stand-in libcuda; scripts/gpu has what needs a real one."""

import os
from pathlib import Path

import pytest

from envlock.history.records import load_records
from envlock.project.judging import open_locked
from envlock.system.settings import Settings
from envlock.workflows.validate.run import run_workload
from tests.support.bases import derive
from tests.support.fatbins import fatbin, library

pytestmark = pytest.mark.engine
SITE = "/opt/venv/lib/python3.11/site-packages"


def statuses(ran):
    return {check["name"]: check["status"] for check in ran.json["records"][0]["checks"]}


def errors(ran):
    return {(f["code"], f["layer"]) for f in ran.json["findings"] if f["severity"] == "error"}


def changed(engine, image, script):
    """The image after root has run a script in it."""
    container = engine("create", "--network=none", "--user=0", image, "sh", "-ec", script)
    engine("start", "--attach", container)
    name = engine("commit", "--change=USER 10001", container)
    engine("rm", container)
    return name


def test_no_gpu_is_partial_and_no_evidence(cli, engine, with_torch):
    ran = cli("validate", "--no-gpu", "--json")

    assert (ran.code, ran.json["partial"], ran.json["verdict"]) == (0, True, "unknown"), ran.out
    passed = {name for name, status in statuses(ran).items() if status == "passed"}
    assert passed == {
        "image",
        "packages",
        "files",
        "requirements",
        "system libraries",
        "GPU code",
        "import torch",
        "imports",
    }
    assert {"driver", "PTX kernel", "convolution"} <= set(ran.json["not_checked"])
    (record,) = load_records(cli.folder / ".envlock")
    assert (record.image_id, record.lock_id) == (with_torch.build["id"], open_locked("env.lock.toml").lock_id)
    assert not record.passed
    assert cli("promote", "canary").code != 0
    text = cli("validate", "--no-gpu").out
    assert "verdict: partial" in text and "works" not in text
    assert not engine.containers()


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a GPU")
def test_a_machine_with_no_gpu_is_exit_3(cli, engine, with_torch, driver):
    ran = cli("validate")

    assert ran.code == 3
    assert all(f"{route}: " in ran.err for route in ("gpus", "cdi", "devices"))
    assert cli("validate", "--driver-dir", driver(INIT=100)).code == 3
    assert not load_records(cli.folder / ".envlock") and not engine.containers()


def test_a_full_pass_is_recorded_with_its_host(cli, without_torch, driver):
    without_torch.add(
        '[validate]\nsmoke = ["python -c \'import tqdm\'", "test -f $ENVLOCK_PROJECT/env.lock.toml"]'
    )

    ran = cli("validate", "--driver-dir", driver(), "--json")

    assert ran.code == 0 and set(statuses(ran).values()) == {"passed"}, ran.out
    (record,) = load_records(cli.folder / ".envlock")
    assert record.passed and (record.pool, record.access, record.host) == (
        "hopper",
        "devices",
        os.uname().nodename,
    )
    assert (str(record.driver), str(record.versions.driver_api)) == ("580.95.05", "13.0")
    assert record.libraries == {"libcuda": "/usr/local/nvidia/lib64/libcuda.so.1"}
    assert cli("promote", "canary").code == 0


def test_a_torch_that_cannot_compute_fails(cli, with_torch, driver):
    ran = cli("validate", "--driver-dir", driver(), "--json")

    assert ran.code == 1
    assert (statuses(ran)["PTX kernel"], statuses(ran)["convolution"]) == ("passed", "failed")


@pytest.mark.parametrize(
    ("macros", "expected"),
    [
        (
            {"DRIVER": "470.256.02", "GPU": "NVIDIA A100-SXM4-40GB", "SM": 80},
            ("driver-below-floor", "driver"),
        ),
        ({"INIT": 804}, ("forward-compat-unsupported", "driver")),
        ({"INIT": 34}, ("stub-library", "driver")),
        ({"FAULT": "vote"}, ("wrong-result", "driver")),
        ({"FAULT": "crash"}, ("check-crashed", "driver")),
        ({"FAULT": "hang"}, ("check-hung", "driver")),
    ],
)
def test_a_faulty_host_fails_at_the_driver_and_the_rest_still_runs(
    cli, without_torch, driver, macros, expected
):
    without_torch.add(f'[validate]\nsmoke = "true"\ntimeout = {5 if macros.get("FAULT") == "hang" else 120}')

    ran = cli("validate", "--driver-dir", driver(**macros), "--json")

    assert ran.code == 1 and expected in errors(ran), ran.out
    assert statuses(ran)["packages"] == "passed"
    assert statuses(ran)["smoke 1"] == ("skipped" if "INIT" in macros else "passed")


def test_a_gpu_in_no_pool_is_no_evidence_for_one(cli, without_torch, driver):
    other = driver(GPU="NVIDIA H200")

    ran = cli("validate", "--driver-dir", other, "--json")

    assert "host-not-in-pool" in ran.codes("warning") and ran.json["records"][0]["pool"] is None
    assert cli("validate", "--driver-dir", other, "--pool", "ampere").code == 4


def test_an_image_changed_by_hand_names_each_change(cli, engine, with_torch):
    script = f"""cd {SITE}
        sed -i 's/^Version: .*/Version: 3.0/' tqdm-*/METADATA
        sed -i 's/1.14/1.15/' sympy/__init__.py
        rm -r nvidia_cuda_runtime*.dist-info
        mkdir extra-1.dist-info; printf 'Name: extra\\nVersion: 1\\n' > extra-1.dist-info/METADATA
        sed -i "s/'12.6'/'13.0'/" torch/version.py; rm -rf torch/__pycache__"""

    ran = cli("validate", "--no-gpu", "--json", "--image", changed(engine, with_torch.build["tag"], script))

    assert ran.code == 1
    assert errors(ran) == {
        ("package-swapped", "python"),
        ("package-modified", "python"),
        ("package-missing", "libraries"),
        ("package-unlocked", "python"),
        ("requirement-unmet", "python"),
        ("package-swapped", "framework"),
        ("package-modified", "framework"),
    }


def test_another_locks_image_and_a_foreign_one_fail(cli, without_torch, _with_torch, local_base):
    for image in (open_locked(_with_torch / "env.lock.toml").default_tag, local_base):
        ran = cli("validate", "--no-gpu", "--json", "--image", image)
        assert ran.code == 1 and ("image-not-locked", "image") in errors(ran), ran.out
    assert cli("validate", "--no-gpu", "--image", "absent:1").code == 3


def test_a_library_that_hides_torchs_own_is_named(cli, engine, with_torch, driver):
    hidden = driver()
    (hidden / "lib64" / "libcudnn.so.8").write_bytes((hidden / "lib64" / "libcuda.so.1").read_bytes())
    preload = {"LD_PRELOAD": "/usr/local/nvidia/lib64/libcudnn.so.8"}
    image = derive(engine, with_torch.build["tag"], "proved:preloaded", env=preload)

    ran = cli("validate", "--json", "--image", image, "--driver-dir", hidden)

    assert ("cudnn-conflict", "libraries") in errors(ran)


def test_a_package_with_no_code_for_another_pool_fails_on_this_one(cli, engine, with_torch, driver):
    content = library(fatbin("sm_90")).hex()
    script = f"python -c \"open('{SITE}/everywhere/_C.so', 'wb').write(bytes.fromhex('{content}'))\""
    image = changed(engine, with_torch.build["tag"], script)

    ran = cli("validate", "--json", "--image", image, "--driver-dir", driver())

    (finding,) = (f for f in ran.json["findings"] if f["code"] == "extension-arch-not-covered")
    assert (finding["pool"], finding["severity"]) == ("ampere", "error") and "everywhere" in finding[
        "message"
    ]


def test_smoke_commands_and_a_teams_own_capability(cli, without_torch, driver):
    without_torch.add("""
        [validate]
        smoke = ["echo out of memory >&2; exit 3", "sleep 600", "sleep 600 & true"]
        smoke_timeout = 4
        [capabilities.fast]
        smoke = "true"
        [capabilities.future]
        min_capability = "10.0"
        smoke = "true"
        [capabilities.broken]
        smoke = "false"
    """)
    asked = [f"--capability={name}" for name in ("fast", "future", "broken")]

    ran = cli("validate", "--driver-dir", driver(), "--json", *asked)

    assert [statuses(ran)[f"smoke {n}"] for n in (1, 2, 3)] == ["failed", "failed", "passed"]
    assert "exit status 3: out of memory" in ran.out
    assert {("smoke-failed", "code"), ("check-hung", "code"), ("capability-missing", "hardware")} <= errors(
        ran
    )
    tried = {trial["capability"]: trial["status"] for trial in ran.json["records"][0]["capabilities"]}
    assert tried == {"fast": "verified", "future": "refused", "broken": "failed"}


def test_a_workload_runs_in_the_projects_folder(cli, without_torch, driver):
    cli.write(
        'print("step 1 loss: 0.9 step_ms=20")\nprint(\'{"loss": 0.5, "step_seconds": 0.01}\')', "bench.py"
    )
    settings, image = Settings(driver_dir=str(driver())), without_torch.build["tag"]

    measured = run_workload(open_locked("env.lock.toml"), image, "python bench.py", 2, settings=settings)
    broken = run_workload(open_locked("env.lock.toml"), image, "echo loss=nan", 2, settings=settings)

    assert (measured.gpu, measured.pool) == ("NVIDIA H100 80GB HBM3", "hopper")
    assert [(dict(run.metrics), run.step_seconds) for run in measured.runs] == [
        ({"loss": 0.5}, (0.02, 0.01))
    ] * 2
    assert not broken.runs and [finding.code for finding in broken.findings] == ["workload-failed"]


def test_a_timeout_leaves_no_container_and_is_no_pass(cli, engine, without_torch, driver):
    ran = cli("validate", "--driver-dir", driver(FAULT="hang"), "--timeout", "2s", "--json")

    assert (ran.code, ran.codes()) == (4, ["validation-timed-out"])
    assert not engine.containers()


def test_ctrl_c_leaves_no_container_and_no_record(cli, engine, without_torch, driver, interrupted):
    assert interrupted("--driver-dir", driver(FAULT="hang")) == (130, "error: interrupted")
    assert not engine.containers() and not load_records(cli.folder / ".envlock")


@pytest.mark.parametrize(
    "flags",
    [
        ("--pool", "hoper"),
        ("--capability", "fp9"),
        ("--timeout", "soon"),
        ("--all",),
        ("--dry-run",),
        ("--image", "a b"),
    ],
)
def test_bad_usage_is_exit_2(cli, without_torch, flags):
    assert cli("validate", "--no-gpu", *flags).code == 2
