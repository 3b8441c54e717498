"""Whatever pip takes is locked in the one resolution, and none of its code runs."""

import pytest

from envlock.packages.index.pages import parse_page
from tests.support.sources import commit_all, git, make_sdist, project_files, write_files
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

NO_TORCH = {"torch": False, "gpu": "H100", "driver": "580"}


@pytest.fixture(autouse=True)
def _build_tools(index):
    make_wheel(index.pypi, "setuptools", "80.0")
    make_wheel(index.pypi, "wheel", "0.45")


def test_a_dependency_that_is_only_an_sdist_is_locked_at_the_version_that_is_required(solve, index):
    make_wheel(index.pypi, "hydra", "1.3.2", requires=["antlr==4.9.*"])
    make_wheel(index.pypi, "hydra", "1.4.0rc3", requires=["antlr"])
    make_wheel(index.pypi, "antlr", "4.13.2")
    make_sdist(index.pypi, "antlr", "4.9.3")

    assert solve.locks("hydra>=1.3", **NO_TORCH) == {"antlr": "4.9.3", "hydra": "1.3.2"}
    assert solve.lock.builder is None
    assert [source.language for source in solve.lock.extensions.sources] == ["python"]


def test_no_setup_py_and_no_backend_runs(solve, index, tmp_path):
    marker = tmp_path / "ran"
    write = f"open({str(marker)!r}, 'w').close()\n"
    make_wheel(index.pypi, "six", "1.0")
    make_sdist(index.pypi, "old", "1.0", requires=["six"], files={"setup.py": write})
    backend = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    make_sdist(index.pypi, "new", "1.0", files={"pyproject.toml": backend, "own.py": write})

    assert solve.locks("old", "new", **NO_TORCH) == {"new": "1.0", "old": "1.0", "six": "1.0"}
    assert not marker.exists()


def test_git_a_url_and_a_folder_are_pinned_with_their_dependencies(cli, solve, index, tmp_path_factory):
    repository = write_files(tmp_path_factory.mktemp("tool"), project_files("tool", "2.0", ["six<2"]))
    commit = commit_all(repository)
    git(repository, "tag", "v2")
    for version in ("1.0", "2.0"):
        make_wheel(index.pypi, "six", version)
    wheel = make_wheel(index.folder("files"), "ops", "3.0")
    write_files(cli.folder / "vendor/thing", project_files("thing", "4.0"))
    wanted = (
        f"tool @ git+file://{repository}@v2",
        f"ops @ {index.origin}/files/{wheel.name}",
        "./vendor/thing",
    )

    assert solve.locks(*wanted, **NO_TORCH) == {"ops": "3.0", "six": "1.0", "thing": "4.0", "tool": "2.0"}
    assert commit in cli.file.read_text()

    write_files(repository, project_files("tool", "2.1"))
    commit_all(repository)
    git(repository, "tag", "--force", "v2")
    assert solve.locks(*wanted, **NO_TORCH)["tool"] == "2.0"
    assert solve.again("--upgrade", "tool").code == 0
    assert solve.versions["tool"] == "2.1"


def test_constraints_bind_and_overrides_replace(solve, index):
    make_wheel(index.pypi, "app", "1.0", requires=["av<14", "six"])
    for name, version in [("av", "13.0"), ("av", "14.0"), ("six", "1.0"), ("six", "2.0"), ("unused", "1.0")]:
        make_wheel(index.pypi, name, version)
    more = 'constraints = ["six<2", "unused<2"]\noverrides = ["av>=14"]'

    assert solve.locks("app", more=more, **NO_TORCH) == {"app": "1.0", "av": "14.0", "six": "1.0"}


