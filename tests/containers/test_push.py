"""Pushing to the real registry, and through a front that has the hosted ones' rules."""

import json
import os
import random
import tracemalloc

import pytest

from envlock.containers.registry.client import Blob, Registry, RegistryError, digest_of_bytes
from envlock.containers.registry.push import Pusher, Upload
from envlock.model.errors import SurroundingsError
from envlock.system.settings import Settings
from tests.support.hosted_registry import HostedRegistry
from tests.support.servers import Answer, Server

pytestmark = pytest.mark.slow

OCI = "application/vnd.oci.image"
CONFIG = json.dumps({"os": "linux", "architecture": "amd64"}).encode()
SETTINGS = Settings(retries=1)


@pytest.fixture
def repository(request):
    return f"pushed/{digest_of_bytes(request.node.name.encode())[-8:]}"


@pytest.fixture
def layers(tmp_path, repository):
    """Make layers of some sizes, which no other test has."""

    def layer(size):
        data = random.Random(f"{repository} {size}").randbytes(size)
        file = tmp_path / str(size)
        file.write_bytes(data)
        return Upload(digest_of_bytes(data), size, lambda: file)

    return lambda *sizes: [layer(size) for size in sizes]


@pytest.fixture
def hosted(registry, tmp_path, monkeypatch):
    """The front, whose login comes from a credential helper that prints the file `password`."""
    helper = tmp_path / "docker-credential-hosted"
    helper.write_text(
        f"""#!/bin/sh\nprintf '{{"Username": "ci", "Secret": "%s"}}' $(cat {tmp_path}/password)\n"""
    )
    helper.chmod(0o755)
    (tmp_path / "password").write_text("first")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with HostedRegistry(registry) as front:
        (tmp_path / "config.json").write_text(json.dumps({"credHelpers": {front.host: "hosted"}}))
        yield front


def push(name, layers, tag="v1", progress=lambda line: None):
    """Push an image of these layers, and return its digest."""
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": {
            "mediaType": f"{OCI}.config.v1+json",
            "digest": digest_of_bytes(CONFIG),
            "size": len(CONFIG),
        },
        "layers": [
            {"mediaType": f"{OCI}.layer.v1.tar+gzip", "digest": layer.digest, "size": layer.size}
            for layer in layers
        ],
    }
    text = json.dumps(manifest).encode()
    Pusher(name, SETTINGS, progress).push(text, CONFIG, layers, tag)
    return digest_of_bytes(text)


def tagged(name, tag="v1"):
    return Registry(name, SETTINGS).digest(tag)


def sizes_of_layers(hosted):
    return sorted(size for size in hosted.received if size != len(CONFIG))


def test_a_layer_is_streamed_and_arrives_whole(registry, repository, layers, tmp_path):
    name = f"{registry}/{repository}"
    (large,) = layers(30_000_000)
    tagged(name)
    lines = []

    tracemalloc.start()
    digest = push(name, [large, large], progress=lines.append)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert most < 5_000_000
    assert tagged(name) == digest
    Registry(name, SETTINGS).save_blob(Blob(large.digest, large.size), tmp_path / "back")
    assert lines[0] == f"pushing 1 of 1 layers (30 MB) to {name}"


def test_only_what_the_registry_lacks_is_sent(hosted, repository, layers):
    name = f"{hosted.host}/{repository}"
    push(name, layers(1000, 2000))
    digest = push(name, layers(1000, 2000, 3000))

    assert sizes_of_layers(hosted) == [1000, 2000, 3000]
    assert tagged(name) == digest


@pytest.mark.parametrize("may_read", [True, False])
def test_a_base_in_the_same_registry_is_mounted_where_that_is_allowed(hosted, repository, layers, may_read):
    base = f"{hosted.host}/{repository}-base"
    lower, upper = layers(1000, 2000)
    push(base, [lower])
    if not may_read:
        hosted.unreadable.add(f"{repository}-base")

    digest = push(f"{hosted.host}/{repository}", [lower._replace(source=base), upper])

    assert sizes_of_layers(hosted) == ([1000, 2000] if may_read else [1000, 1000, 2000])
    assert tagged(f"{hosted.host}/{repository}") == digest


