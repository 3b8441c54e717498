"""The team's own files, from the folder to the build context and to a plain `docker build`. No engine."""

import subprocess
import sys

import pytest

from envlock.lockfile.document import parse_document
from envlock.locking.extensions import sources_of
from envlock.model.identity import seal_of
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.system.files import shipped
from envlock.system.settings import Settings
from envlock.system.trees import tree_digest
from tests.support.images import succeed
from tests.support.wheels import make_wheel
from tests.system.test_selection import KEY, commit

pytestmark = pytest.mark.slow

POOLS = '[[pools]]\ngpus = ["H100"]\ndriver = "580"\n'
SETUP = 'from setuptools import setup\nsetup(name="{}", version="1", install_requires={})\n'


@pytest.fixture
def solve(cli, index):
    for name in ("setuptools", "wheel", "ninja", "six"):
        make_wheel(index.pypi, name, "80.0")

    def solved(text="", name="env.lock.toml"):
        succeed(cli, "solve", "--no-registry", "-f", cli.write(POOLS + text, name))

    return solved


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def plain_copy(cli, tmp_path_factory, location, step):
    """Do what the rendered Dockerfile does: copy a folder whole, and tidy it."""
    target = tmp_path_factory.mktemp("plain") / "copy"
    subprocess.run(["cp", "-a", cli.folder / location, target], check=True)
    listing = cli.folder / "envlock.d" / "files" / step / "files.json"
    command = [sys.executable, "-B", shipped("templates") / "tools" / "tidy.py", target, listing]
    return target, subprocess.run(command, capture_output=True, text=True)


def test_a_plain_build_takes_the_same_files_and_stops_at_a_new_one(cli, solve, tmp_path_factory):
    cli.write("*.log\n/src/out/\nlocal_*", ".gitignore")
    cli.write("cache/*", "src/pkg/.gitignore")
    cli.write("**/*.tmp", "src/.dockerignore")
    cli.write("", "src/pkg/a.py")
    cli.write(KEY, "src/deploy")
    commit(cli.folder)
    solve('[image]\ncopy = [{ from = "src", to = "/app" }]')
    (line,) = (each for each in succeed(cli, "render")["findings"] if each["code"] == "files-left-out")
    assert line["message"] == 'left out of "src": deploy (credentials)'
    for name in ("pkg/local_secrets.py", "out/1.txt", "pkg/cache/x", "a.log", "pkg/a.tmp", ".aws/config"):
        cli.write("made after the rendering", f"src/{name}")
    succeed(cli, "render", "--check")

    copy, ran = plain_copy(cli, tmp_path_factory, "src", "copy-1")

    assert (ran.stderr, names_in(copy)) == ("", {".dockerignore", "pkg/.gitignore", "pkg/a.py"})

    cli.write("", "src/new/b.py")
    copy, ran = plain_copy(cli, tmp_path_factory, "src", "copy-1")

    assert ran.returncode == 1
    assert "new since `envlock render`: new/b.py." in ran.stderr
    assert cli("render", "--check", "--json").codes("error") == ["render-stale"]


def test_a_plain_build_takes_a_credential_that_is_named(cli, solve, tmp_path_factory):
    cli.write("machine example.com", ".netrc").chmod(0o600)
    solve('[image]\ncopy = [{ from = ".netrc", to = "/app/" }]')
    succeed(cli, "render")

    copy, ran = plain_copy(cli, tmp_path_factory, ".netrc", "copy-1")

    assert (ran.stderr, copy.stat().st_mode & 0o777) == ("", 0o644)


@pytest.mark.parametrize("listed", ["", 'requirements = ["requirements.txt"]'])
def test_the_teams_requirements_file_is_never_replaced_or_left_out(cli, solve, listed, tmp_path_factory):
    cli.write(SETUP.format("app", 'open("requirements.txt").read().split()'), "setup.py")
    mine = cli.write("six\n", "requirements.txt")
    solve(f'[python]\nproject = "."\n{listed}')

    for flags in ((), ("--check",), ("--force",), ("--check",)):
        succeed(cli, "render", *flags)

    assert mine.read_text() == "six\n"
    assert "--hash" in (cli.folder / "envlock.d" / "requirements.txt").read_text()
    succeed(cli, "solve", "--check")
    copy, ran = plain_copy(cli, tmp_path_factory, ".", "source-app")
    assert ran.stderr == ""
    assert names_in(copy) == {"requirements.txt", "setup.py"}


@pytest.mark.parametrize(
    ("files", "dockerfiles"),
    [
        ("train.lock.toml serve.lock.toml", "Dockerfile.train Dockerfile.serve"),
        ("train.toml serve.toml", "Dockerfile.train Dockerfile.serve"),
        ("a_b.lock.toml a-b.lock.toml", "Dockerfile.a_b.lock Dockerfile.a-b.lock"),
        ("train.lock.toml", "Dockerfile"),
    ],
)
def test_lock_files_in_one_folder_render_apart(cli, solve, files, dockerfiles):
    for number, name in enumerate(files.split()):
        solve(f'[image]\nworkdir = "/{number}"', name)
    for name in files.split():
        succeed(cli, "render", "-f", name)

    for name in files.split():
        succeed(cli, "render", "--check", "-f", name)
    assert {path.name for path in cli.folder.glob("Dockerfile*")} == set(dockerfiles.split())


def test_a_folders_hash_from_an_earlier_release_holds_until_the_folder_changes(cli, solve):
    cli.write(SETUP.format("ops", []), "ops/setup.py")
    for name in (".env.example", "notes.md"):
        cli.write("", f"ops/{name}")
    cli.write("**/*.md", ".dockerignore")
    solve('[python]\npackages = ["./ops"]')
    now = Project(cli.file).document.lock.extensions.sources[0].sha256
    earlier = tree_digest(cli.folder / "ops", ["setup.py", ".env.example", "notes.md"])
    assert now == tree_digest(cli.folder / "ops", ["setup.py"])
    document = Project(cli.file, parse_document(cli.file.read_text().replace(now, earlier), "x")).document
    cli.file.write_text(document.with_lock(document.lock._replace(seal=seal_of(document.lock))).text)
    before = cli.file.read_text()

    succeed(cli, "solve", "--check")
    succeed(cli, "solve", "--no-registry")

    assert cli.file.read_text() == before
    project = open_locked(cli.file)
    sources_of(project, Settings()).place(project.document.lock.extensions.sources[0], cli.folder / "placed")
    assert names_in(cli.folder / "placed") == {"setup.py"}
    cli.write("# edited", "ops/more.py")
    assert cli("solve", "--check", "--json").codes("error") == ["extension-changed"]
