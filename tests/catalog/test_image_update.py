"""`catalog update` against a real registry on loopback."""

import hashlib
import json

import pytest
import requests

from envlock.catalog.tables import Catalog
from envlock.catalog.update import images as image_refresh
from envlock.model.versions import Dotted
from tests.support.registry import start_registry

pytestmark = pytest.mark.engine
OCI = "application/vnd.oci.image"


def push(repository, tag, gates):
    """An image with no layers for each architecture in `gates`."""

    def described(kind, data):
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        return {"mediaType": f"{OCI}.{kind}.v1+json", "digest": digest, "size": len(data)}

    def put(kind, document, name=None):
        data = json.dumps({"schemaVersion": 2, "mediaType": f"{OCI}.{kind}.v1+json", **document}).encode()
        about = described(kind, data)
        url = f"{repository}/manifests/{name or about['digest']}"
        requests.put(url, data, headers={"Content-Type": about["mediaType"]}).raise_for_status()
        return about

    manifests = []
    for architecture, gate in gates.items():
        platform = {"os": "linux", "architecture": architecture}
        config = json.dumps({**platform, "config": {"Env": [f"NVIDIA_REQUIRE_CUDA={gate}"]}}).encode()
        about = described("config", config)
        upload = requests.post(f"{repository}/blobs/uploads/").headers["Location"]
        requests.put(upload, config, params={"digest": about["digest"]}).raise_for_status()
        manifests.append(put("manifest", {"config": about, "layers": []}) | {"platform": platform})
    put("index", {"manifests": manifests}, tag)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    with start_registry(tmp_path_factory.mktemp("mirror")) as address:
        repository = f"http://{address}/v2/nvidia/cuda"
        both = {"amd64": "cuda>=13.9 brand=tesla,driver>=580,driver<581", "arm64": "cuda>=13.9"}
        for tag in ("13.9.0-base-ubuntu26.04", "13.9.0-cudnn-devel-ubuntu26.04", "latest"):
            push(repository, tag, both)
        push(repository, "13.9.0-base-ubi10", {"amd64": "cuda>=13.9"})
        push(repository, "12.6.3-base-ubuntu24.04", {"amd64": "cuda>=1"})
        yield address


@pytest.fixture
def update(cli, mirror, monkeypatch):
    monkeypatch.setenv("ENVLOCK_REGISTRY_MIRROR", f"http://{mirror}")
    return lambda: cli("catalog", "update", "--source", "registry", "--json")


def learned(platform):
    bases = Catalog.load().bases(platform, Dotted("13.9"))
    return {base.image.partition(":")[2]: (base.status, base.gates) for base in bases}


def test_new_images_and_their_gates_are_learned(cli, update, facts):
    assert update().code == 0
    gate = ("cuda>=13.9 brand=tesla,driver>=580,driver<581",)
    assert learned("linux/amd64") == {
        "13.9.0-base-ubuntu26.04": ("supported", gate),
        "13.9.0-cudnn-devel-ubuntu26.04": ("supported", gate),
        "13.9.0-base-ubi10": ("supported", ("cuda>=13.9",)),
    }
    assert learned("linux/arm64")["13.9.0-base-ubuntu26.04"] == ("supported", ("cuda>=13.9",))
    assert learned("linux/arm64")["13.9.0-base-ubi10"] == ("missing", None)
    check = (
        "check",
        "--image",
        "nvidia/cuda:13.9.0-base-ubi10",
        "--gpu",
        "H100",
        "--driver",
        "580",
        "--json",
    )
    assert "container-requirement" in cli(*check).codes("error")
    assert update().json["changes"] == []


def test_a_mirror_that_holds_few_tags_proves_none_absent(update, facts):
    update()
    known = Dotted("12.6.3")
    assert Catalog.load().bases("linux/amd64", known) == facts.bases("linux/amd64", known)


def test_a_run_reads_few_images_and_the_next_goes_on(update, monkeypatch):
    monkeypatch.setattr(image_refresh, "MOST_IMAGES", 1)
    assert update().codes() == ["catalog-partial"]
    assert learned("linux/amd64")["13.9.0-base-ubi10"][1] is None
    assert update().codes() == []
    assert learned("linux/amd64")["13.9.0-base-ubi10"][1] == ("cuda>=13.9",)


def test_a_repository_that_is_not_there(cli, mirror):
    ran = cli("catalog", "update", "--source", "registry", "--repository", f"{mirror}/other/cuda")
    assert (ran.code, "not found" in ran.err) == (3, True)
