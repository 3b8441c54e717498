"""envlock released, and installed as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from envlock import __version__
from tests.support.cli import lacking
from tests.support.docs import ROOT
from tests.support.images import publish
from tests.support.tools import TOOLS, need_tool
from tests.support.wheels import make_wheel

pytestmark = [pytest.mark.pypi, pytest.mark.slow]
SHIPPED = ("envlock", "schemas", "templates", "pyproject.toml", "README.md", ".gitignore")
AUTHOR = {
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(version):
    for path in (sys.executable, TOOLS / f"pythons/{version}/bin/python3", f"python{version}"):
        if shutil.which(path) and f" {version}." in subprocess.getoutput(f"{path} -V")[:14]:
            return path
    return lacking(f"Python {version}")


def commit_all(folder):
    run(need_tool("git"), "add", ".", cwd=folder)
    run(need_tool("git"), "commit", "-m", "All", cwd=folder, env=os.environ | AUTHOR)


def checkout_in(folder):
    """Make a repository of what a release is made from."""
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    (folder / "docs/how-to").mkdir(parents=True)
    shutil.copy(ROOT / "docs/how-to/automation.md", folder / "docs/how-to")
    (folder / "CHANGELOG.md").write_text(f"## {__version__}\n")
    run(need_tool("git"), "init", cwd=folder)
    commit_all(folder)
    return folder


def release(folder):
    command = [sys.executable, ROOT / "scripts/release.py"]
    return subprocess.run(command, cwd=folder, env=os.environ | AUTHOR, capture_output=True, text=True)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = checkout_in(tmp_path_factory.mktemp("source"))
    done = release(folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_a_release_names_all_that_stands_in_its_way(released, tmp_path):
    run(need_tool("git"), "clone", released, tmp_path / "clone")
    (tmp_path / "clone/CHANGELOG.md").write_text(f"## {__version__}1\n")
    (tmp_path / "clone/docs/how-to/automation.md").write_text("rev: v0.0.1\n")

    done = release(tmp_path / "clone")

    assert done.returncode == 1
    for words in ("has changes", f"the tag v{__version__} exists", "no heading", "pre-commit example"):
        assert words in done.stderr
    assert not (tmp_path / "clone/dist").exists()


def test_a_wheel_that_lacks_a_table_gets_no_tag(tmp_path):
    folder = checkout_in(tmp_path)
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("gpus.csv\n")
    commit_all(folder)

    done = release(folder)

    assert done.returncode == 1 and "lacks envlock/catalog/data/gpus.csv" in done.stderr
    assert run(need_tool("git"), "tag", cwd=folder) == ""


def old_repository(folder, wheels, base):
    """Write a repository whose one requirement has since dropped a name that it imports."""
    publish(wheels, wheels)
    make_wheel(wheels, "hub", "1.0", files={"hub/__init__.py": "def fetch(): print('training')"})
    make_wheel(wheels, "hub", "2.0", files={"hub/__init__.py": ""})
    (folder / "requirements.txt").write_text("torch==2.14.1+cu126\nhub\n")
    (folder / "train.py").write_text("import torch\nfrom hub import fetch\nfetch()\n")
    (folder / "Dockerfile").write_text(f"FROM {base}\n")


@pytest.mark.engine
@pytest.mark.parametrize(("source", "version"), [("wheel", "3.13"), ("git", "3.11")])
def test_the_readmes_way_runs_to_its_end(engine, local_base, released, tmp_path, source, version):
    venv, project, wheels = tmp_path / "venv", tmp_path / "project", tmp_path / "wheels"
    sources = {"wheel": next(released.glob("dist/*.whl")), "git": f"git+file://{released}@v{__version__}"}
    run(find_uv_bin(), "venv", "--python", python(version), venv)
    run(find_uv_bin(), "pip", "install", "--python", venv, sources[source], cwd=tmp_path)
    project.mkdir()
    wheels.mkdir()
    old_repository(project, wheels, local_base)
    settings = {"ENVLOCK_WHEELHOUSE": str(wheels), "PYTHONDONTWRITEBYTECODE": ""}

    def envlock(command):
        return run(venv / "bin/envlock", *command.split(), cwd=project, env=os.environ | settings)

    assert envlock("--version") == f"envlock {__version__}\n"
    envlock("init --from . --gpu H100 --driver 580")
    assert "verdict: no conflict found" in envlock("solve --no-registry")
    assert "hub<2" in envlock("repair --no-gpu --network host")
    envlock("build --network host")
    assert "verdict: partial" in envlock("validate --no-gpu")
    assert envlock("run --no-gpu -- python train.py") == "training\n"
