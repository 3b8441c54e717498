"""What a build hands to the engine's client for the Dockerfile: secrets and folders."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.image.test_faults import start_slow_build
from tests.support.images import solve, succeed

pytestmark = pytest.mark.engine

# Like a snap, it reads nothing in /tmp, /var/tmp or a hidden folder: here, nothing outside its own folder.
SNAP = """#!/bin/sh
if [ "$1" = build ]; then
    for word; do
        path=/${{word#*/}}
        case $word in /* | *src=/* | *dest=/*)
            case $path in "$HOME"/snap/docker/common/*) ;; *) echo "cannot read $path" >&2; exit 1 ;; esac
        esac
    done
fi
exec {docker} "$@"
"""


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_no_password_stays_on_disk_after_a_signal(cli, engine, local_base, index, monkeypatch, number):
    solve(cli, local_base, image=f'steps = ["echo step-$((6 * 7)); exec sleep 3.{number}"]')
    build = start_slow_build(cli.folder, "--network=host", "--dockerfile")

    os.kill(build.pid, number)

    build.communicate(timeout=60)
    left = list((cli.folder / "scratch").rglob("*"))
    assert not [path for path in left if path.is_file() and b"s3cr3t" in path.read_bytes()]
    if number == signal.SIGHUP:
        assert (build.returncode, left) == (130, [])


@pytest.mark.both_stores
def test_snaps_docker_is_given_only_what_it_can_read(cli, engine, local_base, index, monkeypatch):
    snap = cli.write(SNAP.format(docker=shutil.which("docker")), "usr/bin/snap")
    snap.chmod(0o755)
    (cli.folder / "docker").symlink_to(snap)
    monkeypatch.setenv("ENVLOCK_ENGINE", str(cli.folder / "docker"))
    monkeypatch.setenv("HOME", str(cli.folder / "home"))
    monkeypatch.setenv("ENVLOCK_CA_BUNDLE", "/etc/ssl/certs/ca-certificates.crt")
    solve(cli, local_base)

    built = succeed(cli, "build", "--dockerfile")

    assert engine.shell(built["tag"], "python -c 'import tqdm; print(tqdm.__version__)'") == "4.0"
    assert not list(Path(cli.folder, "home/snap").rglob("Dockerfile"))
