"""`promote --push` and `rollback --push` move the golden tag by its manifest. No engine runs here."""

import json

import pytest

from envlock.containers.registry.client import Registry, digest_of_bytes
from envlock.containers.registry.push import Pusher
from envlock.history.promotion.golden import golden_tag, newest_tag
from envlock.image.assemble.image import manifest_of
from envlock.image.build.records import BuiltImage
from envlock.project import Project
from envlock.system.settings import Settings
from tests.support.images import succeed
from tests.support.upgrades import built, edit, solved, top, validated, workload

pytestmark = pytest.mark.slow


@pytest.fixture
def repository(registry, request, monkeypatch):
    monkeypatch.setattr("envlock.workflows.record.run_workload", lambda *_, **__: workload(pool="a100"))
    return f"{registry}/golden/{digest_of_bytes(request.node.name.encode())[-8:]}"


def push_and_validate(cli, repository, text, flag="--stack-only"):
    """Solve a file, push an image as its build, and return the digest."""
    solved(cli, text, flag=flag)
    config = json.dumps({"text": text}).encode()
    manifest = manifest_of(config, [])
    Pusher(repository, Settings()).push(manifest, config, [], "built")

    digest = digest_of_bytes(manifest)
    built(cli.file, digest_of_bytes(config), pushed=f"{repository}:built@{digest}")
    # Docker with containerd's store knows the image by its manifest, and by no other id.
    validated(cli.file, image_id=digest)
    return digest


def golden(repository):
    return Registry(repository, Settings()).digest("golden")


def promote(cli):
    succeed(cli, "promote", "canary")
    succeed(cli, "promote", "pool")
    return succeed(cli, "promote", "fleet", "--push")


def test_golden_goes_forward_and_back(cli, repository, index):
    first = push_and_validate(cli, repository, top(), "--no-registry")
    succeed(cli, "record", "v1", "--baseline")
    assert promote(cli)["golden_tags"] == [f"{repository}:golden"]
    second = push_and_validate(cli, repository, top("2.7.1+cu126"))
    promote(cli)

    assert succeed(cli, "rollback", "golden-1", "--push", "--dry-run")["golden_tags"]
    assert golden(repository) == second

    back = succeed(cli, "rollback", "golden-1", "--push")
    assert golden(repository) == first
    assert (back["golden_tags"], back["image"]["current"]) == ([f"{repository}:golden"], True)


def test_golden_stays_if_todays_hosts_cannot_run_the_point(cli, repository):
    push_and_validate(cli, repository, top())
    succeed(cli, "record", "v1")
    edit(cli.file, '"A100"', '"B200"')

    ran = cli("rollback", "v1", "--push", "--json")

    assert ran.code == 1 and "golden-not-moved" in ran.codes("error")
    assert golden(repository) is None


@pytest.mark.parametrize(("is_pushed", "code"), [(False, 2), (True, 3)])
def test_nothing_is_restored_unless_the_registry_has_the_image(cli, repository, is_pushed, code):
    solved(cli, top())
    built(cli.file, pushed=f"{repository}@sha256:{'6' * 64}" if is_pushed else None)
    succeed(cli, "record", "v1")
    later = solved(cli, top("2.7.1+cu126")).read_text()

    assert cli("rollback", "v1", "--push").code == code
    assert cli.file.read_text() == later


def test_a_child_that_inherits_the_repository_has_tags_of_its_own(cli):
    cli.write('name = "a"\n[[pools]]\ngpus = ["A100"]\n[image]\nrepository = "registry.example.com/a"')
    child = Project(cli.write('extends = "env.lock.toml"\nname = "b"', "dev.lock.toml"))

    assert (golden_tag(child), newest_tag(child)) == ("golden-dev", "newest-dev")
    assert (golden_tag(Project(cli.file)), newest_tag(Project(cli.file))) == ("golden", "newest")


def test_a_push_counts_for_the_same_digest_under_another_engines_id():
    digest = "sha256:" + "1" * 64
    earlier = BuiltImage("a:1", "sha256:" + "2" * 64, f"registry.example.com/a@{digest}", digest=digest)

    assert BuiltImage("a:1", digest, digest=digest).after(earlier).own_push == earlier.pushed