@pytest.mark.parametrize(
    "data",
    [b"six<2\n", b"\xef\xbb\xbfsix<2\r\n", b"  SIX < 2  # why\n\n", "six<2\r\n".encode("utf-16")],
    ids=["plain", "BOM and CRLF", "spaces and case", "UTF-16"],
)
def test_a_requirements_file_is_read_however_it_was_saved(cli, solve, index, data):
    for version in ("1.0", "2.0"):
        make_wheel(index.pypi, "six", version)
    file = cli.write("six<2", "requirements.in")
    assert solve.locks(more='requirements = ["requirements.in"]', **NO_TORCH) == {"six": "1.0"}

    file.write_bytes(data)
    assert cli("solve", "--check").code == 0
    file.write_text("six>=2")
    assert cli("solve", "--check").code == 1


def test_python_follows_the_packages(cli, index):
    make_wheel(index.pypi, "flow", "2.15.0", tag="cp311-cp311-manylinux_2_17_x86_64")
    cli.write('torch = false\npools = [{ gpus = ["H100"], driver = "580" }]\npython.packages = ["flow"]\n')

    ran = cli("solve", "--no-registry", "--json")

    assert ran.code == 0, ran.json["error"]
    assert ran.json["lock"]["python"] == "3.11"


def test_check_online_resolves_a_wheel_that_is_named_by_its_file(cli, index):
    wheel = make_wheel(index.pypi, "six", "1.0")
    ran = cli("check", "--python", "3.12", "--package", wheel.name, "--online", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "works")


SAVED_AS = {
    "BOM": lambda text: f"\ufeff{text}",
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "stray spaces": lambda text: text.replace("six<2", " six < 2 ").replace("\n", "  \n"),
    "other case": lambda text: text.replace("six", "SIX"),
}
PARENT = 'torch = false\npools = [{ gpus = ["H100"], driver = "580" }]\npython.packages = ["six<2"]\n'
NAMED_FILES = {
    "pyproject.toml": ('project = "."', '[project]\nname = "app"\nversion = "1"\ndependencies = ["six<2"]\n'),
    "setup.cfg": (
        'project = "."',
        "[metadata]\nname = app\nversion = 1\n[options]\ninstall_requires =\n  six<2\n",
    ),
    "setup.py": (
        'project = "."',
        'from setuptools import setup\nsetup(name="app", install_requires=["six<2"])\n',
    ),
    "limits.txt": ('requirements = ["outer.txt"]', "six<2\n"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", NAMED_FILES)
def test_each_file_that_a_key_names_is_read_however_it_was_saved(cli, solve, index, name, saved_as):
    for version in ("1.0", "2.0"):
        make_wheel(index.pypi, "six", version)
    key, text = NAMED_FILES[name]
    cli.write("six\n-c limits.txt\n", "outer.txt")
    (cli.folder / name).write_bytes(SAVED_AS[saved_as](text).encode())
    assert solve.locks(more=key, **NO_TORCH) == {"six": "1.0"}

    cli.write(text, name)
    assert cli("solve", "--check").code == 0


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_parent_file_is_read_however_it_was_saved(cli, solve, index, saved_as):
    for version in ("1.0", "2.0"):
        make_wheel(index.pypi, "six", version)
    (cli.folder / "parent.lock.toml").write_bytes(SAVED_AS[saved_as](PARENT).encode())
    assert cli("solve", "--no-registry", "-f", "parent.lock.toml").code == 0
    cli.write('extends = "parent.lock.toml"\n')
    assert cli("solve", "--no-registry", "--json").json["lock"]["packages"]["six"]["version"] == "1.0"


@pytest.mark.parametrize("saved_as", ["BOM", "CRLF", "stray spaces", "capitals"])
def test_a_page_of_links_is_read_however_it_was_saved(saved_as):
    page = '<html>\n<a href="files/six-1.0-py3-none-any.whl">six</a>\n</html>\n'
    save = SAVED_AS.get(saved_as, lambda text: text.replace("<a href", "<A HREF"))
    (file,) = parse_page("http://127.0.0.1/links/", "text/html", save(page).encode())
    assert file.url == "http://127.0.0.1/links/files/six-1.0-py3-none-any.whl"