def test_a_cut_push_moves_no_tag_and_the_next_goes_on(hosted, repository, layers):
    name = f"{hosted.host}/{repository}"
    before = push(name, layers(1000))
    hosted.cuts = lambda size: size == 3000

    with pytest.raises(RegistryError, match=r"cannot push the layer \w+ \(3.0 kB\)"):
        push(name, layers(2000, 3000, 4000))
    assert tagged(name) == before

    hosted.cuts = lambda size: False
    assert push(name, layers(2000, 3000, 4000)) == tagged(name)
    assert sizes_of_layers(hosted) == [1000, 2000, 3000, 4000]


def test_a_rate_limit_and_an_upload_that_is_ended_once_are_outlasted(hosted, repository, layers):
    name = f"{hosted.host}/{repository}"
    ends = [True]
    hosted.cuts = lambda size: size == 3000 and ends and ends.pop()
    hosted.throttled = 1

    assert push(name, layers(2000, 3000)) == tagged(name)
    assert not ends


@pytest.mark.parametrize("bearer", [True, False])
def test_a_login_that_expires_during_an_upload_costs_no_second_upload(
    hosted, repository, layers, tmp_path, bearer
):
    def expire():
        hosted.tokens.clear()
        hosted.password += "x"
        (tmp_path / "password").write_text(hosted.password)

    name = f"{hosted.host}/{repository}"
    hosted.bearer = bearer
    hosted.during_upload = expire

    assert push(name, layers(5000)) == tagged(name)
    assert sizes_of_layers(hosted) == [5000]


def test_an_immutable_tag_takes_the_same_image_again_and_no_other(hosted, repository, layers):
    name = f"{hosted.host}/{repository}"
    hosted.immutable = True
    first = push(name, layers(1000))
    push(name, layers(1000))

    with pytest.raises(RegistryError, match="configured as immutable") as refused:
        push(name, layers(2000))
    assert "choose another tag" in refused.value.fix
    assert tagged(name) == first


def test_a_layer_over_the_limit_is_named_with_its_size(hosted, repository, layers):
    hosted.largest_layer = 2500
    with pytest.raises(RegistryError, match=r"\(3.0 kB\).*the layer is too large") as refused:
        push(f"{hosted.host}/{repository}", layers(2000, 3000))
    assert "size of a layer" in refused.value.fix


def test_a_missing_repository_and_a_wrong_login_are_found_before_any_work(hosted, repository):
    hosted.absent.add(repository)
    with pytest.raises(RegistryError, match="does not exist") as absent:
        Pusher(f"{hosted.host}/{repository}", SETTINGS)
    hosted.password = "changed"
    with pytest.raises(RegistryError) as denied:
        Pusher(f"{hosted.host}/{repository}", SETTINGS)

    assert "create the repository" in absent.value.fix
    assert f"docker login {hosted.host}" in denied.value.fix


def test_a_tag_moves_without_any_layer(hosted, repository, layers):
    name = f"{hosted.host}/{repository}"
    old = push(name, layers(1000))
    push(name, layers(2000))
    hosted.received.clear()

    Pusher(name, SETTINGS).tag(old, "v1")

    assert (tagged(name), hosted.received) == (old, [])
    with pytest.raises(RegistryError, match="404"):
        Pusher(name, SETTINGS).tag("sha256:" + "0" * 64, "v1")


def test_a_damaged_layer_is_removed_from_the_cache(registry, repository, layers):
    (layer,) = layers(1000)
    layer.file().write_bytes(b"x" * 1000)

    with pytest.raises(SurroundingsError, match="was damaged"):
        push(f"{registry}/{repository}", [layer])
    assert not layer.file().exists()


def test_the_login_does_not_follow_an_upload_to_another_host(hosted, repository, monkeypatch):
    with Server() as storage:
        started = Answer(202, b"", (("Location", f"{storage.url}/upload"),))
        monkeypatch.setattr(hosted, "_forward", lambda *_: (started.status, dict(started.headers), b""))
        monkeypatch.setattr(
            storage.RequestHandlerClass, "do_DELETE", storage.RequestHandlerClass.do_GET, False
        )
        Pusher(f"{hosted.host}/{repository}", SETTINGS)

    (asked,) = storage.asked
    assert "Authorization" not in asked.headers
