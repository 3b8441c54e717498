import json
import os
import shutil
import subprocess

import pytest

from envlock.containers.registry.client import Registry, RegistryError
from envlock.containers.registry.hosts import endpoints, pull_name
from envlock.model.bases import Reference
from envlock.model.errors import Refusal, SurroundingsError
from envlock.system.settings import Settings
from tests.support.registry import start_registry
from tests.support.servers import Answer, FakeRegistry, Server, basic, redirect
from tests.support.tools import free_port, need_tool

QUICK = Settings(timeout=5, retries=0)
LOGIN = ("ann", "hunter2")
AMD = "linux/amd64"


@pytest.fixture
def fake():
    with FakeRegistry() as fake:
        fake.add("1", {"ARCH": "$ARCH"}, layers=[{"a": "b"}], architectures=("amd64", "arm64", "unknown"))
        yield fake


@pytest.fixture
def docker_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return tmp_path


def client(fake, settings=QUICK, tag="1"):
    return Registry(f"{fake.host}/team/cuda:{tag}", settings)


def test_an_index_gives_its_own_digest_and_the_platforms_config(fake):
    image = client(fake).image("linux/arm64")
    assert image.digest == fake.tags["1"] == client(fake).digest()
    assert image.config["config"]["Env"] == ["ARCH=arm64"]


@pytest.mark.parametrize("architectures", [("amd64",), ("amd64", "unknown")])
def test_another_platform_is_refused(fake, architectures):
    fake.add("1", architectures=architectures)
    with pytest.raises(Refusal, match="built for linux/amd64, and not for linux/arm64"):
        client(fake).image("linux/arm64")


def test_an_absent_tag(fake):
    assert client(fake, tag="2").image(AMD) is None
    assert client(fake, tag="2").digest() is None


def test_an_anonymous_token_is_asked_for_once_and_again_when_it_expires(fake, tmp_path):
    fake.auth = "bearer"
    registry = client(fake)
    image = registry.image(AMD)
    (asked,) = (asked for asked in fake.asked if asked.path == "/token")
    assert asked.url == "/token?service=fake&scope=repository%3Ateam%2Fcuda%3Apull"
    fake.token = "second-token"
    registry.save_blob(image.layers[0], tmp_path / "layer")
    assert (tmp_path / "layer").read_bytes() == fake.blobs[image.layers[0].digest]


@pytest.mark.parametrize(
    ("auth", "stored"),
    [
        ("basic", "auth"),
        ("bearer", "auth"),
        ("bearer", "identitytoken"),
        ("bearer", "credHelpers"),
        ("basic", "credsStore"),
    ],
)
def test_dockers_login_is_used(fake, docker_folder, monkeypatch, auth, stored):
    helper = docker_folder / "docker-credential-own"
    answer = json.dumps({"Username": "ann", "Secret": "hunter2"})
    helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {fake.host}' ] && echo '{answer}'\n")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{docker_folder}:{os.environ['PATH']}")
    configs = {
        "auth": {"auths": {f"https://{fake.host}/v1/": {"auth": basic(*LOGIN).split()[1]}}},
        "identitytoken": {"auths": {fake.host: {"identitytoken": "hunter2"}}},
        "credHelpers": {"credsStore": "absent", "credHelpers": {fake.host: "own"}},
        "credsStore": {"credsStore": "own", "auths": {fake.host: {}}},
    }
    fake.auth, fake.login = auth, LOGIN
    with pytest.raises(RegistryError):
        client(fake).digest()
    (docker_folder / "config.json").write_text(json.dumps(configs[stored]))
    assert client(fake).image(AMD).digest == fake.tags["1"]


def test_a_broken_helper_does_not_keep_a_public_image_from_being_read(fake, docker_folder):
    (docker_folder / "config.json").write_text('{"credsStore": "absent"}')
    fake.auth = "bearer"
    assert client(fake).digest() == fake.tags["1"]


