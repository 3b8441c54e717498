"""Assembled images beside the Dockerfile's, on three engines, and as a folder."""

import json
import os
import shutil
import subprocess

import pytest

from envlock.containers.engine import Engine
from envlock.image.assemble.image import read_layers
from envlock.image.assemble.store import store_folder
from envlock.project import Project
from envlock.system.settings import Settings
from tests.support.engine import start_engine
from tests.support.images import solve, succeed
from tests.support.layers import files_in_tar
from tests.support.podman import start_podman
from tests.support.tools import need_tool
from tests.support.wheels import LINUX, make_wheel

pytestmark = pytest.mark.engine

# Some releases of BuildKit leave these empty folders behind.
MOUNT_POINTS = ("run/secrets", "run/step", "run/tools", "var/cache/envlock")
STEP = (
    "rm -r /etc/skel; mkdir /etc/skel; echo new > /etc/skel/.bashrc; rm /usr/bin/tac; chmod 700 /srv;"
    " echo $NOTE $PWD > /a; ln /a /b; chown 7:8 /a; mkfifo /pipe; python -m compileall -q /app"
)
EVERYTHING = f"""
    apt = ["make"]
    env = {{ NOTE = 'a "b" $HOME' }}
    path = ["/app/bin"]
    workdir = "/tmp/work"
    entrypoint = ["python"]
    steps = [{json.dumps(STEP)}]
    copy = [
        {{ from = "app", to = "/app" }},
        {{ from = "app/tool", to = "/app/sub" }},
        {{ from = "app/tool", to = "/bin/" }},
        {{ from = "app/tool", to = "/root/new/name" }},
    ]
"""


def write_app(cli):
    cli.write("print('from the app')", "app/main.py")
    cli.write("", "app/sub/é.txt")
    cli.write("#!/bin/sh", "app/tool").chmod(0o700)
    (cli.folder / "app" / "link").symlink_to("sub")


def files_of(image):
    with Engine.find(Settings()).export(image) as stream:
        files = files_in_tar(stream)
    return {path: facts for path, facts in files.items() if path not in MOUNT_POINTS}


def read_layout(folder):
    """The digest of a layout's image, and its layers."""

    def blob(digest):
        return (folder / "blobs" / "sha256" / digest[7:]).read_bytes()

    digest = json.loads((folder / "index.json").read_text())["manifests"][0]["digest"]
    manifest = blob(digest)
    return digest, read_layers(manifest, blob(json.loads(manifest)["config"]["digest"]), "")


def test_the_dockerfile_gives_the_same_files_and_config(cli, engine, local_base, wheelhouse):
    library = cli.folder / "libreal.so"
    subprocess.run(
        [need_tool("gcc"), "-shared", "-Wl,-soname,libreal.so.7", "-xc", "/dev/null", "-o", library],
        check=True,
    )
    files = {
        "nvidia/real/lib/libreal.so.7": library.read_bytes(),
        "real/__init__.py": "def main(): pass",
        "real/tests/test_it.py": "",
        "real/broken.py": "def (",
        "real-1.0.dist-info/entry_points.txt": "[console_scripts]\nreal = real:main",
    }
    make_wheel(wheelhouse, "real", "1.0", files=files, tag=LINUX)
    write_app(cli)
    solve(cli, local_base, image=EVERYTHING, packages=("real", "tqdm"))

    ours = succeed(cli, "build", "--network=none", "--tag=assembled:1")
    theirs = succeed(cli, "build", "--network=none", "--tag=by-engine:1", "--dockerfile")

    assert files_of("assembled:1") == files_of("by-engine:1")
    assert "nvidia/real/lib/libreal.so.7" in engine.shell("assembled:1", "/sbin/ldconfig -p")
    configs = [engine.inspect(built["tag"])["Config"] for built in (ours, theirs)]
    del configs[0]["Labels"]["envlock.layers"]
    for key in ("Env", "User", "WorkingDir", "Entrypoint", "Cmd", "Labels"):
        assert configs[0].get(key) == configs[1].get(key)
    assert (ours["digest"][:7], theirs["digest"]) == ("sha256:", None)


