"""The script that fills an image's layers, run below a folder in place of a container's root."""

import marshal
import os
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest
from uv import find_uv_bin

from envlock.system.downloads import hash_file
from envlock.system.files import shipped
from tests.support.index import Index
from tests.support.servers import Answer, Server, basic, redirect
from tests.support.sources import write_files
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

TOOLS = shipped("templates") / "tools"
SITE = "out/opt/venv/lib/python{}.{}/site-packages".format(*sys.version_info)
BACKEND = """
import os, shutil
def build_wheel(folder, *_):
    open(os.environ["SEEN"], "w").write(repr(dict(os.environ)))
    return os.path.basename(shutil.copy(os.environ["WHEEL"], folder))
"""


class Stage:
    """A stage of a build that has uv and an empty environment."""

    def __init__(self, root):
        self.root = root
        (root / "opt/envlock").mkdir(parents=True)
        (root / "opt/envlock/uv").symlink_to(find_uv_bin())
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / "opt/venv"], check=True)

    def __call__(self, *arguments, **variables):
        command = [sys.executable, "-B", TOOLS / "install.py", f"--root={self.root}", *arguments]
        env = os.environ | {"HTTP_RETRIES": "0", **variables}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    def install(self, wheel, index, sha256=None):
        listed = f"six {wheel.name} {sha256 or hash_file(wheel)} team\n"
        write_files(
            self.root, {"run/step/wheels.txt": listed, "run/secrets/network": f"INDEX_TEAM={index}\n"}
        )
        return self("wheels")


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "root")


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index", auth=("u", "pass/word")) as index:
        yield index


def test_a_wheel_is_staged_with_bytecode_that_names_its_place_in_the_image(stage, index):
    ran = stage.install(make_wheel(index.pypi, "six", "1.0"), index.url)

    assert ran.returncode == 0, ran.stderr
    (bytecode,) = (stage.root / SITE).glob("six/__pycache__/*.pyc")
    recorded = marshal.loads(bytecode.read_bytes()[16:]).co_filename
    assert recorded == f"{SITE.removeprefix('out')}/six/__init__.py"
    assert {path.stat().st_mtime for path in (stage.root / "out").rglob("*")} == {315532800}


def test_a_wheel_with_another_hash_is_neither_staged_nor_cached(stage, index):
    ran = stage.install(make_wheel(index.pypi, "six", "1.0"), index.url, sha256="0" * 64)

    assert (ran.returncode, "Hash mismatch" in ran.stderr) == (1, True)
    assert not list(stage.root.rglob("six*"))


def test_the_login_and_the_links_follow_a_redirect_on_the_same_server(stage, index):
    wheel = make_wheel(index.folder("new/old/simple"), "six", "1.0")
    index.faults["^/old/simple/six/$"] = f"{index.origin}/new"

    ran = stage.install(wheel, index.url_of("old/simple"))

    assert ran.returncode == 0, ran.stderr
    assert index.requests[-1][0] == f"/new/old/simple/{wheel.name}"


def test_the_login_follows_no_redirect_to_another_server(stage, tmp_path):
    wheel = make_wheel(tmp_path, "six", "1.0")
    with Server({"": Answer(200, wheel.read_bytes())}) as storage, Server() as index:
        index.script["/six/$"] = Answer(200, f'<a href="{wheel.name}">'.encode())
        index.script["whl$"] = redirect(f"{storage.url}/blob", 308)

        ran = stage.install(wheel, f"http://u:p@{index.host}/simple")

    assert ran.returncode == 0, ran.stderr
    assert [asked.headers["Authorization"] for asked in index.asked] == [basic("u", "p")] * 2
    assert [asked.headers.get("Authorization") for asked in storage.asked] == [None]


def test_a_devpi_index_is_read_without_its_simple_suffix(stage, index):
    wheel = make_wheel(index.folder("team/prod/+simple"), "six", "1.0")

    ran = stage.install(wheel, index.url_of("team/prod"))

    assert ran.returncode == 0, ran.stderr


def test_a_refused_login_is_reported_without_the_password(stage, index):
    ran = stage.install(make_wheel(index.pypi, "six", "1.0"), index.url.replace("pass", "wrong"))

    assert ran.stderr == f"Failed to download {index.origin}/simple/six/: HTTP Error 401: Unauthorized\n"


def test_python_is_staged_only_with_the_locked_uv(tmp_path):
    stage = Stage(tmp_path)
    (tmp_path / "opt/envlock/uv").unlink()
    write_files(tmp_path, {"run/step/any_user.py": (TOOLS / "any_user.py").read_text()})
    (tmp_path / "run/step/uv").symlink_to(find_uv_bin())

    assert "Hash mismatch for `uv`" in stage("python", "1", "0" * 64).stderr
    assert stage("python", "1", hash_file(Path(find_uv_bin()))).returncode == 0
    assert (tmp_path / SITE / "_envlock_any_user.pth").is_file()


def test_a_source_gets_its_withheld_variables_and_no_login(stage, tmp_path):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write_files(stage.root / "run/step", {"source/pyproject.toml": system, "source/backend.py": BACKEND})
    write_files(stage.root, {"run/step/wheels.txt": ""})
    seen = tmp_path / "seen"
    wheel = make_wheel(tmp_path, "x", "1", requires=["y @ https://u:l0gin@h/y-1-py3-none-any.whl?t=l0gin"])
    variables = {"HF_TOKEN": "withheld:00", "SEEN": str(seen), "WHEEL": str(wheel)}
    assert "add BUILD_ENV_HF_TOKEN=VALUE" in stage("source", "name=x", **variables).stderr
    write_files(stage.root, {"run/secrets/network": "INDEX_TEAM=http://u:l0gin@h\nBUILD_ENV_HF_TOKEN=a=b"})

    ran = stage("source", "name=x", **variables)

    assert ran.returncode == 0, ran.stderr
    assert "'HF_TOKEN': 'a=b'" in seen.read_text()
    assert "l0gin" not in seen.read_text()
    (installed,) = distributions(path=[str(stage.root / SITE)])
    assert installed.requires == ["y @ https://h/y-1-py3-none-any.whl"]
    assert all(file.size == file.locate().stat().st_size for file in installed.files if file.hash)
