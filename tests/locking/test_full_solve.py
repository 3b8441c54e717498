"""A full `solve` against a loopback index and registry: what is really there overrides the catalog."""

import pytest

from tests.support.images import succeed
from tests.support.index import Index
from tests.support.servers import FakeRegistry
from tests.support.tools import free_port
from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow

FILE = '[[pools]]\ngpus = ["A100"]\ndriver = "550"\n[torch]\nversion = "2.14.1+cu126"\n'
NVIDIA = {"maintainer": "NVIDIA CORPORATION <cudatools@nvidia.com>"}


@pytest.fixture
def registry_mirror(cli, tmp_path_factory, monkeypatch):
    with Index(tmp_path_factory.mktemp("site") / "index") as index, FakeRegistry() as mirror:
        make_torch(index.pytorch("cu126"))
        for version in ("1.0", "2.0"):
            make_wheel(index.pypi, "rich", version)
        index.use(monkeypatch)
        monkeypatch.setenv("ENVLOCK_REGISTRY_MIRROR", mirror.url)
        monkeypatch.setenv("ENVLOCK_RETRIES", "0")
        monkeypatch.setenv("DOCKER_HOST", f"unix://{cli.folder}/none")
        cli.write(FILE)
        yield mirror


def publish(mirror, tag, gate):
    env = {"CUDA_VERSION": tag.partition("-")[0], "NVIDIA_REQUIRE_CUDA": gate}
    return mirror.add(tag, env, labels=NVIDIA)


@pytest.mark.parametrize("solved_before", [False, True])
def test_a_base_that_is_gone_or_has_a_stricter_gate_gives_way(cli, registry_mirror, solved_before):
    if solved_before:
        assert succeed(cli, "solve", "--no-registry")["lock"]["base_image"].endswith(
            "12.6.3-base-ubuntu24.04"
        )
    publish(registry_mirror, "12.6.3-base-ubuntu24.04", "cuda>=12.6")
    digest = publish(registry_mirror, "12.6.3-base-ubuntu20.04", "cuda>=12.4")
    lock = succeed(cli, "solve")["lock"]
    assert (lock["base_image"], lock["base_digest"]) == ("nvidia/cuda:12.6.3-base-ubuntu20.04", digest)
    assert not succeed(cli, "solve")["changed"]


def test_a_python_found_in_the_base_becomes_the_default(cli, registry_mirror):
    files = {"usr/bin/python3.11": "", "usr/lib/python3.11/asyncio/__init__.py": ""}
    registry_mirror.add(
        "12.6.3-base-ubuntu24.04",
        {"CUDA_VERSION": "12.6.3", "NVIDIA_REQUIRE_CUDA": "cuda>=12.0"},
        layers=[files],
    )
    assert succeed(cli, "solve")["lock"]["python"] == "3.11"


def test_a_registry_out_of_reach_changes_nothing_but_the_digest(cli, registry_mirror, monkeypatch):
    expected = succeed(cli, "solve", "--no-registry", "--dry-run")["lock"]
    monkeypatch.setenv("ENVLOCK_REGISTRY_MIRROR", f"http://127.0.0.1:{free_port()}")
    ran = cli("solve", "--json")
    assert (ran.code, ran.json["lock"], ran.codes("warning")) == (0, expected, ["base-unpinned"])


@pytest.mark.parametrize(
    ("element", "reason"),
    [("rich", '"rich<2"'), ("python", "python.version"), ("image", "follows torch"), ("driver", "the pools")],
)
def test_a_blocked_upgrade_says_by_what(cli, registry_mirror, element, reason):
    cli.write(FILE + '[python]\nversion = "3.11"\npackages = ["rich<2"]\n')
    succeed(cli, "solve", "--no-registry")
    solved = succeed(cli, "solve", "--no-registry", "--upgrade", element)
    (blocked,) = [finding for finding in solved["findings"] if finding["code"] == "upgrade-blocked"]
    assert reason in blocked["message"]
    assert not solved["changed"]


def test_stack_only_keeps_the_packages_if_only_a_driver_moved(cli, registry_mirror):
    packages = succeed(cli, "solve", "--no-registry")["lock"]["packages"]
    cli.file.write_text(cli.file.read_text().replace('"550"', '"570"', 1))
    assert succeed(cli, "solve", "--stack-only")["lock"]["packages"] == packages
    cli.file.write_text(cli.file.read_text().replace("[torch]", '[python]\npackages = ["six"]\n[torch]'))
    ran = cli("solve", "--stack-only", "--json")
    assert (ran.json["lock"]["packages"], ran.codes("warning")) == ({}, ["packages-dropped"])
