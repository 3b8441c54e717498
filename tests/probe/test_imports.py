"""The import check: which modules it takes for a package's own, and how it judges them."""

import os
import subprocess
import sys
import zipfile

import pytest

from envlock.probe.installed import Distribution
from envlock.probe.plan import ProbePlan, command_for
from envlock.probe.top_level import top_level
from envlock.validation.checks.packages import check_imports
from envlock.validation.report import ProbeReport, StepResult, read_report
from tests.support.wheels import make_wheel

RAISES = "raise ImportError('broken')"
SUFFIX = "cpython-311-x86_64-linux-gnu.so"


def installed(site, name, files):
    zipfile.ZipFile(make_wheel(site / "wheels", name, "1.0", files=files)).extractall(site)
    return Distribution(name, "1.0", site / f"{name.replace('-', '_')}-1.0.dist-info")


@pytest.mark.parametrize(
    ("name", "paths", "modules"),
    [
        ("httpx", "httpx/__init__.py httpx/_api.py", "httpx"),
        ("six", "six.py", "six"),
        ("black", "black/__init__.py blackd/__init__.py _black_version.py", "black"),
        ("pyyaml", "yaml/__init__.py yaml/error.py _yaml/__init__.py", "yaml"),
        ("wetextprocessing", "tn/__init__.py itn/__init__.py tests/__init__.py", "itn tn"),
        ("protobuf", "google/protobuf/__init__.py google/_upb/_message.abi3.so", "google.protobuf"),
        ("backports-tarfile", "backports/__init__.py backports/tarfile/__init__.py", "backports.tarfile"),
        ("python-dotenv", "dotenv/__init__.py other/__init__.py", "dotenv"),
        ("libclang", f"libclang.{SUFFIX}", "libclang"),
        ("compiled", f"compiled/__init__.{SUFFIX}", "compiled"),
        ("tools", "tools/__init__.py", "tools"),
        ("nvidia-nccl-cu12", "nvidia/nccl/lib/libnccl.so", ""),
        ("pandas-stubs", "pandas-stubs/__init__.pyi ../../../bin/tool.py", ""),
    ],
)
def test_a_packages_top_level_is_read_from_its_files(tmp_path, name, paths, modules):
    dist = installed(tmp_path, name, dict.fromkeys(paths.split(), ""))

    assert top_level(dist, is_the_teams=False).modules == modules.split()


def test_a_folder_that_a_pth_file_adds_is_a_top_level(tmp_path, monkeypatch):
    dist = installed(tmp_path, "rerun-sdk", {"rerun_sdk.pth": "rerun_sdk", "rerun_sdk/rerun/__init__.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "rerun_sdk")

    assert top_level(dist, is_the_teams=False).modules == ["rerun"]


@pytest.mark.slow
def test_each_package_and_each_of_the_teams_modules_is_imported_in_its_own_process(tmp_path):
    packages = {
        "fine": {"fine/__init__.py": ""},
        "broken": {"broken/__init__.py": RAISES},
        # As diffusers 0.28: a submodule survives the package's failure, and then imports.
        "survivor": {"survivor/__init__.py": f"import survivor.part\n{RAISES}", "survivor/part.py": ""},
        "ordered": {"first.py": "import sys; sys.ready = True", "second.py": "import sys; sys.ready"},
        "project": {"project/__init__.py": "", "helpers/__init__.py": RAISES},
        "plugins": {"plugins/optional.py": RAISES, "plugins/plain.py": ""},
        "hollow": {"hollow/one.py": RAISES, "hollow/two.py": RAISES},
        "facade": {},
        "facade-core": {"facade/__init__.py": RAISES},
        "stubs": {"stubs.pyi": ""},
    }
    for name, files in packages.items():
        installed(tmp_path, name, files)
    plan = ProbePlan("none", torch=False, imports=dict.fromkeys([*packages, "absent"]), teams_own=["project"])
    python, *arguments = command_for(plan, sys.executable)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}

    done = subprocess.run([python, "-S", *arguments], env=env, capture_output=True, text=True)
    row = check_imports(read_report(done.stdout), plan)

    said = {finding.message.split()[0]: finding for finding in row.findings}
    failed = {name for name, finding in said.items() if finding.code == "import-failed"}
    assert failed == set(plan.imports) - {"fine", "plugins", "stubs"}
    assert "import helpers: ImportError: broken" in said["project"].message
    assert said["stubs"].code == "nothing-to-import"
    assert row.check.status == "failed"


@pytest.mark.parametrize(
    ("steps", "teams_own", "severities"),
    [
        ({}, [], []),
        ({"app": StepResult("ok", data={"modules": []})}, [], ["note"]),
        ({"app": StepResult("ok", data={"modules": []})}, ["app"], ["warning"]),
        ({"app": StepResult("failed", error="libcuda.so.1: cannot open")}, [], ["note"]),
    ],
)
def test_importing_nothing_is_no_pass(steps, teams_own, severities):
    plan = ProbePlan("none", imports=dict.fromkeys(steps), teams_own=teams_own)
    report = ProbeReport("host", 1.0, {f"import {name}": step for name, step in steps.items()})

    row = check_imports(report, plan)

    assert row.check.status == "skipped"
    assert [finding.severity for finding in row.findings] == severities
