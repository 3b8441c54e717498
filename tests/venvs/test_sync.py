"""`sync`, with the real uv and an index on loopback."""

import subprocess
import sys

import pytest
from packaging.tags import compatible_tags, mac_platforms
from uv import find_uv_bin

from envlock.model.packages import LockedPackage
from envlock.packages.index.client import Indexes
from envlock.system.settings import load_settings
from envlock.venvs.machine import Machine, wheel_for
from tests.support.sources import make_sdist, write_files
from tests.support.wheels import LINUX, make_torch, make_wheel

pytestmark = pytest.mark.slow

HERE = {"python": "{}.{}".format(*sys.version_info), "torch": False}
ARM = "py3-none-manylinux_2_17_aarch64"

# A build backend that packs the one module of its folder, or points to the folder.
BACKEND = """
import os, tomllib, zipfile

def _pack(folder, members):
    name = tomllib.load(open("pyproject.toml", "rb"))["project"]["name"]
    info = f"{name}-1.0.dist-info"
    members[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n"
    members[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    members[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*members, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{folder}/{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in members.items():
            wheel.writestr(path, text)
    return f"{name}-1.0-py3-none-any.whl"

def build_wheel(folder, *_, **__):
    assert "value = 1" in [open(name).read() for name in os.listdir() if name.endswith(".py")]
    return _pack(folder, {name: open(name).read() for name in os.listdir() if name.endswith(".py")})

def build_editable(folder, *_, **__):
    print("logging in with", os.environ["HF_TOKEN"])
    compile(open("ours.py").read(), "ours.py", "exec")
    return _pack(folder, {"ours.pth": os.getcwd()})
"""


def source_files(name):
    pyproject = '[build-system]\nrequires = ["packer"]\nbuild-backend = "packer"\n'
    pyproject += f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = []\n'
    return {"pyproject.toml": pyproject, f"{name}.py": "value = 1"}


def printed(cli, code):
    return subprocess.check_output([cli.folder / ".venv/bin/python", "-IBc", code], text=True).strip()


def test_the_venv_follows_the_lock_and_mends_what_was_installed_by_hand(cli, index, solve, tmp_path):
    make_wheel(index.pypi, "rich", "1.0", requires=["six"])
    make_wheel(index.pypi, "six", "1.0")
    solve.locks("rich", **HERE)
    make_wheel(index.pypi, "six", "2.0")

    assert cli("sync", "--json").json["packages"] == {"rich": "1.0", "six": "1.0"}
    index.requests.clear()
    assert (cli("sync", "--json").json["installed"], index.requests) == ([], [])

    other_build = make_wheel(tmp_path / "other", "rich", "1.0", files={"rich/__init__.py": ""})
    rival = make_wheel(tmp_path / "other", "rival", "1.0", files={"six/__init__.py": ""})
    by_hand = [find_uv_bin(), "pip", "install", "--offline", "--python", ".venv", other_build, rival]
    subprocess.run(by_hand, check=True)
    assert cli("sync", "--json").json["removed"] == ["rival"]
    assert printed(cli, "import rich, six; print(rich.__version__, six.__version__)") == "1.0 1.0"

    solve.locks("six>=2", **HERE)
    index.faults["six-2.0"] = ["corrupt"]
    assert cli("sync").code != 0
    assert printed(cli, "import rich, six; print(six.__version__)") == "1.0"
    assert cli("sync", "--json").json["packages"] == {"six": "2.0"}


def test_the_project_is_editable_and_an_sdist_is_built_once_with_the_locked_tools(
    cli, index, solve, monkeypatch
):
    monkeypatch.setenv("OUR_TOKEN", "hf-not-to-be-shown")
    make_wheel(index.pypi, "packer", "1.0", files={"packer.py": BACKEND})
    make_sdist(index.pypi, "theirs", "1.0", files=source_files("theirs"))
    write_files(cli.folder / "code", source_files("ours"))
    solve.locks("theirs", more='project = "code"\n[build.env]\nHF_TOKEN = "${OUR_TOKEN}"', **HERE)
    make_wheel(index.pypi, "packer", "2.0", files={"packer.py": "raise SystemExit(1)"})

    assert cli("sync", "--json").json["packages"] == {"ours": "1.0", "theirs": "1.0"}
    (cli.folder / "code/ours.py").write_text("value = 2")
    assert printed(cli, "import ours, theirs; print(ours.value, theirs.value)") == "2 1"

    (cli.folder / "code/ours.py").write_text("value =")
    failed = cli("sync", "--json")
    assert (failed.code, failed.json["installed"], failed.json["left_out"]) == (1, [], ["ours"])
    assert "SyntaxError" in failed.out and "logging in with ***" in failed.out


def test_a_project_whose_backend_makes_no_editable_install_is_copied(cli, index, solve):
    make_wheel(index.pypi, "packer", "1.0", files={"packer.py": BACKEND.partition("def build_editable")[0]})
    write_files(cli.folder / "code", source_files("ours"))
    solve.locks(more='project = "code"', **HERE)

    ran = cli("sync", "--json")

    assert (ran.code, ran.codes()) == (0, ["sync-not-editable"])
    assert printed(cli, "import ours; print(ours.value)") == "1"


def test_on_another_machine_the_versions_stay_and_what_is_left_out_is_named(cli, index, solve):
    needs = ["kernels", 'helper; platform_machine == "x86_64"']
    for version, tag in (("1.0", ARM), ("1.0", LINUX), ("2.0", LINUX)):
        make_wheel(index.pypi, "fast", version, tag=tag, requires=needs)
    make_wheel(index.pypi, "kernels", "1.0", tag=ARM)
    make_wheel(index.pypi, "kernels", "0.9", tag=LINUX)
    solve.locks("fast", gpu="GH200", driver="580", **HERE)

    ran = cli("sync", "--json")

    assert (ran.code, ran.json["packages"]) == (0, {"fast": "1.0"})
    assert (ran.json["other_files"], ran.json["left_out"]) == (["fast"], ["kernels"])
    assert "also needs helper" in ran.out


def test_a_mac_gets_pypis_torch_for_a_cuda_build_and_no_namesake_of_a_teams_wheel(index):
    mac = Machine(tuple(map(str, compatible_tags((3, 12), "cp312", mac_platforms((14, 0), "arm64")))), {})
    cuda_build = make_torch(index.pytorch("cu126"), "2.8.0")
    for_mac = make_torch(index.pypi, "2.8.0", "cpu", local=False, tag="py3-none-macosx_11_0_arm64")
    locked = LockedPackage("2.8.0+cu126", "pytorch", cuda_build.name, "0" * 64)
    indexes = Indexes(load_settings(), "cu126")

    assert wheel_for(mac, "torch", locked, indexes).file == for_mac.name
    assert wheel_for(mac, "torch", locked._replace(index="direct", url="./torch.whl"), indexes) is None


@pytest.mark.parametrize("files", [{"pyvenv.cfg": "home = /usr/bin", "lib/a.py": ""}, {"notes.txt": "mine"}])
def test_a_folder_that_envlock_did_not_make_is_left_alone(cli, index, solve, files):
    solve.locks(**HERE)
    folder = write_files(cli.folder / ".venv", files)

    ran = cli("sync")

    assert ran.code == 2 and "--venv" in ran.err
    assert sum(path.is_file() for path in folder.rglob("*")) == len(files)
    assert cli("sync", "--venv", "other").code == 0


def test_a_venv_that_another_tool_made_anew_is_no_longer_envlocks(cli, index, solve):
    solve.locks(**HERE)
    assert cli("sync").code == 0

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)

    assert cli("sync").code == 2
