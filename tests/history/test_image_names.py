"""Which evidence belongs to an image, and which tag a promotion moves."""

import pytest

from envlock.history.promotion.golden import golden_tag
from envlock.project import Project
from tests.support.upgrades import IMAGE_ID, built, solved, top, validated

MANIFEST = "sha256:" + "2" * 64
OTHER = "sha256:" + "3" * 64


@pytest.mark.slow
@pytest.mark.parametrize(
    ("built_id", "seen_id", "seen_digests", "code"),
    [
        (IMAGE_ID, MANIFEST, (), 0),
        (MANIFEST, IMAGE_ID, (MANIFEST,), 0),
        (IMAGE_ID, OTHER, (OTHER,), 1),
    ],
    ids=["validated on containerd's store", "built on containerd's store", "another image"],
)
def test_a_validation_counts_whichever_store_gave_the_id(cli, built_id, seen_id, seen_digests, code):
    solved(cli, top())
    built(cli.file, built_id, pushed=f"registry.example.com/trainer@{MANIFEST}")
    validated(cli.file, image_id=seen_id, image_digests=seen_digests)

    assert cli("promote", "canary").code == code


@pytest.mark.parametrize(
    ("files", "tags"),
    [
        ({"env.lock.toml": top(), "dev.lock.toml": 'extends = "env.lock.toml"'}, ["golden", "golden-dev"]),
        (
            {"env.lock.toml": top(), "ci/env.lock.toml": 'extends = "../env.lock.toml"'},
            ["golden", "golden-ci"],
        ),
        ({"env.lock.toml": top(), "b.lock.toml": 'extends = "env.lock.toml"\nname = "b"'}, ["golden"] * 2),
        ({"a.lock.toml": top(), "b.lock.toml": 'extends = "a.lock.toml"'}, ["golden", "golden-b"]),
        ({"train.lock.toml": top(), "serve.lock.toml": top()}, ["golden-train", "golden-serve"]),
        ({"prod.lock.toml": top()}, ["golden"]),
    ],
)
def test_two_files_never_share_a_golden_tag(cli, files, tags):
    paths = [cli.write(text, name) for name, text in files.items()]

    assert [golden_tag(Project(path)) for path in paths] == tags
