"""The team's own files in a real image, and which checkout an image belongs to."""

import shutil

import pytest

from envlock.containers.engine import Engine
from envlock.probe.plan import ProbePlan
from envlock.project.judging import open_locked
from envlock.system.settings import load_settings
from envlock.workflows.own_files import hash_own_files, why_not_current
from envlock.workflows.validate.cluster import Cluster
from tests.support.bases import push
from tests.support.images import solve, succeed
from tests.system.test_selection import KEY, commit, git

pytestmark = pytest.mark.engine


def test_secrets_stay_out_of_a_copied_repository_and_the_build_says_so(cli, engine, local_base, wheelhouse):
    cli.write("tls.pem\nlocal_*\n.netrc\ndata/", ".gitignore")
    cli.write("src/secret.key", ".dockerignore")
    cli.write("", "src/main.py")
    for name in ("id_rsa", ".netrc", ".aws/credentials", ".env.local", "src/secret.key", "src/local_a.py"):
        cli.write("secret", name)
    cli.write(KEY, "tls.pem")
    cli.write("", "data/vocabulary.txt")
    (cli.folder / "shared").symlink_to("../shared")
    copies = {".": "/app", "src": "/src", "data": "/data", ".netrc": "/named/"}
    entries = ", ".join(f'{{ from = "{source}", to = "{target}" }}' for source, target in copies.items())
    solve(cli, local_base, image=f"copy = [{entries}]")
    commit(cli.folder)

    built = succeed(cli, "build", "--network=none")

    assert set(engine.shell(built["tag"], "find /app /src /data /named -type f").split()) == {
        *("/app/.gitignore", "/app/.dockerignore", "/app/src/main.py"),
        *("/src/main.py", "/data/vocabulary.txt", "/named/.netrc"),
    }
    lines = [finding["message"] for finding in built["findings"] if finding["code"] == "files-left-out"]
    assert 'left out of "src": secret.key (named in .dockerignore); local_a.py (ignored by git)' in lines
    assert 'links in "." lead out of it, and their targets are not copied: shared' in lines
    assert len(lines) == 3
    git(cli.folder, "check-ignore", ".envlock/build.log")


def test_another_checkouts_image_is_not_taken_for_this_one(cli, engine, registry, local_base, wheelhouse):
    cli.write("print('first')", "src/main.py")
    solve(cli, local_base, image='copy = [{ from = "src", to = "/app" }]')
    tag = succeed(cli, "build", "--network=none")["tag"]
    pushed = push(engine, tag, f"{registry}/team/checkout:1").name
    image = Engine.find(load_settings()).require(tag)
    second = cli.write(cli.file.read_text(), "second/env.lock.toml")
    code = cli.write("print('second')", "second/src/main.py")

    assert why_not_current(open_locked(second), image).code == "image-outdated"
    assert cli("validate", "--no-gpu", "-f", second, "--json").codes("error") == ["image-outdated"]
    assert not (second.parent / ".envlock" / "validations").exists()

    on_nodes = Cluster(open_locked(second), "slurm", pushed, ProbePlan(), 1, load_settings())
    assert on_nodes.files_in_image() == hash_own_files(open_locked(cli.file))

    # The records of builds are committed, so they reach other checkouts too.
    shutil.copytree(cli.folder / ".envlock", second.parent / ".envlock", dirs_exist_ok=True)
    assert cli("validate", "--no-gpu", "-f", second, "--json").codes("error") == ["image-outdated"]
    assert cli("record", "r1", "-f", second, "--json").codes("error") == ["image-outdated"]
    assert "image-outdated" in cli("promote", "canary", "-f", second, "--json").codes("error")
    named = cli("validate", "--no-gpu", "--image", tag, "-f", second, "--json")
    assert (named.code, named.codes("warning")) == (0, ["image-outdated"])
    assert named.json["records"][0]["files"] == hash_own_files(open_locked(cli.file))

    shutil.rmtree(second.parent / ".envlock")
    code.write_text("print('first')")
    assert why_not_current(open_locked(second), image) is None
    succeed(cli, "validate", "--no-gpu", "-f", second)