def test_three_engines_give_one_digest_and_pull_it(cli, engine, registry, golden, index, monkeypatch):
    """Each starts with an empty store and an empty cache, in another folder, under another umask."""
    write_app(cli)
    solve(cli, golden.name, image=EVERYTHING)

    def build_elsewhere(name, umask, *flags):
        checkout = cli.folder / name
        shutil.copytree(cli.folder / "app", checkout / "app", symlinks=True)
        shutil.copy(cli.file, checkout)
        (checkout / "app" / "main.py").chmod(0o666 & ~umask)
        os.utime(checkout / "app" / "main.py", (umask, umask))
        monkeypatch.setenv("ENVLOCK_CACHE_DIR", str(cli.folder / f"cache-{name}"))
        usual = os.umask(umask)
        try:
            return succeed(cli, "build", "-f", checkout / cli.file.name, *flags)
        finally:
            os.umask(usual)

    run = ("run", "--rm", "--pull=never", "--network=none")
    script = ("-c", "import os, torch; os.system('make --version'); exec(open('/app/main.py').read())")
    digests = []
    with start_podman() as podman:
        flags = ("--engine", podman.command, "--push", f"--tag={registry}/one-digest:1")
        built = build_elsewhere("podman", 0o077, *flags)
        assert not podman("ps", "--all", "--external", "--quiet")
        digests.append(built["digest"])

        pushed = f"{registry}/one-digest@{built['digest']}"
        podman("rmi", "--all", "--force")
        podman("pull", "--tls-verify=false", pushed)
        assert podman(*run, pushed, *script).endswith("from the app")

    for store, umask in (("classic", 0o022), ("containerd", 0o002)):
        with start_engine(store) as docker, pytest.MonkeyPatch.context() as patch:
            for name, value in docker.env.items():
                patch.setenv(name, value)
            built = build_elsewhere(store, umask)
            digests.append(built["digest"])

            docker("rmi", "--force", *set(docker("images", "--quiet").split()))
            docker("pull", pushed)
            assert docker(*run, pushed, *script).startswith("GNU Make")

    # containerd's store names an image by its manifest.
    assert digests == [built["id"]] * 3


@pytest.mark.both_stores
def test_an_edit_of_the_code_sends_the_engine_little_and_runs_no_step(cli, engine, local_base, wheelhouse):
    cli.write("print(1)", "app/main.py")
    solve(cli, local_base, image='copy = [{ from = "app", to = "/workspace" }]')
    first = succeed(cli, "build", "--network=none", "--oci", "first")
    assert succeed(cli, "build", "--network=none")["digest"] == first["digest"]
    cli.write("print(2)", "app/main.py")
    shutil.rmtree(wheelhouse)
    wheelhouse.mkdir()

    # The engine would refuse any of these blobs.
    blobs = [
        store_folder() / "blobs" / layer.digest[7:] for layer in read_layout(cli.folder / "first")[1][:-3]
    ]
    for blob in blobs:
        blob.write_bytes(bytes(blob.stat().st_size))
    try:
        ran = cli("build", "--network=none", "--json")
    finally:
        for blob in blobs:
            blob.unlink()

    assert ran.code == 0, ran.err
    assert [line.strip() for line in ran.err.splitlines() if line.endswith("...")] == [
        "copying app ...",
        "loading the image ...",
    ]
    assert engine.shell(ran.json["tag"], "python main.py") == "2"
    assert "envlock-unchecked" not in engine("images")


def test_a_layout_is_written_without_the_engine_getting_the_packages(cli, engine, golden, index):
    solve(cli, golden.name)

    built = succeed(cli, "build", "--oci", "out", "--no-load", "--tag=not-loaded:v1")

    assert "not-loaded" not in engine("images")
    assert read_layout(cli.folder / "out")[0] == built["digest"]
    with start_podman() as podman:
        image = podman("pull", "--quiet", "oci:out:v1")
        assert (
            podman("run", "--rm", "--pull=never", "--network=none", image, "python", "-c", "import torch")
            == ""
        )
    assert succeed(cli, "build", "--oci", "out")["digest"] == built["digest"]
    assert cli("build", "--oci", ".").code == cli("build", "--no-load").code == 2
    assert cli.file.exists()


def test_the_check_of_an_image_that_is_not_loaded_still_fails_it(cli, engine, local_base, wheelhouse):
    solve(cli, local_base)
    document = Project(cli.file).document
    packages = {name: pin for name, pin in document.lock.packages.items() if name != "sympy"}
    cli.file.write_text(document.with_lock(document.lock._replace(packages=packages)).text)

    ran = cli("build", "--oci", "out", "--no-load", "--network=none", "--json")

    assert (ran.code, ran.codes("error")) == (1, ["requirement-unmet"])
    assert not (cli.folder / "out").exists()


def test_a_bad_wheel_is_refused_before_anything_is_tagged(cli, engine, local_base, wheelhouse):
    make_wheel(wheelhouse, "tqdm", "4.5", files={"tqdm/__init__.py": "", "torch/.wh.version.py": ""})
    solve(cli, local_base)

    ran = cli("build", "--json", "--network=none", "--tag=bad-wheel:1")

    assert (ran.code, ran.codes()) == (1, ["wheel-malformed"])
    assert "bad-wheel" not in engine("images")
    assert not engine.containers()


def test_a_secret_in_the_images_keys_is_refused(cli, engine, local_base, wheelhouse):
    solve(cli, local_base)
    cli.file.write_text(
        cli.file.read_text().replace("[image]", f'[image]\nenv = {{ HF_TOKEN = "hf_{"a1B2" * 9}" }}')
    )

    assert cli("build", "--network=none", "--tag=leaky:1").code == 1
    assert "leaky" not in engine("images")


def test_no_cache_runs_a_step_again(cli, engine, local_base, wheelhouse):
    solve(cli, local_base, image='steps = ["date +%N > /etc/built-at"]')
    flags = ([], [], ["--no-cache"])

    first, again, afresh = (succeed(cli, "build", "--network=none", *more)["digest"] for more in flags)

    assert first == again != afresh
