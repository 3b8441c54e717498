"""Killed at any moment, out of space, or twenty at once: the lock and the points survive."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from envlock.cli.main import main
from envlock.history.saving import points_of
from tests.support.cli import lacking
from tests.support.images import succeed
from tests.support.tools import need_tool
from tests.support.upgrades import solved, top

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

WRITERS = {
    "record": ["record", "v2"],
    "rollback": ["rollback", "v1"],
    "solve": ["solve", "--stack-only", "--upgrade", "python"],
    "plan": ["plan", "--to", "v1", "--apply"],
}
DISK_CALLS = {"mkdir", "write", "flush", "fsync", "chmod", "replace", "rename", "unlink"}


@pytest.fixture
def start(cli):
    """A project with a point and a later state that no point holds."""
    solved(cli, top(), "start/env.lock.toml")
    succeed(cli, "record", "v1", "-f", "start/env.lock.toml")
    solved(cli, top("2.7.1+cu126"), "start/env.lock.toml")
    return cli.folder / "start"


def copy_of(start, folder):
    return shutil.copytree(start, folder, dirs_exist_ok=True) / "env.lock.toml"


def forked(arguments, prepare):
    """Start the command in a child process, in which `prepare` runs first."""
    if child := os.fork():
        return child
    code = 70
    try:
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
        prepare()
        code = main(list(map(str, arguments)))
    finally:
        os._exit(code)


def outcome(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def changes_disk(function):
    return function.__name__ in DISK_CALLS and not isinstance(function.__self__, str | bytes)


def die_at(moment):
    """SIGKILL just before the nth call that changes the disk while the folder is locked, or at the unlock."""
    calls, lock = count(1), fcntl.flock

    def watch(frame, event, function):
        unlocking = event == "c_call" and function is os.close and frame.f_code.co_name == "exclusive"
        if (unlocking or (event == "c_call" and changes_disk(function))) and next(calls) == moment:
            os.kill(os.getpid(), signal.SIGKILL)
        if unlocking:
            sys.setprofile(None)

    fcntl.flock = lambda *arguments: (lock(*arguments), sys.setprofile(watch))


def assert_nothing_lost(cli, file, before, after):
    assert file.read_bytes() in (before, after)
    history = succeed(cli, "history", "-f", file)
    assert "v1" in [point["name"] for point in history["points"]]
    if file.read_bytes() != before:
        assert before.decode() in [stored.point.text for stored in points_of(file).newest_first()]


def finished(cli, start, arguments):
    """The file before and after the command, when nothing disturbs it."""
    file = copy_of(start, cli.folder / "undisturbed")
    before = file.read_bytes()
    succeed(cli, *arguments, "-f", file)
    return before, file.read_bytes()


@pytest.mark.parametrize("command", WRITERS)
def test_killed_at_any_moment(cli, start, command):
    before, after = finished(cli, start, WRITERS[command])
    seen = set()
    for moment in count(1):
        file = copy_of(start, cli.folder / str(moment))
        code = outcome(forked([*WRITERS[command], "-f", file], lambda moment=moment: die_at(moment)))
        assert_nothing_lost(cli, file, before, after)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        seen.add((len(points_of(file).store.entries()), file.read_bytes() == before))
        succeed(cli, "rollback", "v1", "-f", file)
        assert not list(file.parent.glob(".envlock/points/.*"))
    assert seen == {(1, True), (2, True), (2, before == after)}


@pytest.mark.parametrize("command", WRITERS)
def test_killed_in_the_middle_of_a_write(cli, start, command):
    before, after = finished(cli, start, WRITERS[command])

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

    file = start / "env.lock.toml"
    assert outcome(forked([*WRITERS[command], "-f", file], limit)) == -signal.SIGXFSZ
    assert_nothing_lost(cli, file, before, after)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(
        [need_tool("mount"), "-t", "tmpfs", "-o", "size=128k", "none", folder], capture_output=True
    ).returncode:
        lacking("the right to mount a small tmpfs")
    yield folder
    subprocess.run(["umount", folder], check=True)


@pytest.mark.parametrize("command", WRITERS)
def test_on_a_full_disk(cli, start, small_disk, command):
    before, after = finished(cli, start, WRITERS[command])
    for spare_blocks in count():
        file = copy_of(start, small_disk / "project")
        (small_disk / "filler").write_bytes(b"")
        disk = os.statvfs(small_disk)
        (small_disk / "filler").write_bytes(bytes((disk.f_bavail - spare_blocks) * disk.f_bsize))
        ran = cli(*WRITERS[command], "-f", file)
        assert_nothing_lost(cli, file, before, after)
        assert not list(small_disk.rglob("*.tmp"))
        if ran.code == 0:
            break
        assert (ran.code, file.read_bytes()) == (3, before)
        assert "No space left" in ran.err
        shutil.rmtree(file.parent)
    assert spare_blocks > 0


def at_once(commands):
    """Every child waits at a pipe until all have been started."""
    gate, opener = os.pipe()
    children = [forked(command, lambda: (os.close(opener), os.read(gate, 1))) for command in commands]
    os.close(opener)
    os.close(gate)
    return list(map(outcome, children))


def test_twenty_records_at_once(cli, start):
    file = start / "env.lock.toml"
    assert at_once([["record", f"p{n % 15}", "-f", file] for n in range(20)]) == [0] * 20
    entries = points_of(file).store.entries()
    assert sorted(entry.name for entry in entries) == sorted(["v1", *(f"p{n}" for n in range(15))])
    assert [entry.number for entry in entries] == list(range(1, 17))
    succeed(cli, "history", "-f", file)


def test_twenty_different_writers_at_once(cli, start):
    file = start / "env.lock.toml"
    before = file.read_text()
    commands = [["record", f"p{n}"] if n % 5 == 0 else list(WRITERS.values())[n % 3 + 1] for n in range(20)]
    codes = at_once([[*command, "-f", file] for command in commands])

    # A solve or a step whose file changed under it stops with 1; nothing else may.
    assert all(
        code == 0 or (code == 1 and c[0] in ("solve", "plan"))
        for code, c in zip(codes, commands, strict=True)
    )
    succeed(cli, "solve", "--check", "-f", file)
    names = {point["name"] for point in succeed(cli, "history", "-f", file)["points"]}
    assert names >= {"v1", "p0", "p5", "p10", "p15"}
    replaced = [each.point.text for each in points_of(file).newest_first() if each.point.kind == "replaced"]
    assert replaced[-1] == before
