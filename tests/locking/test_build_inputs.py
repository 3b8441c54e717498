import hashlib
from pathlib import Path

import pytest
from uv import find_uv_bin

from envlock.image.base.contents import BaseContents, OsPackage
from envlock.image.inputs.apt_files import archive_roots, fetch_debs
from envlock.image.inputs.pythons import fetch_python, find_python, python_home
from envlock.image.inputs.stages import Needs, Wishes, needs_of
from envlock.image.inputs.uv import choose_installer, fetch_installer
from envlock.locking.inputs import fetch_build_inputs, pinned_project
from envlock.model.bases import Base
from envlock.model.build_inputs import AptPackage, StandalonePython
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.versions import Dotted
from envlock.project.judging import open_locked
from envlock.system.settings import Settings, load_settings
from tests.support.apt import sources_for
from tests.support.bases import derive
from tests.support.servers import Answer, FakeRegistry, Server
from tests.support.tools import free_port
from tests.support.wheels import make_wheel

AMD, ARM = "linux/amd64", "linux/arm64"
TAG = "12.6.3-base-ubuntu24.04"
STOCK = 'cuda = "12.6.3"\ndistro = "ubuntu24.04"\n'
NVIDIA = {"maintainer": "NVIDIA CORPORATION"}
OWN = (Dotted("3.12.3"),)
UBUNTU = BaseContents("ubuntu24.04", marks=("apt",))
WITH_PYTHON = UBUNTU._replace(pythons=OWN, packages=(OsPackage("python3.12", "3.12.3-1", "amd64", ""),))
COMPILER = ("g++", "gcc", "libc6-dev")


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def inputs(cli):
    return open_locked(cli.file).lock.build


@pytest.fixture
def hub(monkeypatch):
    with FakeRegistry() as hub:
        monkeypatch.setenv("ENVLOCK_REGISTRY_MIRROR", hub.url)
        yield hub


@pytest.mark.parametrize(
    ("contents", "stock", "python", "apt", "compiles", "needs"),
    [
        (UBUNTU, True, "3.12", (), False, Needs(True, ())),
        (UBUNTU, True, "3.12", ("python3",), False, Needs(False, ("python3", "python3.12"))),
        (UBUNTU, True, "3.12", (), True, Needs(True, COMPILER)),
        (UBUNTU, False, "3.12", (), False, Needs(False, ("python3.12",))),
        (UBUNTU, False, "3.11", (), False, Needs(True, ())),
        (WITH_PYTHON, False, "3.12", ("python3.12",), False, Needs(False, ())),
        (WITH_PYTHON._replace(pythons=()), False, "3.12", (), False, Needs(True, ())),
        (WITH_PYTHON, False, "3.12.3", (), False, Needs(False, ())),
        (WITH_PYTHON, False, "3.12.4", (), False, Needs(True, ())),
        (WITH_PYTHON, False, "3.12", (), True, Needs(False, (*COMPILER, "libpython3.12-dev"))),
        (
            BaseContents(None, OWN, OWN, ("cc", "c++", "libc-headers")),
            False,
            "3.12",
            (),
            True,
            Needs(False, ()),
        ),
        (
            BaseContents(None, OWN, (), ("cc", "c++", "libc-headers")),
            False,
            "3.12",
            (),
            True,
            Needs(True, ()),
        ),
    ],
)
def test_only_what_the_base_lacks_is_added(facts, contents, stock, python, apt, compiles, needs):
    assert needs_of(Base(), contents, Wishes(Dotted(python), apt, compiles), facts, stock=stock) == needs


def test_a_compiler_that_dpkg_lists_and_the_image_lacks_is_refused(facts):
    stripped = UBUNTU._replace(packages=(OsPackage("gcc", "13", "amd64", ""),))
    with pytest.raises(Refusal, match="no apt that can add that"):
        needs_of(Base(), stripped, Wishes(Dotted("3.12"), (), True), facts, stock=False)


def test_apt_on_a_distro_without_it_is_refused(project):
    ran = project('distro = "ubi9"\napt = ["git"]')("solve", "--no-registry", "--json")
    assert (ran.code, ran.codes("error")) == (1, ["apt-unavailable"])


def test_no_registry_pins_uv_and_python_and_contacts_only_the_index(project, hub):
    cli = project(STOCK)
    assert "inputs-unpinned" not in cli("solve", "--no-registry", "--json").codes()
    locked = inputs(cli)
    assert locked.uv.sha256 == sha256(Path(find_uv_bin()).read_bytes())
    assert locked.python.version.starts_with(Dotted("3.11")) and locked.python.sha256
    assert cli("render").code == 0
    assert locked.python.sha256 in (cli.folder / "Dockerfile").read_text()
    assert hub.asked == []


