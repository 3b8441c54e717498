"""Reading tracebacks, and the kind of failure in them."""

import subprocess
import sys

import pytest

from envlock.explain.breakage import breakage_in
from envlock.explain.tracebacks import last_traceback


def output_of(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("from json import gone", ("missing-name", "json", "gone")),
        ("import os.path; os.gone", ("missing-name", "os", "gone")),
        ("import json.gone", ("missing-module", "json.gone", None)),
        ("import ctypes; ctypes.CDLL('libgone.so.1')", ("missing-library", None, "libgone.so.1")),
        ("import subprocess; subprocess.run(['gone'])", ("missing-program", None, "gone")),
        ("import os; os.system('gone')", ("missing-program", None, "gone")),
        (
            "import subprocess; subprocess.run('gone', shell=True, check=True)",
            ("missing-program", None, "gone"),
        ),
        ("open('gone')", ("missing-file", None, "gone")),
        ("def", ("syntax", None, None)),
        (
            "import argparse; p = argparse.ArgumentParser(); p.add_argument('a'); p.parse_args()",
            ("usage", None, None),
        ),
        (
            "try: import gone\nexcept Exception as e: raise RuntimeError('lazy') from e",
            ("missing-module", "gone", None),
        ),
        ("try: import gone\nexcept ImportError: 1 / 0", ("other", None, None)),
        ("exit('the loss is wrong')", ("other", None, None)),
    ],
)
def test_what_python_really_prints(code, expected):
    assert breakage_in(output_of(code))[:3] == expected


@pytest.mark.parametrize(
    ("line", "kind", "module"),
    [
        ("ValueError: numpy.dtype size changed, may indicate binary incompatibility.", "numpy", "numpy"),
        ("AttributeError: `np.float_` was removed in the NumPy 2.0 release.", "numpy", "numpy"),
        ("TypeError: Descriptors cannot be created directly.", "protobuf", "google.protobuf"),
        ("ImportError: libcuda.so.1: cannot open shared object file", "no-gpu", None),
        (
            "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>",
            "network",
            None,
        ),
    ],
)
def test_a_pasted_last_line(line, kind, module):
    assert breakage_in(line)[:2] == (kind, module)


def test_a_ranks_error_is_read_and_not_its_launchers():
    worker = "".join(f"[rank0]: {line}\n" for line in output_of("import json; json.loads('')").splitlines())
    launcher = 'Traceback (most recent call last):\n  File "run.py", line 9, in main\n'
    launcher += "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"

    found = last_traceback(worker + launcher)

    assert str(found).startswith("json.decoder.JSONDecodeError: Expecting value")
    assert [frame.function for frame in found.frames][:2] == ["<module>", "loads"]


def test_pytests_short_form():
    found = last_traceback(
        "test_a.py:1: in <module>\n    import app\n"
        "/opt/venv/lib/python3.11/site-packages/app/io/__init__.py:3: in <module>\n    from lib import old\n"
        "E   ImportError: cannot import name 'old' from 'lib'\n=== short test summary info ===\n"
    )

    assert (found.type, [frame.module for frame in found.frames]) == ("ImportError", [None, "app.io"])
