"""`repair` in real containers, on made-up packages."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def repair(cli, code, *flags):
    """Return the exit code and the JSON of a repair that must leave the file alone."""
    before = cli.file.read_text()
    ran = cli("repair", "--json", *flags, "--", "python", "-c", code)
    assert cli.file.read_text() == before
    return ran.code, ran.json


def limits_of(result):
    return [(limit["requirement"], limit["last_good"], limit["first_bad"]) for limit in result["limits"]]


def error_of(result):
    return result["findings"][0]["code"], result["findings"][0]["message"]


def test_validate_names_the_lines_repair_cures_both_and_rollback_undoes_it(drifted):
    drifted.write(
        """
        import os, app.start
        from calc import add, total
        import einops, stranger, helpers
        try:
            from held import old
        except ImportError:
            pass
        raise SystemExit("training has started")
        """,
        "train.py",
    )
    drifted.write("raise SystemExit('the helpers ran')", "helpers.py")
    drifted.write("from held import old", "tests/test_old.py")
    before = drifted.file.read_text()

    failed = drifted("validate", "--no-gpu")

    assert failed.code == 1
    assert "train.py:1: `import app.start` fails: ImportError: cannot import name 'old'" in failed.out
    assert "train.py:2: `from calc import total` fails" in failed.out
    assert failed.out.count("fix: run `envlock repair`") == 2
    assert "warning: no locked package provides stranger, which is imported at train.py:3" in failed.out

    cured = drifted("repair", "--no-gpu", "--network", "host")

    assert cured.code == 0, cured.out + cured.err
    assert "trial 2 (" in cured.err and "verdict: works (the imports pass without a GPU" in cured.out
    top, _, lock = drifted.file.read_text().partition("[lock]")
    assert """    "lib<2", # lib 2.0 broke it: ImportError: cannot import name 'old' from 'lib'\n""" in top
    assert """    "calc<1.3", # calc 1.3 broke it: ImportError: cannot import name 'total'""" in top
    assert '"einops", # it holds einops' in top and "# what we need" in top
    assert "lib-1.1-" in lock and "torch-2.14.1" in lock and "stranger" not in lock
    assert drifted("validate", "--no-gpu").code == 0

    assert drifted("rollback").code == 0
    assert drifted.file.read_text() == before


def test_one_cause_and_a_trial_is_like_a_real_install(drifted):
    code = """
import importlib.metadata, importlib.util, lib.legacy
assert importlib.metadata.version("lib") == lib.__version__
assert importlib.util.find_spec("lib.modern") is None
"""
    exit_code, result = repair(drifted, code, "--no-gpu", "--dry-run")

    assert (exit_code, result["written"]) == (0, False)
    assert limits_of(result) == [("lib<2", "1.1", "2.0")]
    assert [trial["changes"] for trial in result["trials"]] == [[], ["lib 1.1"], ["lib 1.1"]]


def test_a_failure_with_no_traceback_in_a_folder_that_two_packages_share(drifted):
    code = "import calc.plugin; exit(calc.add(2, 2) != 4)"
    exit_code, result = repair(drifted, code, "--no-gpu", "--dry-run")

    assert (exit_code, limits_of(result)) == (0, [("calc<1.3", "1.2", "1.3")])


def test_a_package_with_only_sdists_is_built_for_its_trial(drifted):
    exit_code, result = repair(drifted, "from plain import old", "--no-gpu", "--dry-run")

    assert (exit_code, limits_of(result)) == (0, [("plain<2", "1.0", "2.0")])


def test_a_command_that_passes_changes_nothing_and_cannot(drifted):
    drifted.write("precious", "data/notes.txt")
    (drifted.folder / "data" / "large.bin").write_bytes(bytes(6 * 2**20))
    code = """
import contextlib, glob, os, pathlib, socket
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
notes = pathlib.Path("data/notes.txt")
assert notes.read_text() == "precious" and os.path.getsize("data/large.bin") == 6 * 2**20
notes.write_text("spoilt")
pathlib.Path("model.pt").touch()
for path in ["data/large.bin", *glob.glob("/run/envlock/**/notes.txt", recursive=True)]:
    with contextlib.suppress(OSError):
        open(path, "w").close()
"""
    exit_code, result = repair(drifted, code, "--no-gpu")

    assert (exit_code, len(result["trials"]), result["limits"]) == (0, 1, []), result["output"]
    assert (drifted.folder / "data" / "notes.txt").read_text() == "precious"
    assert (drifted.folder / "data" / "large.bin").stat().st_size == 6 * 2**20
    assert not (drifted.folder / "model.pt").exists()


