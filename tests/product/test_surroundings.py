"""Odd processes, folders and files give a plain error, and lose nothing."""

import os
import subprocess
import sys
import time

import pytest

from envlock.project import Project
from envlock.system.files import write_atomically
from tests.support.cli import lacking
from tests.support.index import Index

FILE = '[[pools]]\nname = "a"\ngpus = ["A100"]\ndriver = "580"\n'
ENVLOCK = f"{sys.executable} -m envlock"


@pytest.fixture
def solved(cli):
    cli.write(FILE)
    assert cli("solve", "--stack-only").code == 0
    return cli


def shell(script):
    ran = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert "Traceback" not in ran.stderr and "Exception ignored" not in ran.stderr, ran.stderr
    return ran


def test_no_output_replaces_a_lock(solved):
    before = solved.file.read_bytes()
    (solved.folder / "link.json").symlink_to(solved.file)
    for target in ("env.lock.toml", "link.json"):
        assert solved("snapshot", "--out", target).code == 2
    assert solved.file.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('host,gpu,driver\nn1,"A100,580.65.06\nn2,A100,470.57.02\n', "a quote is not closed"),
        ("host,gpu,driver,driver\nn1,A100,580.65.06,470.57.02\n", "twice"),
    ],
)
def test_an_inventory_that_would_hide_a_host_is_bad_input(solved, text, said):
    ran = solved("drift", solved.write(text, "hosts.csv"))
    assert ran.code == 2 and said in ran.err


def test_a_user_with_no_home_can_check(cli, monkeypatch):
    for name in ("HOME", "ENVLOCK_CONFIG_DIR", "ENVLOCK_DATA_DIR", "ENVLOCK_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 54321)
    assert cli("check", "--gpu", "A100", "--torch", "2.8.0").code == 0


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        ("check --gpu A100 --torch 2.8.0 >/dev/full", 3),
        ("check --gpu A100 --torch 2.8.0 --json >/dev/full", 3),
        ("check --gpu A100 --torch 2.8.0 >&-", 0),
        ("explain - <&-", 4),
    ],
)
def test_full_and_closed_streams(cli, tail, code):
    assert shell(f"{ENVLOCK} {tail}").returncode == code


def test_a_loop_of_symlinks(cli):
    (cli.folder / "loop").symlink_to("loop")
    assert shell(f"{ENVLOCK} snapshot --out loop").returncode in (2, 3)


def test_what_a_killed_write_left_is_removed_once_it_is_old(tmp_path):
    old, recent = (tmp_path / f".a.{digit * 12}.tmp" for digit in "01")
    old.touch()
    recent.touch()
    os.utime(old, (time.time() - 10**6,) * 2)
    write_atomically(tmp_path / "b", "")
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_write_by_root_keeps_the_owner(solved):
    if os.geteuid():
        lacking("root")
    os.chown(solved.file, 54321, 54322)
    write_atomically(solved.file, "")
    assert (solved.file.stat().st_uid, solved.file.stat().st_gid) == (54321, 54322)


def test_a_checkout_with_crlf_is_the_same_point(solved):
    assert solved("record", "v1").code == 0
    solved.file.write_bytes(solved.file.read_bytes().replace(b"\n", b"\r\n"))
    assert solved("record", "v1").code == 0


def test_a_variable_keeps_its_spaces(cli):
    cli.write(FILE + '[image]\nenv = { PS1 = " > " }\n')
    assert Project(cli.file).spec.image.env == {"PS1": " > "}


def test_a_dry_run_needs_no_slurm(cli, monkeypatch):
    cli.write("torch = false\n" + FILE + 'slurm = { nodes = "gpu[03-08],big", runtime = "pyxis" }\n')
    with Index(cli.folder / "index") as index:
        index.use(monkeypatch)
        assert cli("solve", "--no-registry").code == 0
    monkeypatch.setenv("PATH", str(cli.folder))
    ran = cli("validate", "--on=slurm", "--dry-run", "--image", "/images/a.sqsh")
    assert "--nodelist=gpu03" in ran.out, ran.err


def as_another_user(cli, home, arguments):
    """Root may read and write anywhere, so the command runs without the capabilities that allow it."""
    user = "setpriv --bounding-set=-dac_override,-dac_read_search" if os.geteuid() == 0 else ""
    unset = " ".join(f"-u {name}" for name in os.environ if name.endswith(("_DIR", "_HOME")))
    return shell(f"{user} env {unset} HOME={home} {ENVLOCK} {arguments}")


@pytest.mark.parametrize(("mode", "said"), [(0o000, "may not look into"), (0o500, "takes writes")])
def test_a_closed_home_is_named_as_the_cause(cli, mode, said):
    cli.write(FILE + '[torch]\nsource = "pypi"\n')
    home = cli.folder / "home"
    home.mkdir(mode)
    ran = as_another_user(cli, home, "solve --no-registry")
    assert ran.returncode == 3 and str(home) in ran.stderr and said in ran.stderr, ran.stderr


def test_an_sbom_does_not_replace_the_lock(cli, monkeypatch):
    cli.write("torch = false\n" + FILE)
    with Index(cli.folder / "index") as index:
        index.use(monkeypatch)
        assert cli("solve", "--no-registry").code == 0
    before = cli.file.read_bytes()
    for command in ("sbom", "report"):
        ran = cli(command, "--out", "env.lock.toml")
        assert ran.code == 2 and "env.lock.toml" in ran.err
    assert cli.file.read_bytes() == before
