"""Exceptions that are told by their kind. The cases are public reports, with model-labelled codes."""

import json
from pathlib import Path

import pytest

from envlock.workflows.explain import explain
from tests.support.images import succeed
from tests.support.upgrades import publish_newer, solved, top

CASES = [
    json.loads(line) for line in Path(__file__).with_name("python_faults.jsonl").read_text().splitlines()
]
SITE = "/opt/venv/lib/python3.12/site-packages"
NAME_GONE = f"""\
Traceback (most recent call last):
  File "/app/train.py", line 1, in <module>
    import oldapp
  File "{SITE}/oldapp/__init__.py", line 3, in <module>
    from acme.hub import fetch
ImportError: cannot import name 'fetch' from 'acme.hub' ({SITE}/acme/hub.py)
"""
STARTING = """\
Traceback (most recent call last):
  File "/usr/lib/python3.12/subprocess.py", line 1955, in _execute_child
    raise child_exception_type(errno_num, err_msg, err_filename)
FileNotFoundError: [Errno 2] No such file or directory: 'colmap'
"""


def causes(log):
    return explain(None, log=log).causes


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_public_report_gets_its_cause_first_and_a_fix(cli, case):
    ran = cli("explain", "-", "--json", stdin=case["log"])
    first = ran.json["causes"][0]
    assert (ran.code, first["code"], first["confidence"]) == (1, case["code"], "likely")
    assert case["says"] in f"{first['message']} {first['fix']}"


@pytest.mark.parametrize(
    ("log", "code", "says"),
    [
        (NAME_GONE, "package-api-changed", "oldapp needs acme.hub.fetch, and the installed release of acme"),
        ("ModuleNotFoundError: No module named 'acme.legacy'", "package-api-changed", "envlock repair"),
        ("AttributeError: module 'acme' has no attribute 'load'", "package-api-changed", "acme.load"),
        ("AttributeError: module 'torch.nn' has no attribute 'Odd'", "package-torch-mismatch", "repair"),
        (
            "ImportError: cannot import name 'Mapping' from 'collections'",
            "package-api-changed",
            "python.version",
        ),
        ("ValueError: numpy.ndarray size changed, may indicate", "package-api-changed", "NumPy"),
        ("ImportError: numpy.core.multiarray failed to import", "numpy-too-new", "envlock repair"),
        ("TypeError: Descriptors cannot be created directly.", "protobuf-mismatch", "envlock repair"),
        ("ModuleNotFoundError: No module named 'yaml'", "package-not-installed", 'envlock add "pyyaml"'),
        (
            "OSError: tesseract is not installed or it's not in PATH",
            "system-program-missing",
            "tesseract-ocr",
        ),
        ("/bin/sh: 1: sox: not found", "system-program-missing", 'add "sox"'),
        (STARTING, "system-program-missing", "the program colmap is not installed"),
    ],
)
def test_the_kind_decides_whatever_the_names_are(log, code, says):
    first = causes(log)[0]
    assert first.code == code
    assert says in f"{first.message} {first.fix}"


@pytest.mark.parametrize(
    "log",
    [
        "ImportError: cannot import name 'load' from 'utils' (/app/utils.py)",
        "ModuleNotFoundError: No module named 'acme.io'; 'acme' is not a package",
        "FileNotFoundError: [Errno 2] No such file or directory: 'weights'",
        "ValueError: checkpoint was not found",
        "AttributeError: 'NoneType' object has no attribute 'shape'",
        "RuntimeError: DataLoader worker (pid 13) is killed by signal: Killed.",
        STARTING.replace("colmap", "./prepare.sh"),
    ],
)
def test_no_package_is_blamed_for_the_programs_own_fault(log):
    assert causes(log) == ()


@pytest.mark.parametrize("prefix", ["[rank3]: ", "2026-01-31T12:00:00.1234567Z ", "#12 3.456 ", "job-1  | "])
def test_a_prefix_hides_neither_the_exception_nor_its_line(prefix):
    log = "".join(f"{prefix}{line}\n" for line in NAME_GONE.splitlines())
    (cause,) = causes(log)
    assert (cause.code, cause.line, cause.message[:12]) == ("package-api-changed", 6, "oldapp needs")


def test_the_exception_that_ended_the_job_comes_before_an_earlier_warning():
    warning = "UserWarning: Failed to import from vllm._C\n"
    assert causes(warning + NAME_GONE)[0].code == "package-api-changed"


def test_a_module_of_the_project_is_not_taken_for_a_package(cli):
    solved(cli, top())
    log = "ModuleNotFoundError: No module named 'models.resnet'"
    assert cli("explain", log).code == 1

    (cli.folder / "models").mkdir()
    cli.write("", "models/vgg.py")
    assert cli("explain", log).code == 4


@pytest.mark.slow
def test_with_a_lock_it_names_the_package_that_moved(cli, index):
    solved(cli, top(rest='source = "pypi"', packages=["transformers"]), flag="--no-registry")
    log = "ImportError: cannot import name 'AdamW' from 'transformers'"
    assert cli("explain", log, "--json").json["causes"][0]["message"].endswith("has transformers 4.50.0")

    succeed(cli, "record", "good")
    publish_newer(index)
    succeed(cli, "solve", "--upgrade", "all", "--no-registry")
    (finding,) = cli("explain", log, "--json").json["findings"]
    assert finding["subject"] == "transformers"
    assert "the lock has transformers 5.0.0, and had 4.50.0 at the point " in finding["message"]
    assert "`envlock repair --since " in finding["fix"]
