import json
import shutil
from inspect import getsource
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from envlock.image.bundle.folder import read_manifest, write_manifest
from envlock.model.errors import InputError
from envlock.project.judging import open_locked
from envlock.system.downloads import hash_file
from envlock.workflows.bundle import bundle
from tests.support import wheels
from tests.support.bases import derive, push
from tests.support.engine import start_engine
from tests.support.registry import start_registry
from tests.support.servers import Answer, FakeRegistry, layer
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

STATUS = "Package: libc6\nStatus: install ok installed\nArchitecture: amd64\nVersion: 2.36-9+deb12u1\n"
FILES = {
    "etc/os-release": "ID=debian\nVERSION_ID=12",
    "var/lib/dpkg/status": STATUS,
    "usr/bin/python3.11": "",
    "usr/lib/python3.11/asyncio/__init__.py": "",
}


@pytest.fixture
def fake():
    with FakeRegistry("bearer") as fake:
        fake.add("1", {"CUDA_VERSION": "12.6.3"}, layers=[FILES], architectures=("arm64", "amd64"))
        yield fake


@pytest.fixture
def solved(project, fake):
    cli = project(f'base = "{fake.host}/golden:1"')
    assert cli("solve").code == 0
    return cli


def valid_sbom(text):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    return {component["purl"].partition("?")[0]: component for component in json.loads(text)["components"]}


@pytest.mark.engine
def test_a_bundle_builds_in_an_empty_engine_once_every_server_has_stopped(
    project, index, archive, engine, local_base, tmp_path_factory, monkeypatch
):
    with start_registry(tmp_path_factory.mktemp("own-registry")) as registry:
        base = push(
            engine, derive(engine, local_base, "own:site", script=archive.sources), f"{registry}/cuda:1"
        )
        cli = project(f'base = "{base.name}"\napt = ["tool"]')
        assert cli("solve", "--no-registry").code == 0
        assert cli("bundle", "--out", "carried").code == 0
        listed = valid_sbom(cli("sbom").out)
    index.close()
    archive.__exit__()
    assert open_locked(cli.file).lock.base_digest == base.digest

    site = tmp_path_factory.mktemp("site")
    shutil.move(cli.folder / "carried", site)
    monkeypatch.chdir(site / "carried")
    monkeypatch.setenv("ENVLOCK_CACHE_DIR", str(site / "cache"))
    with start_engine() as empty:
        for name, value in empty.env.items():
            monkeypatch.setenv(name, value)
        ran = cli("build", "--bundle", ".", "--network", "none", "--tag", "built:1")
        assert ran.code == 0, ran.err
        script = "python -c 'import rich, six, torch; print(torch.__version__)'; cat /usr/share/tool"
        assert empty.shell("built:1", script).split() == ["2.14.1+cu126", "1:1.0+b1"]
        installed = empty.shell("built:1", r"dpkg-query -W -f '${Package} ${Version}\n'").splitlines()
    debs = (
        f"{item['name']} {item['version']}" for purl, item in listed.items() if purl.startswith("pkg:deb/")
    )
    assert sorted(debs) == sorted(installed)


def offer_python(cli, engine, image, monkeypatch):
    """Python 3.11.99 on a mirror: the image's own 3.11, packed as python-build-standalone packs."""
    folder = cli.folder / "mirror" / "20990101"
    folder.mkdir(parents=True)
    pack = (
        "mkdir -p python/bin python/lib && cp /usr/bin/python3.11 python/bin/python3"
        " && cp -rL /usr/lib/python3.11 python/lib; tar -c python | gzip -1 > /out/cpython.tar.gz"
    )
    engine("run", "--rm", "--network=none", f"--volume={folder}:/out", image, "sh", "-c", pack)
    row = f"3.11.99,linux/amd64,{folder.name},cpython.tar.gz,{hash_file(folder / 'cpython.tar.gz')},tests"
    cli.write(f"version,platform,release,file,sha256,source\n{row}\n", ".envlock/catalog/pythons.csv")
    monkeypatch.setenv("ENVLOCK_PYTHON_MIRROR", str(folder.parent))


def offer_extension(index):
    """An sdist of ops, and the backend that builds it."""
    backend = (
        "from wheels import make_wheel\nbuild_wheel = lambda to, *_, **__: make_wheel(to, 'ops', '1.0').name"
    )
    make_wheel(index.pypi, "backend", "1.0", files={"backend.py": backend, "wheels.py": getsource(wheels)})
    sdist = {
        "ops-1.0/pyproject.toml": '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"',
        "ops-1.0/PKG-INFO": "Metadata-Version: 2.2\nName: ops\nVersion: 1.0\n",
    }
    (index.pypi / "ops-1.0.tar.gz").write_bytes(layer(sdist))


