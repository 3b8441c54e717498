"""Real packages on a bare Debian base, with real PyPI and apt, and nothing written by hand."""

import json

import pytest

from tests.support.images import succeed
from tests.support.index import Index
from tests.support.sources import commit_all, project_files, write_files
from tests.support.wheels import make_wheel

pytestmark = [pytest.mark.engine, pytest.mark.pypi]

# What each needs from the distro is what makes this line fail on the bare base.
FIRST_LINES = {
    "opencv-python": "import cv2",
    "lightgbm": "import lightgbm",
    "mpi4py": "from mpi4py import MPI",
    "python-magic": "import magic",
    "pyzbar": "import pyzbar.pyzbar",
    "sounddevice": "import sounddevice",
    "cairocffi": "import cairocffi",
    "gitpython": "import git",
    "pyodbc": "import pyodbc",
    "pyqt5": "import PyQt5.QtGui",
    "pyqt6": "import PyQt6.QtGui",
    "pyside6-essentials": "import PySide6.QtGui",
    "skia-python": "import skia",
    "dearpygui": "import dearpygui.dearpygui",
    "pymeshlab": "import pymeshlab",
    "pyglet": 'import pyglet.lib; pyglet.lib.load_library("GL")',
    "phonemizer": "from phonemizer.backend import EspeakBackend as b; assert b.is_available()",
    "pytesseract": "import pytesseract; pytesseract.get_tesseract_version()",
    "pdf2image": 'from pdf2image.pdf2image import _get_poppler_version as v; v("pdftoppm")',
    "sox": "import sox; assert not sox.NO_SOX",
}


def write_project(cli, base, packages, image=""):
    cli.write(f"""
        torch = false
        pools = [{{ gpus = ["H100"], driver = "580" }}]
        python.packages = {json.dumps(list(packages))}
        image.base = "{base}"
        {image}
    """)


def test_sources_of_every_kind_build_with_no_cuda_builder(cli, engine, local_base, tmp_path_factory):
    repository = write_files(tmp_path_factory.mktemp("tool"), project_files("tool"))
    commit_all(repository)
    with Index(tmp_path_factory.mktemp("served")) as served:
        wheel = make_wheel(served.folder("files"), "ops", "1.0")
        direct = [f"tool @ git+file://{repository}", f"ops @ {served.origin}/files/{wheel.name}"]
        write_project(cli, local_base, ["hydra-core==1.3.2", "crcmod==1.7", *direct])

        lock = succeed(cli, "solve")["lock"]
        verified = succeed(cli, "build", "--network=host", "--verify")
        succeed(cli, "bundle")

    assert not lock.get("builder") and not verified["differing"]
    assert lock["packages"]["antlr4-python3-runtime"]["version"] == "4.9.3"
    assert lock["packages"]["crcmod"]["file"].endswith(".tar.gz")
    engine("rmi", verified["tag"])
    engine("builder", "prune", "--all", "--force")
    image = succeed(cli, "build", "--bundle", "envlock-bundle", "--network=none")["tag"]
    assert (
        engine.shell(image, "python -c 'import hydra, crcmod._crcfunext, tool, ops' && ! command -v gcc")
        == ""
    )


def test_packages_that_need_system_libraries_import_under_any_uid(cli, engine, local_base):
    write_project(cli, local_base, FIRST_LINES)

    added = succeed(cli, "solve")["lock"]["system"]
    image = succeed(cli, "build", "--network=host")["tag"]

    assert {name for entry in added.values() for name in entry["for"]} >= set(FIRST_LINES)
    assert cli("validate", "--no-gpu", "--json").codes("error") == []
    script = " && ".join(f"python -c '{line}'" for line in FIRST_LINES.values())
    for uid in ("10001", "54321"):
        engine("run", "--rm", "--pull=never", "--network=none", f"--user={uid}", image, "sh", "-c", script)


def test_with_manual_solve_names_what_is_lacking_and_validation_fails(cli, engine, local_base):
    write_project(cli, local_base, ["lightgbm"], 'image.system = "manual"')

    assert "libgomp1" in cli("solve").out
    succeed(cli, "build", "--network=host")
    validated = cli("validate", "--no-gpu", "--json")
    assert (validated.code, validated.codes("error")) == (1, ["system-library-missing", "import-failed"])
