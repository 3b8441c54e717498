"""Where apt packages, Python and the base are taken from, when one place lacks them or holds them back."""

import hashlib

import pytest

from envlock.containers.registry.client import Registry
from envlock.image.inputs import pythons
from envlock.image.inputs.apt_files import archive_roots, fetch_debs
from envlock.model.build_inputs import AptPackage, StandalonePython
from envlock.model.errors import SurroundingsError
from envlock.model.versions import Dotted
from envlock.project.judging import open_locked
from envlock.system.settings import Settings
from tests.support.apt import Archive
from tests.support.bases import derive, push
from tests.support.servers import Answer, Server

UBUNTU = "http://archive.ubuntu.example/ubuntu"
VENDOR = "https://vendor.example/repos/ubuntu2404/x86_64"
SNAPSHOTS = [f"https://snapshot.ubuntu.example/ubuntu/{day}T000000Z" for day in ("20250301", "20250228")]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("mirror", [None, "http://mirror.example/ubuntu"])
def test_the_distro_is_asked_first_and_its_snapshots_last(facts, mirror):
    roots = archive_roots([VENDOR, UBUNTU], ["2025-02-28"], facts, Settings(apt_mirror=mirror))

    assert roots == [mirror or UBUNTU, VENDOR, *SNAPSHOTS]


def test_a_host_that_gives_no_answer_is_waited_for_once():
    packages = [AptPackage(name, "1", f"{name}.deb", sha256(name.encode()), 1) for name in "abc"]
    files = {f"^/{name}": Answer(200, name.encode()) for name in "abc"}
    with Server({"": Answer(fault="hang")}) as blocked, Server(files) as archive:
        found = fetch_debs(packages, [blocked.url, archive.url], Settings(timeout=0.3, retries=0))

    assert [path.read_text() for path in found] == ["a", "b", "c"]
    assert len(blocked.asked) == 1


def test_python_comes_from_its_releases_where_uvs_place_is_blocked_and_no_mirror_is_set(monkeypatch):
    python = StandalonePython(Dotted("3.12.1"), "20240107", "cpython.tar.gz", sha256(b"py"))
    monkeypatch.delenv("UV_PYTHON_INSTALL_MIRROR", raising=False)
    with Server({"": Answer(403)}) as blocked, Server({"": Answer(200, b"py")}) as releases:
        monkeypatch.setattr(pythons, "python_home", lambda _: blocked.url)
        monkeypatch.setattr(pythons, "_RELEASES", releases.url)
        with pytest.raises(SurroundingsError, match="403"):
            pythons.fetch_python(python, "linux/amd64", Settings(python_mirror=blocked.url))
        assert not releases.asked

        assert pythons.fetch_python(python, "linux/amd64", Settings()).read_bytes() == b"py"


@pytest.mark.engine
def test_a_base_that_the_engine_lacks_is_downloaded_once(project, engine, registry, local_base, monkeypatch):
    image = derive(engine, local_base, "own:far", script="touch /far")
    base = push(engine, image, f"{registry}/team/far:1")
    engine("rmi", image, base.name)
    monkeypatch.setattr(Registry, "save_blob", lambda *_: pytest.fail("envlock downloaded a layer itself"))
    cli = project(f'base = "{base.name}"')

    assert cli("solve").code == 0

    assert open_locked(cli.file).lock.base.distro == "debian12"
    assert engine.inspect(f"{registry}/team/far@{base.digest}")


@pytest.mark.engine
def test_held_apt_packages_keep_their_version_unless_another_is_named(project, engine, local_base, tmp_path):
    with Archive(tmp_path / "debs") as archive:
        archive.publish("libnccl2", "2.1")
        install = "apt-get update && apt-get install -y libnccl2 && apt-mark hold libnccl2"
        base = derive(engine, local_base, "own:held", script=f"{archive.sources}; {install}", network="host")
        archive.publish("libnccl-dev", "2.1", depends="libnccl2 (= 2.1)")
        archive.packages = {f"old {name}": package for name, package in archive.packages.items()}
        archive.publish("libnccl2", "2.2")
        archive.publish("libnccl-dev", "2.2", depends="libnccl2 (= 2.2)")
        archive.publish("plugin", "1", depends="libnccl2 (>= 2.2)")
        # As for NVIDIA's images, whose files are not read, nothing says what is installed already.
        unread = "envlock.image.inputs.stages._absent"

        def locked(*names):
            cli = project(f'base = "{base}"\napt = {list(names)}')
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(unread, lambda requests, _: set(requests))
                ran = cli("solve")
            return ran.err if ran.code else [package[:2] for package in open_locked(cli.file).lock.build.apt]

        assert locked("libnccl2") == []
        assert locked("libnccl-dev") == [("libnccl-dev", "2.1")]
        assert "the base holds libnccl2=2.1" in locked("plugin")
        assert locked("libnccl2=2.2") == [("libnccl2", "2.2")]
        built = project(f'base = "{base}"\napt = ["libnccl2=2.2"]')("build", "--json")

    assert built.code == 0, built.err
    assert engine.shell(built.json["tag"], "cat /usr/share/libnccl2") == "2.2"
