"""Which of the team's import lines are tried, and how the probe's answers are judged."""

import subprocess
import sys

import pytest

from envlock.model.errors import InputError
from envlock.probe.plan import ProbePlan, command_for
from envlock.project import Project
from envlock.validation.checks.code import check_code
from envlock.validation.code import by_module, import_lines
from envlock.validation.report import read_report

POOL = '[[pools]]\ngpus = ["H100"]\n'


def lines_of(cli, files, tables=""):
    cli.write(POOL + tables)
    for name, text in files.items():
        cli.write(text, name)
    return import_lines(Project(cli.file))


def test_only_lines_that_always_run_are_read(cli):
    code = """
        import a, b.c as d
        from e import (
            f,
            g as h,
        )
        from . import sibling
        try:
            import optional
        except ImportError:
            import fallback
        if a:
            import conditional
        def later():
            import deferred
    """
    lines = lines_of(cli, {"train.py": code, "python2.py": "import x\nprint 'old'"})

    assert [(line.place, line.statement) for line in lines] == [
        ("train.py:1", "import a"),
        ("train.py:1", "import b.c"),
        ("train.py:3", "from e import f"),
        ("train.py:4", "from e import g"),
    ]


def test_the_teams_own_modules_are_left_out(cli):
    files = {
        "train.py": "import datasets, pkg, wandb",
        "datasets/__init__.py": "",
        "wandb/run/copy.py": "",
        "src/pkg/__init__.py": "",
        "src/pkg/yaml.py": "import yaml",
        "tools/convert.py": "import helper",
        "tools/helper.py": "",
    }

    assert sorted(line.module for line in lines_of(cli, files)) == ["wandb", "yaml"]


FILES = {
    "a.py": "import a1",
    "setup.py": "import setup1",
    "app/b.py": "import b1",
    "app/tests/c.py": "import c1",
    "examples/d.py": "import d1",
    "ignored/e.py": "import e1",
    ".gitignore": "ignored/",
}


@pytest.mark.parametrize(
    ("tables", "modules"),
    [
        ("", ["a1", "b1"]),
        ('[image]\ncopy = [{ from = "app", to = "/app" }]', ["b1"]),
        ('[validate]\ncode = ["examples", "a.py"]', ["a1", "d1"]),
    ],
)
def test_whose_lines_are_read(cli, tables, modules):
    assert sorted(line.module for line in lines_of(cli, FILES, tables)) == modules


def test_a_path_that_is_not_there_is_refused(cli):
    with pytest.raises(InputError, match=r"validate\.code\[0\]: there is no trian\.py"):
        lines_of(cli, {}, '[validate]\ncode = ["trian.py"]')


@pytest.mark.slow
def test_the_probe_tries_each_line_and_survives_a_crash(cli, monkeypatch, tmp_path_factory):
    packages = {
        "good": "x = 1",
        "crashing": "import os; os.abort()",
        "driven": "import ctypes; raise OSError('libcuda.so.1: cannot open shared object file')",
        "space/inside": "",
        "ours": "raise SystemExit('it trains')",
    }
    site = tmp_path_factory.mktemp("site")
    for path, code in packages.items():
        name = path.partition("/")[0]
        cli.write(code, f"{site}/{path}/__init__.py")
        cli.write(f"Name: {name}\nVersion: 1", f"{site}/{name}-1.dist-info/METADATA")
        cli.write(f"{path}/__init__.py,,", f"{site}/{name}-1.dist-info/RECORD")
    monkeypatch.setenv("PYTHONPATH", str(site))
    files = {
        "a.py": "import crashing\nfrom good import x, y\nimport driven, ours, antigravity, space.inside",
        "b.py": "from good import y\nimport space.outside, nothing, hidden",
        "lib/hidden.py": "",
    }
    lines = lines_of(cli, files)
    plan = ProbePlan(device="none", torch=False, code=by_module(lines), teams_own=["ours"], checks=True)

    printed = subprocess.run(command_for(plan, sys.executable), capture_output=True, text=True).stdout
    row = check_code(read_report(printed), plan, lines)

    crash, name, *others = (finding.message for finding in row.findings)
    assert crash.startswith("a.py:1: `import crashing` fails: killed by SIGABRT")
    assert name.startswith("a.py:2: `from good import y` fails: ImportError") and name.endswith(
        "(also at b.py:1)"
    )
    assert others == [
        "no locked package provides space.outside, which is imported at b.py:2",
        "no locked package provides nothing, which is imported at b.py:2",
        "the imports at a.py:3 could not be tried without the driver",
    ]