def test_apt_that_cannot_be_pinned_yet_is_left_with_a_note_and_renders(project, hub):
    cli = project(STOCK + 'apt = ["git"]')
    assert "inputs-unpinned" in cli("solve", "--no-registry", "--json").codes("note")
    assert (inputs(cli).pending, inputs(cli).apt_wanted, hub.asked) == (True, ("git",), [])
    assert not cli("solve", "--no-registry", "--json").json["changed"]
    assert cli("render").code == 0


def test_a_base_pinned_late_is_judged_by_its_real_config(project, hub):
    cli = project(STOCK)
    cli("solve", "--no-registry")
    before = cli.file.read_text()
    hub.add(TAG, {"NVIDIA_REQUIRE_CUDA": "cuda>=13.0"}, labels=NVIDIA)
    with pytest.raises(Refusal, match=r"cuda>=13\.0"):
        pinned_project(open_locked(cli.file), load_settings())
    assert cli.file.read_text() == before
    digest = hub.add(TAG, {"NVIDIA_REQUIRE_CUDA": "cuda>=12.6"}, labels=NVIDIA)
    _, findings = pinned_project(open_locked(cli.file), load_settings())
    assert (open_locked(cli.file).lock.base_digest, [f.code for f in findings]) == (
        digest,
        ["pinned-by-build"],
    )
    hub.asked.clear()
    assert (pinned_project(open_locked(cli.file), load_settings())[1], hub.asked) == ((), [])
    assert not cli("solve", "--json").json["changed"]


def test_uv_for_another_platform_comes_from_its_wheel(index):
    version = choose_installer(AMD, load_settings()).version
    with pytest.raises(SurroundingsError, match=f"no uv {version} for linux/arm64"):
        choose_installer(ARM, load_settings())
    files = {f"uv-{version}.data/scripts/uv": b"for arm"}
    make_wheel(index.pypi, "uv", version, files=files, tag="py3-none-manylinux_2_17_aarch64")
    installer = choose_installer(ARM, load_settings())
    assert installer.sha256 == sha256(b"for arm")
    fetch_installer(installer, ARM, load_settings()).unlink()
    assert fetch_installer(installer, ARM, load_settings()).read_bytes() == b"for arm"
    with pytest.raises(Refusal, match="and the lock has 0000"):
        fetch_installer(installer._replace(sha256="0" * 64), ARM, load_settings())


@pytest.mark.pypi
def test_the_real_wheel_of_uv_holds_the_executable_that_is_installed(monkeypatch):
    installed = choose_installer(AMD, Settings())
    monkeypatch.setattr("envlock.image.inputs.uv.hash_of", lambda path: "that of another version")
    assert sha256(fetch_installer(installed, AMD, Settings()).read_bytes()) == installed.sha256


@pytest.mark.parametrize("platform", [AMD, ARM])
def test_the_catalog_and_uv_name_the_same_archive(facts, platform):
    class NoTable:
        def table(self, kind):
            return []

    listed = find_python(Dotted("3.12.4"), platform, facts)
    assert listed.sha256 and find_python(Dotted("3.12.4"), platform, NoTable()) == listed._replace(
        sha256=None
    )
    assert find_python(Dotted("3.1"), platform, facts) is None


def test_python_comes_from_a_mirror_or_a_folder_by_hash(tmp_path):
    python = StandalonePython(Dotted("3.12.1"), "20240107", "cpython-3.12.1+20240107.tar.gz", sha256(b"py"))
    with Server() as mirror:
        settings = Settings(python_mirror=f"{mirror.url}/pbs/")
        with pytest.raises(SurroundingsError, match=r"cannot get Python 3\.12\.1.*404") as raised:
            fetch_python(python, AMD, settings)
        assert "ENVLOCK_PYTHON_MIRROR" in raised.value.fix
        mirror.script[r"^/pbs/20240107/cpython-3\.12\.1\+2"] = [
            Answer(200, b"other"),
            *[Answer(200, b"py")] * 2,
        ]
        with pytest.raises(Refusal):
            fetch_python(python, AMD, settings)
        fetch_python(python, AMD, settings).unlink()
        fetch_python(python._replace(sha256=None), AMD, settings).unlink()
    (tmp_path / python.release).mkdir()
    (tmp_path / python.release / python.file).write_bytes(b"py")
    assert fetch_python(python, AMD, Settings(python_mirror=str(tmp_path))).read_bytes() == b"py"


