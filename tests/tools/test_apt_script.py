"""The script that installs locked apt packages. The downloads are apt's own; installing is stood in for."""

import hashlib
import os
import subprocess

import pytest

from envlock.system.files import shipped
from tests.support.servers import Answer, Server
from tests.support.sources import write_files
from tests.support.tools import free_port, need_tool

DEBS = {"a": b"first package", "b": b"second package"}
APT_GET = """#!/bin/sh
if [ "$1" = indextargets ]; then printf '%s\\n' $ARCHIVES; exit; fi
for word; do case $word in *.deb) cat "$word" ;; esac; done
"""


def sha256(name):
    return hashlib.sha256(DEBS[name]).hexdigest()


@pytest.fixture
def install(tmp_path):
    """Run the script with these archives. What it installs is printed."""
    need_tool("apt-get")
    listed = "".join(f"{sha256(name)} {name} pool/{name}.deb\n" for name in DEBS)
    config = 'Acquire::Retries "0";\n'
    write_files(tmp_path, {"usr/bin/apt-get": APT_GET, "run/step/debs.txt": listed, "apt.conf": config})
    (tmp_path / "usr/bin/apt-get").chmod(0o755)

    def run(*archives, trace=False, **variables):
        env = {
            "PATH": f"{tmp_path}/usr/bin:{os.environ['PATH']}",
            "APT_CONFIG": str(tmp_path / "apt.conf"),
            "ARCHIVES": " ".join(archives),
            **variables,
        }
        script = shipped("templates") / "tools/apt.sh"
        command = ["sh", "-x" if trace else "+x", script, f"--root={tmp_path}"]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def archive():
    with Server({rf"^/\w+/pool/{name}": Answer(200, data) for name, data in DEBS.items()}) as server:
        yield server


def test_a_cut_package_in_the_cache_is_fetched_again(install, archive, tmp_path):
    cache = write_files(tmp_path / "var/cache/envlock", {f"{sha256('a')}.deb": "first"})

    ran = install(f"{archive.url}/debian")

    assert (ran.returncode, ran.stdout) == (0, "first packagesecond package")
    assert sorted(path.read_bytes() for path in cache.iterdir()) == sorted(DEBS.values())


def test_the_distro_is_asked_before_a_vendor(install, archive):
    assert install(f"{archive.url}/cuda", f"{archive.url}/ubuntu").returncode == 0
    assert [asked.path for asked in archive.asked] == ["/ubuntu/pool/a.deb", "/ubuntu/pool/b.deb"]


def test_a_host_that_does_not_answer_is_asked_once(install, archive):
    dead = f"http://127.0.0.1:{free_port()}/debian"

    ran = install(dead, f"{archive.url}/cuda", trace=True)

    assert ran.returncode == 0
    assert ran.stderr.count(f"download-file {dead}") == 1


def test_a_package_with_another_hash_is_not_installed(install, archive, tmp_path):
    archive.script = {"": Answer(200, b"swapped")}

    ran = install(f"{archive.url}/debian")

    assert (ran.returncode, ran.stdout.partition(":")[0]) == (1, "Failed to download pool/a.deb")
    assert not list((tmp_path / "var/cache/envlock").iterdir())


def test_a_mirrors_login_is_taken_from_the_secret_and_refused_in_an_argument(install, archive, tmp_path):
    mirror = f"http://ann:hunter2@{archive.host}/debian"
    ran = install(APT_MIRROR=mirror)
    assert (ran.returncode, "secret `network`" in ran.stdout, archive.asked) == (1, True, [])

    write_files(tmp_path, {"run/secrets/network": f"APT_MIRROR={mirror}"})
    assert install().returncode == 0