@pytest.mark.parametrize("text", ["{", '{"auths": {"HOST": {"auth": "aHVudGVyMg=="}}}', '{"auths": [1]}'])
def test_a_malformed_docker_config_is_named(fake, docker_folder, text):
    (docker_folder / "config.json").write_text(text.replace("HOST", fake.host))
    fake.auth = "bearer"
    with pytest.raises(SurroundingsError, match=r"config\.json"):
        client(fake).digest()


@pytest.mark.parametrize("auth", ["basic", "bearer"])
def test_a_wrong_login_is_named_and_not_shown(fake, auth):
    fake.auth, fake.login = auth, ("ann", "other")
    with pytest.raises(RegistryError, match="401") as raised:
        Registry("nvidia/cuda:1", QUICK._replace(registry_mirror=f"http://ann:hunter2@{fake.host}")).image(
            AMD
        )
    assert f"docker login {fake.host}" in raised.value.fix
    assert "hunter2" not in f"{raised.value} {raised.value.fix}"


def test_the_token_does_not_follow_a_blob_to_another_host(fake, tmp_path):
    fake.auth = "bearer"
    registry = client(fake)
    (layer,) = registry.image(AMD).layers
    with Server({"/cdn": Answer(200, fake.blobs[layer.digest])}) as cdn:
        fake.script["/blobs/"] = redirect(f"{cdn.url}/cdn", 307)
        registry.save_blob(layer, tmp_path / "layer")
    assert "Authorization" in fake.asked[-1].headers
    assert "Authorization" not in cdn.asked[0].headers


def test_a_challenge_from_another_host_gets_no_login(fake):
    with FakeRegistry("bearer") as other:
        fake.script["/manifests/"] = redirect(f"{other.url}/v2/x/manifests/1")
        with pytest.raises(RegistryError, match="401"):
            Registry("nvidia/cuda:1", QUICK._replace(registry_mirror=f"ann:hunter2@{fake.host}")).image(AMD)
    assert [asked.headers.get("Authorization") for asked in other.asked] == [None]


def test_tags_are_read_page_by_page(fake):
    for tag in "2345":
        fake.add(tag)
    assert client(fake).tags() == list("12345")
    assert len(fake.asked) == 3


@pytest.mark.parametrize("elsewhere", [False, True])
def test_pages_that_loop_or_leave_the_host(fake, elsewhere):
    with Server() as other:
        link = f'<{other.url if elsewhere else ""}/v2/team/cuda/tags/list?last=1>; rel="next"'
        fake.script["/list"] = Answer(200, b'{"tags": ["1"]}', (("Link", link),))
        with pytest.raises(RegistryError, match="never end, or lead to another host"):
            client(fake).tags()
    assert other.asked == []


@pytest.mark.parametrize("place", ["/manifests/1", "/manifests/sha256", "/blobs/", "/token"])
@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(fault="hang"), "timed out"),
        (Answer(403), "HTTP 403"),
        (Answer(429), "rate limited"),
        (Answer(502), "the server failed"),
        (Answer(200, b"{}" * 50, fault="cut"), "cut short"),
    ],
)
def test_faults_are_named(fake, place, answer, words):
    fake.auth, fake.script[place] = "bearer", answer
    with pytest.raises(RegistryError, match=words):
        client(fake, QUICK._replace(timeout=0.4) if answer.fault == "hang" else QUICK).image(AMD)


def test_a_rate_limit_that_passes(fake):
    fake.script["/manifests/1"] = [Answer(429, headers=(("Retry-After", "0"),))] * 2
    assert client(fake, QUICK._replace(retries=2)).image(AMD).digest == fake.tags["1"]


@pytest.mark.parametrize(
    "body", [b"<html>", b"[]", b"{}", b'{"manifests": 3}', b'{"config": {"digest": "../../x"}}', b"[" * 10**5]
)
def test_a_reply_that_is_no_manifest(fake, body):
    fake.script["/manifests/1"] = Answer(200, body)
    with pytest.raises(RegistryError, match="not what a registry"):
        client(fake).image(AMD)


