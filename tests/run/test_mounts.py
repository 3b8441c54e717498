"""Which of the host's files a command sees, and where it starts."""

import json
import os

import pytest

from envlock.containers.mounts import Mount, mount_points


def printed(cli):
    """The mounts as target -> path from the project's folder, and the working folder."""
    words = cli("run", "--no-gpu", "--print", "--json").json["command"]
    mounts = {}
    for word in words:
        if word.startswith("--mount="):
            fields = dict(field.split("=") for field in word.split(",")[1:3])
            if not fields["target"].startswith("/run/envlock/cache/"):
                mounts[fields["target"]] = os.path.relpath(fields["source"], cli.folder)
    (workdir,) = (word.removeprefix("--workdir=") for word in words if word.startswith("--workdir="))
    return mounts, workdir


def keys_for(copies, workdir=None):
    entries = ", ".join(f'{{ from = "{source}", to = "{target}" }}' for source, target in copies)
    return f"image.copy = [{entries}]\n" + (f"image.workdir = {json.dumps(workdir)}" if workdir else "")


@pytest.fixture(autouse=True)
def _files(cli):
    for name in ("train.py", "src/model.py", "src/conf/a.toml", "more/util.py", "more/conf/b.toml"):
        cli.write("", name)


@pytest.mark.parametrize(
    ("copies", "workdir", "mounts", "starts_in"),
    [
        ([], None, {"/workspace": "."}, "/workspace"),
        ([(".", "/app")], None, {"/app": ".", "/workspace": "."}, "/workspace"),
        ([(".", "/usr/src/app")], "/usr/src/app", {"/usr/src/app": "."}, "/usr/src/app"),
        ([(".", "/app"), ("train.py", "/app/")], "/app/src", {"/app": "."}, "/app/src"),
        ([("train.py", "/app/")], None, {"/app/train.py": "train.py", "/workspace": "."}, "/workspace"),
        ([("src", "/workspace/src")], None, {"/workspace": "."}, "/workspace"),
        ([("src", "/app")], "/app", {"/app": "src", "/run/envlock/project": "."}, "/app"),
        ([("src", "/opt/venv/lib/python3.12/site-packages/tqdm")], None, {"/workspace": "."}, "/workspace"),
        ([], "/", {"/run/envlock/project": "."}, "/run/envlock/project"),
        ([("src", "/usr/local/bin")], "/opt", {"/run/envlock/project": "."}, "/run/envlock/project"),
        (
            [("src", "/app"), ("more", "/app")],
            None,
            {
                "/app": "src",
                "/app/util.py": "more/util.py",
                "/app/conf/b.toml": "more/conf/b.toml",
                "/workspace": ".",
            },
            "/workspace",
        ),
    ],
)
def test_copies_are_mounted_and_the_working_folder_is_the_hosts(
    cli, built, copies, workdir, mounts, starts_in
):
    built(keys_for(copies, workdir))

    assert printed(cli) == (mounts, starts_in)


def test_only_a_change_that_no_mount_covers_needs_a_build(cli, built, monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("it built")

    monkeypatch.setattr("envlock.workflows.run.image.build", refuse)
    built(keys_for([("src", "/usr/local/bin"), ("train.py", "/app/")]))

    cli.write("edited", "train.py")
    assert cli("run", "--no-gpu").code == 0

    cli.write("edited", "src/model.py")
    with pytest.raises(AssertionError, match="it built"):
        cli("run", "--no-gpu")


def test_mount_points_in_the_hosts_folders_are_removed_unless_they_were_filled(cli):
    src = cli.folder / "src"
    mounts = [
        Mount(src, "/app"),
        Mount(cli.folder / "train.py", "/app/deep/train.py"),
        Mount(cli.folder / "more", "/app/filled"),
    ]

    with mount_points(mounts):
        assert (src / "deep" / "train.py").is_file()
        (src / "filled" / "new.txt").touch()

    assert sorted(path.name for path in src.iterdir()) == ["conf", "filled", "model.py"]


def test_a_working_folder_that_only_the_image_has_is_made_for_the_caller(cli):
    with mount_points([Mount(cli.folder / "src", "/app")], "/app/out"):
        (cli.folder / "src" / "out" / "model.pt").touch()

    assert (cli.folder / "src" / "out" / "model.pt").exists()


def test_a_mount_point_stays_while_another_run_uses_it(cli):
    mounts = [Mount(cli.folder / "src", "/app"), Mount(cli.folder / "train.py", "/app/train.py")]
    second = mount_points(mounts)

    with mount_points(mounts):
        second.__enter__()

    assert (cli.folder / "src" / "train.py").exists()
    second.__exit__(None, None, None)