def test_snapshots_are_looked_for_beside_a_distros_archive_only(facts):
    live = ["http://ports.ubuntu.example/ubuntu-ports", "https://vendor.example/ubuntu"]
    days = [f"https://snapshot.ubuntu.example/ubuntu/{day}T000000Z" for day in ("20250301", "20250228")]
    assert archive_roots(live, ["2025-02-28"], facts, Settings()) == [*live, *days]
    mirrored = archive_roots(
        ["http://a.example/debian-security"], ["2025-02-28"], facts, Settings(apt_mirror="http://m/d/")
    )
    assert mirrored == ["http://m/d", "http://m/d-security"]


def test_a_package_that_left_the_archive_comes_from_the_next_place():
    package = AptPackage("tool", "1", "pool/tool_1+b1.deb", sha256(b"deb"), 3)
    with Server(
        {"^/wrong/": Answer(200, b"bad"), r"^/snapshot/pool/tool_1\+b1": Answer(200, b"deb")}
    ) as server:
        live, wrong, snapshot = (f"{server.url}/{place}" for place in ("live", "wrong", "snapshot"))
        with pytest.raises(SurroundingsError, match="no archive or snapshot has it"):
            fetch_debs([package], [live], Settings())
        with pytest.raises(Refusal):
            fetch_debs([package], [wrong, live], Settings())
        assert fetch_debs([package], [live, snapshot], Settings())[0].read_bytes() == b"deb"


@pytest.mark.engine
def test_apt_is_locked_with_its_dependencies_and_kept_until_freed(
    project, engine, local_base, archive, tmp_path
):
    base = derive(engine, local_base, "own:apt", script=archive.sources)
    cli = project(f'base = "{base}"\napt = ["tool", "ca-certificates"]')
    assert cli("solve").code == 0
    locked = inputs(cli)
    assert [package[:2] for package in locked.apt] == [("libtool0", "2.0~rc1"), ("tool", "1:1.0+b1")]
    assert (locked.apt_wanted, locked.apt_snapshot, locked.python) == (("tool",), "2025-03-01", None)
    fetched = fetch_build_inputs(open_locked(cli.file).lock, load_settings())
    assert fetched["inputs/final/apt/tool.deb"].read_bytes() == archive.packages["tool"][2]

    archive.publish("libtool0", "2.1")
    assert not cli("solve", "--json").json["changed"]
    assert cli("solve", "--upgrade", "image").code == 0
    assert inputs(cli).apt[0].version == "2.1"

    before = project(f'base = "{base}"\napt = ["tool", "to.l"]').file.read_text()
    ran = cli("solve")
    assert (ran.code, cli.file.read_text()) == (2, before)
    assert "env.lock.toml:11: image.apt: apt cannot install this: Unable to locate package to.l" in ran.err
    assert engine.containers() == []


@pytest.mark.engine
def test_an_archive_that_is_down_and_its_mirror(project, engine, local_base, archive, monkeypatch):
    base = derive(
        engine, local_base, "own:down", script=sources_for(f"http://127.0.0.1:{free_port()}/debian")
    )
    cli = project(f'base = "{base}"\napt = ["tool"]')
    monkeypatch.setenv("ENVLOCK_RETRIES", "0")
    ran = cli("solve")
    assert (ran.code, inputs(cli).pending) == (0, True)
    assert "ENVLOCK_APT_MIRROR" in ran.out + ran.err
    monkeypatch.setenv("ENVLOCK_APT_MIRROR", f"{archive.url}/not/here")
    with pytest.raises(SurroundingsError, match=r"Failed to fetch.*404"):
        pinned_project(open_locked(cli.file), load_settings())
    monkeypatch.setenv("ENVLOCK_APT_MIRROR", f"http://ann:hunter2@{archive.host}/debian")
    pinned, _ = pinned_project(open_locked(cli.file), load_settings())
    assert (inputs(cli).pending, len(inputs(cli).apt)) == (False, 2)
    fetch_build_inputs(pinned.lock, load_settings())
    assert "hunter2" not in cli.file.read_text()


def test_a_preference_for_the_systems_python_does_not_hide_the_standalone_ones(monkeypatch):
    usual = python_home(AMD)
    monkeypatch.setenv("UV_PYTHON_PREFERENCE", "only-system")
    assert python_home(AMD) == usual
