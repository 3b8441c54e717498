"""add, remove, why, the team's own project, several images, and merged branches."""

import random
import re

import pytest

from envlock.project.judging import open_locked
from tests.support.sources import commit_all, git, project_files, write_files
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

NO_TORCH = {"torch": False, "gpu": "H100", "driver": "580"}


@pytest.fixture(autouse=True)
def _published(index):
    make_wheel(index.pypi, "setuptools", "80.0")
    make_wheel(index.pypi, "app", "1.0", requires=["six<2"])
    for name in ("six", "rich", "tqdm"):
        make_wheel(index.pypi, name, "1.0")
    make_wheel(index.pypi, "six", "2.0")


def test_add_and_remove_keep_comments_and_a_refusal_changes_nothing(cli, solve):
    solve.locks("app", more="# ours", **NO_TORCH)

    added = cli("add", "rich", "--no-registry")
    assert added.code == 0 and "rich" in added.out
    assert "# ours" in cli.file.read_text() and "rich" in solve.versions

    before = cli.file.read_bytes()
    assert cli("add", "six>=2", "--no-registry").code == 1
    assert cli("remove", "tqdm", "--no-registry").code == 2
    assert cli.file.read_bytes() == before

    assert cli("remove", "App", "--no-registry").code == 0
    assert solve.versions == {"rich": "1.0"}


def test_why_gives_the_chain_and_what_holds_the_version(cli, solve):
    solve.locks("app", **NO_TORCH)
    said = cli("why", "six").out
    assert "app" in said and "<2" in said
    assert cli("why", "nothing").code == 2


def test_a_code_edit_leaves_the_lock_fresh_and_a_new_dependency_does_not(cli, solve):
    write_files(cli.folder, project_files("ours", requires=["app"]))
    assert set(solve.locks(more='project = "."', **NO_TORCH)) == {"app", "six"}

    cli.write("changed = True", "ours/__init__.py")
    assert cli("solve", "--check").code == 0
    write_files(cli.folder, project_files("ours", requires=["app", "rich"]))
    assert cli("solve", "--check").code == 1


def test_what_git_ignores_and_what_envlock_writes_are_no_source(cli, solve):
    write_files(cli.folder, project_files("ours") | {".gitignore": "runs/\n"})
    commit_all(cli.folder)
    solve.locks(".", **NO_TORCH)

    cli.write("1", "runs/loss.txt")
    assert cli("report").code == cli("render").code == 0
    assert cli("solve", "--check").code == 0
    cli.write("changed = True", "ours/__init__.py")
    assert cli("solve", "--check").code == 1


def test_a_child_takes_its_parents_versions_and_goes_stale_with_them(cli, solve, index):
    solve.locks("rich", **NO_TORCH)
    make_wheel(index.pypi, "rich", "2.0")
    dev = cli.write('extends = "env.lock.toml"\npython.packages = ["tqdm"]\n', "dev.lock.toml")

    assert cli("solve", "-f", dev, "--no-registry").code == 0
    assert {name: each.version for name, each in open_locked(dev).lock.packages.items()} == {
        "rich": "1.0",
        "tqdm": "1.0",
    }
    assert cli("render").code == cli("render", "-f", dev).code == cli("render", "--check").code == 0
    assert cli("render", "-f", dev, "-f", cli.file).code == 2

    assert solve.again("--upgrade", "rich").code == 0
    assert cli("solve", "--check", "-f", cli.file, "-f", dev).code == 1


def merge_upgrades(cli, solve, one, other):
    commit_all(cli.folder)
    for name in (one, other):
        git(cli.folder, "checkout", "--quiet", "-b", name, "main")
        assert solve.again("--upgrade", name).code == 0
        commit_all(cli.folder)
    git(cli.folder, "merge", one, check=False)


def test_a_merge_keeps_both_sides_upgrades(cli, solve, index):
    cli.write("index/\n", ".gitignore")
    solve.locks("rich", "tqdm", **NO_TORCH)
    for name in ("rich", "tqdm"):
        make_wheel(index.pypi, name, "2.0")
    merge_upgrades(cli, solve, "rich", "tqdm")
    for name in ("rich", "tqdm"):
        make_wheel(index.pypi, name, "3.0")

    assert cli("solve", "--check").code != 0
    assert solve.again().code == 0
    assert solve.versions == {"rich": "2.0", "tqdm": "2.0"}


def test_after_any_edit_or_merge_either_check_fails_or_the_lock_is_one_that_solve_wrote(cli, solve, index):
    solve.locks("app", "rich", "tqdm", **NO_TORCH)
    texts, locks = [cli.file.read_text()], [solve.lock]
    for name in ("rich", "tqdm"):
        make_wheel(index.pypi, name, "2.0")
        cli.file.write_text(texts[0])
        assert solve.again("--upgrade", name).code == 0
        texts.append(cli.file.read_text())
        locks.append(solve.lock)
    top = texts[0].partition("[lock]")[0]
    sides = [text.removeprefix(top).splitlines() for text in texts]

    chance, refused = random.Random(12), 0
    for _ in range(150):
        lines = [chance.choice(versions) for versions in zip(*sides, strict=True)]
        at = chance.randrange(1, len(lines))
        edits = [lines[at], "", re.sub(r"[0-9]", lambda _: chance.choice("0123456789"), lines[at], count=1)]
        lines[at] = chance.choice(edits)
        cli.file.write_text(top + "\n".join(lines) + "\n")
        if cli("solve", "--check").code:
            refused += 1
        else:
            assert solve.lock._replace(seal=None) in [lock._replace(seal=None) for lock in locks], lines
    assert 100 < refused < 150


def test_the_report_says_what_the_last_change_costs_a_host(cli, solve, index):
    make_wheel(index.pypi, "heavy", "1.0", files={"heavy/data": random.Random(1).randbytes(10**6)})
    solve.locks("rich", **NO_TORCH)
    assert cli("add", "heavy", "--no-registry").code == cli("report").code == 0
    assert (
        "a host with the old image fetches about 2.2 MB" in (cli.folder / "envlock-report.html").read_text()
    )
