"""With a real engine, `run` runs the code that is on the disk, and keeps what it writes."""

import json
import shutil

import pytest

from tests.support.bases import push
from tests.support.images import succeed
from tests.support.sources import project_files, write_files

pytestmark = pytest.mark.engine


def solve(cli, base, keys, flags=("--no-registry",)):
    cli.write(
        f'torch = false\npools = [{{ gpus = ["H100"], driver = "580" }}]\nimage.base = "{base}"\n{keys}'
    )
    succeed(cli, "solve", *flags)


def python_says(cli, program):
    """What a program prints. It goes through the working folder, since `run` writes to the terminal."""
    ran = cli("run", "--no-gpu", "--network=host", "--", "sh", "-c", 'python -c "$0" >said.txt 2>&1', program)
    said = cli.folder / "said.txt"
    assert said.exists(), ran.err[-3000:]
    text = said.read_text().strip()
    said.unlink()
    return text


@pytest.mark.pypi
def test_edits_to_a_copied_file_and_a_path_package_take_effect_with_no_build(cli, engine, local_base):
    layout = '[tool.setuptools.packages.find]\nwhere = ["python"]'
    files = {"pyproject.toml": project_files("mylib", more=layout)["pyproject.toml"]}
    files |= {f"python/mylib/{name}.py": "WORD = 'old'" for name in ("__init__", "gone", "_version")}
    write_files(cli.folder / "lib", files)
    cli.write("WORD = 'old'", "train.py")
    solve(cli, local_base, 'python.packages = ["./lib"]\nimage.copy = [{ from = "train.py", to = "/app/" }]')
    built = succeed(cli, "build", "--network=host")

    cli.write("WORD = 'new'", "train.py")
    cli.write("WORD = 'new'", "lib/python/mylib/__init__.py")
    (cli.folder / "lib/python/mylib/gone.py").unlink()
    (cli.folder / "lib/python/mylib/_version.py").unlink()
    program = """
import importlib.util, runpy, mylib._version
print(runpy.run_path("/app/train.py")["WORD"], mylib.WORD, importlib.util.find_spec("mylib.gone"))"""

    assert python_says(cli, program) == "new new None"
    assert engine.inspect(built["tag"])["Id"] == built["id"]


@pytest.mark.both_stores
def test_a_clone_pulls_the_pushed_image_and_a_build_keeps_the_record_of_the_push(
    cli, engine, registry, standin_base, tmp_path_factory, monkeypatch
):
    # A base that is only in the engine is compressed anew. If containerd has those files in another
    # compression, it pulls the image in part and shows no labels, and `run` builds again.
    base = push(engine, standin_base.name, f"{registry}/cloned-base:1").name
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(tmp_path_factory.mktemp("wheelhouse")))
    cli.write("open('out.txt', 'w').write('kept')", "code/train.py")
    keys = 'image.copy = [{ from = "code", to = "/app" }]\nimage.steps = ["date +%N >/etc/at"]'
    solve(cli, base, keys, flags=())
    pushed = succeed(cli, "build", "--network=none", "--tag", f"{registry}/cloned:v1", "--push")
    engine("rmi", "--force", pushed["id"])
    clone = shutil.copytree(cli.folder, tmp_path_factory.mktemp("clone"), dirs_exist_ok=True)
    (record,) = (clone / ".envlock" / "builds").iterdir()
    committed = record.read_text()
    monkeypatch.chdir(clone)

    ran = cli("run", "--no-gpu", "--network=none", "--", "python", "/app/train.py")

    assert ran.code == 0, ran.err
    assert (clone / "out.txt").read_text() == "kept"
    assert record.read_text() == committed, ran.err
    assert engine.inspect(pushed["pushed"])["Id"] == pushed["id"]

    rebuilt = succeed(cli, "build", "--network=none", "--no-cache")
    assert rebuilt["id"] != pushed["id"]
    assert json.loads(record.read_text())["pushed"] == pushed["pushed"]
    # The pushed image is another one, so nothing that is known of this one may be said of it.
    assert rebuilt["pushed"] is None
    assert succeed(cli, "record", "v2")["point"]["image"]["pushed"] is None