def test_a_trial_gets_the_mounts_and_variables_of_run(drifted, tmp_path_factory, monkeypatch):
    data = tmp_path_factory.mktemp("data")
    (data / "train.csv").write_text("1,2")
    table = f'[run]\nmounts = ["{data}:/data:ro", "{data}/results:/results"]\nenv = ["API_TOKEN"]\n[image]'
    drifted.file.write_text(drifted.file.read_text().replace("[image]", table, 1))
    monkeypatch.setenv("API_TOKEN", "hunter2-hunter2")
    code = "import os; assert open('/data/train.csv').read() == '1,2'; open('/results/model.pt', 'w')\n"
    code += "open(os.environ['API_TOKEN'])"

    ran = drifted("repair", "--no-gpu", "--verbose", "--", "python", "-c", code)

    assert "No such file or directory: '***'" in ran.out
    assert "hunter2" not in ran.out + ran.err
    assert [path.name for path in data.iterdir()] == ["train.csv"]


def test_no_cure(drifted):
    exit_code, result = repair(drifted, "from calc import never", "--no-gpu")

    assert (exit_code, error_of(result)[0]) == (1, "repair-no-cure")
    assert "cannot import name 'never'" in result["output"]


def test_a_failure_of_its_own_is_told_with_the_limits_that_led_to_it(drifted):
    exit_code, result = repair(drifted, "import lib.legacy\nopen('data.csv')", "--no-gpu")

    assert (exit_code, len(result["trials"])) == (1, 2)
    assert "a file is missing" in error_of(result)[1]
    assert limits_of(result) == [("lib<2", "1.1", "2.0")]


def test_a_pin_is_named_and_not_moved(drifted):
    exit_code, result = repair(drifted, "from held import old", "--no-gpu")

    assert (exit_code, error_of(result)[0]) == (1, "repair-pinned")
    assert error_of(result)[1].startswith('your "held==2.0" rules out "held<2"')


def test_a_flaky_command_is_exit_4(drifted):
    """Trials share nothing but the clock. This command fails until the first trial has been shown."""
    drifted.write("1", "code.txt")
    command = [
        sys.executable,
        "-m",
        "envlock",
        "repair",
        "--no-gpu",
        "--",
        "sh",
        "-c",
        "exit $(cat code.txt)",
    ]
    before = drifted.file.read_text()

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "trial 1 " in process.stderr.readline()
        drifted.write("0", "code.txt")
        said = process.communicate()[0]

    assert process.returncode == 4 and "repair-flaky" in said
    assert drifted.file.read_text() == before


def test_time_running_out_is_exit_4(drifted, engine):
    exit_code, result = repair(drifted, "import time; time.sleep(600)", "--no-gpu", "--timeout", "1")

    assert (exit_code, error_of(result)[0]) == (4, "repair-timed-out")
    assert engine.containers() == []


def test_ctrl_c_during_the_proof_leaves_the_file_and_no_container(drifted, engine):
    before = drifted.file.read_text()
    command = [
        sys.executable,
        "-m",
        "envlock",
        "repair",
        "--no-gpu",
        "--",
        "python",
        "-c",
        "import lib.legacy",
    ]

    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell that starts the tests in the background has them ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.endswith("lib 1.1: passes\n") for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()

    assert process.returncode == 130
    assert drifted.file.read_text() == before
    assert engine.containers() == []


def test_since_names_the_upgrade_that_broke_it(drifted):
    today = drifted.file.read_text()
    drifted.file.write_text(today.replace("[python]", '[python]\nconstraints = ["calc<1.1", "lib<2"]', 1))
    assert drifted("solve", "--no-registry").code == 0
    assert drifted("record", "last-week").code == 0
    drifted.file.write_text(today)

    flags = ("--no-gpu", "--dry-run", "--since", "last-week")
    exit_code, result = repair(drifted, "import calc; calc.total([])", *flags)

    assert (exit_code, limits_of(result)) == (0, [("calc<1.3", "1.2", "1.3")])


def test_torch_moves_when_it_is_the_cause_and_trials_get_the_gpu(drifted, driver, monkeypatch):
    monkeypatch.setenv("ENVLOCK_DRIVER_DIR", str(driver()))
    code = "import ctypes; ctypes.CDLL('libcuda.so.1'); from torch.jit import script"

    exit_code, result = repair(drifted, code, "--dry-run")

    assert (exit_code, result["on_gpu"]) == (0, True)
    assert limits_of(result) == [("torch<2.14.1", "2.13.0", "2.14.1")]