@pytest.mark.parametrize("which", range(4), ids=["config", "layer", "manifest", "index"])
def test_anything_with_a_wrong_digest_is_refused(fake, tmp_path, which):
    digest = fake.tags["1"] if which == 3 else list(fake.blobs)[which]
    fake.blobs[digest] = fake.blobs[digest][::-1]
    with pytest.raises(Refusal) as raised:
        client(fake).save_blob(client(fake).image(AMD).layers[0], tmp_path / "layer")
    assert raised.value.findings[0].code == "hash-mismatch"
    assert list(tmp_path.iterdir()) == []


def test_a_registry_that_is_down():
    with pytest.raises(RegistryError, match="cannot connect") as raised:
        Registry("nvidia/cuda:1", QUICK._replace(registry_mirror=f"127.0.0.1:{free_port()}")).image(AMD)
    assert "ENVLOCK_REGISTRY_MIRROR" in raised.value.fix


def test_envlocks_mirror_stands_in_for_docker_hub_alone(fake):
    settings = QUICK._replace(registry_mirror=f"{fake.url}/hub/")
    digest = Registry("ubuntu:1", settings).digest()
    assert fake.asked[0].path == "/v2/hub/library/ubuntu/manifests/1"
    assert pull_name("ubuntu:1", digest, settings) == f"{fake.host}/hub/library/ubuntu@{digest}"
    assert pull_name("localhost:1/cuda:1", digest, settings) == f"localhost:1/cuda@{digest}"


def test_dockers_mirrors_are_tried_in_order(fake, docker_folder, monkeypatch):
    monkeypatch.setattr("envlock.containers.registry.hosts._hub_api", lambda: fake.host)
    with FakeRegistry() as empty:
        mirrors = [f"http://127.0.0.1:{free_port()}", empty.url]
        (docker_folder / "daemon.json").write_text(json.dumps({"registry-mirrors": mirrors}))
        monkeypatch.setattr("envlock.containers.registry.hosts._daemon_folders", lambda: [docker_folder])
        assert Registry("nvidia/cuda:1", QUICK).image(AMD).digest == fake.tags["1"]
    assert len(empty.asked) == 1


def test_plain_http_is_only_for_loopback_and_what_docker_calls_insecure(docker_folder):
    (docker_folder / "daemon.json").write_text('{"insecure-registries": ["lab.example:5000"]}')
    schemes = [
        endpoints(Reference.parse(f"{host}/a"), QUICK)[0].schemes
        for host in ("lab.example:5000", "b.example")
    ]
    assert schemes == [("https", "http"), ("https",)]


@pytest.mark.engine
def test_a_real_registry_with_a_private_certificate_and_a_password(docker_folder):
    key, certificate, passwords = (docker_folder / name for name in ("key", "ca.crt", "htpasswd"))
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([need_tool("openssl"), *request, "-keyout", key, "-out", certificate], check=True)
    passwords.write_text("ann:$2b$04$m9qYYGsEsuKw7rwFRaEeQuwIUfcGbYbHAYf883R8pLoN7ReISiMRy")
    tls = {"certificate": str(certificate), "key": str(key)}
    auth = {"htpasswd": {"realm": "test", "path": str(passwords)}}
    with start_registry(docker_folder / "registry", tls=tls, auth=auth) as host:
        with pytest.raises(RegistryError, match="TLS failed"):
            Registry(f"{host}/cuda:1", QUICK).image(AMD)
        (docker_folder / "certs.d" / host).mkdir(parents=True)
        shutil.copy(certificate, docker_folder / "certs.d" / host)
        with pytest.raises(RegistryError, match="401"):
            Registry(f"{host}/cuda:1", QUICK).image(AMD)
        logins = {"auths": {host: {"auth": basic(*LOGIN).split()[1]}}}
        (docker_folder / "config.json").write_text(json.dumps(logins))
        assert Registry(f"{host}/cuda:1", QUICK).image(AMD) is None