@pytest.mark.engine
def test_local_images_a_standalone_python_and_an_extension_are_carried_too(
    project, index, engine, local_base, monkeypatch
):
    base = derive(engine, local_base, "own:carried", script="touch /carried")
    builder = derive(
        engine, local_base, "own:devel", script="touch /opt/cc1 /opt/cc1plus /usr/include/stdio.h"
    )
    cli = project(f'base = "{base}"', "3.11.99", f'[build]\nextensions = ["ops"]\nbuilder = "{builder}"')
    offer_python(cli, engine, base, monkeypatch)
    offer_extension(index)
    for command in ("solve", "bundle"):
        ran = cli(command)
        assert ran.code == 0, ran.err
    assert {"pkg:pypi/ops@1.0", "pkg:generic/cpython@3.11.99"} <= set(valid_sbom(cli("sbom").out))

    index.close()
    shutil.rmtree(cli.folder / "mirror")
    monkeypatch.setenv("ENVLOCK_CACHE_DIR", str(cli.folder / "empty"))
    engine("rmi", base, builder)
    assert cli("build", "--json").codes("error") == ["base-vanished"]
    ran = cli("build", "--bundle", "envlock-bundle", "--tag", "built:carried")
    assert ran.code == 0, ran.out + ran.err
    script = "ls /carried; python -c 'import ops, sys; print(sys.base_prefix)'"
    assert engine.shell("built:carried", script).split() == ["/carried", "/opt/python"]


@pytest.mark.parametrize("name", ["wheels/six-1.0-py3-none-any.whl", "inputs/uv", "images/base.tar"])
def test_a_damaged_or_missing_file_is_named(solved, name):
    assert solved("bundle", "--out", "b").code == solved("bundle", "--verify", "b").code == 0
    folder = solved.folder / "b"
    (folder / name).write_bytes(b"other")
    ran = solved("bundle", "--verify", "b", "--json")
    assert (ran.code, ran.codes()) == (1, ["bundle-mismatch"])
    assert name in ran.out

    (folder / "bundle.json").unlink()
    write_manifest(folder, "made to agree")
    assert solved("bundle", "--verify", "b", "--json").codes() == ["bundle-mismatch"]
    (folder / name).unlink()
    assert solved("bundle", "--verify", "b", "--json").codes() == ["bundle-incomplete"]


def test_a_bundle_of_another_base_is_refused(solved, fake):
    solved("bundle")
    fake.add("1", {"CUDA_VERSION": "12.6.3", "NEW": "1"}, layers=[FILES])
    assert solved("solve", "--upgrade", "image").code == 0
    ran = solved("bundle", "--verify", "envlock-bundle")
    assert ran.code == 1 and "that the lock pins" in ran.out
    assert solved("bundle").code == 0


def test_a_failure_leaves_the_earlier_bundle_and_nothing_else(solved, fake, monkeypatch):
    solved("bundle", "--out", "out/b")
    monkeypatch.setenv("ENVLOCK_RETRIES", "0")
    fake.script["/blobs/"] = Answer(200, b"0" * 100, fault="cut")
    assert solved("bundle", "--out", "out/b").code == 3
    assert [path.name for path in (solved.folder / "out").iterdir()] == ["b"]
    assert solved("bundle", "--verify", "out/b").code == 0


def test_an_interrupt_leaves_nothing(solved):
    def interrupt(line):
        if "six" in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bundle(out="out/b", progress=interrupt)
    assert list((solved.folder / "out").iterdir()) == []


def test_a_folder_with_the_users_files_is_left_alone(solved):
    solved("bundle")
    notes = solved.write("mine", "envlock-bundle/notes.txt")
    assert [solved("bundle", "--out", out).code for out in ("envlock-bundle", ".", notes)] == [2, 2, 2]
    assert notes.read_text() == "mine"


def test_the_stored_format(tmp_path):
    sample = Path(__file__).parent.parent / "formats" / "bundle-1" / "bundle.json"
    assert "images/base.tar" in read_manifest(sample.parent).files
    (tmp_path / sample.name).write_text(sample.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="format 2 is newer"):
        read_manifest(tmp_path)


def test_the_sbom_lists_the_base_and_each_package_and_is_stable(solved, fake):
    text = solved("sbom").out
    listed, lock = valid_sbom(text), open_locked(solved.file).lock
    assert list(listed) == [
        f"pkg:oci/golden@{fake.tags['1']}",
        "pkg:deb/debian/libc6@2.36-9%2Bdeb12u1",
        "pkg:pypi/rich@1.0",
        "pkg:pypi/six@1.0",
        "pkg:pypi/torch@2.14.1%2Bcu126",
    ]
    assert listed["pkg:pypi/six@1.0"]["hashes"][0]["content"] == lock.packages["six"].sha256
    assert {"ref": "pkg:pypi/rich@1.0", "dependsOn": ["pkg:pypi/six@1.0"]} in json.loads(text)["dependencies"]
    assert solved("sbom", "--out", "bom.json", "--json").json["document"] == json.loads(text)
    assert (solved.folder / "bom.json").read_text() == text


def test_an_sbom_without_the_bases_packages_says_so(project):
    cli = project()
    cli("solve", "--no-registry")
    ran = cli("sbom")
    assert any(purl.startswith("pkg:generic/cpython@3.11.") for purl in valid_sbom(ran.out))
    assert "sbom-incomplete" in ran.err and ran.json["compositions"][0]["aggregate"] == "incomplete"
