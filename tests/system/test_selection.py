"""Which files of a folder go into an image, against real git."""

import os
import subprocess

import pytest

from envlock.model.errors import InputError, SurroundingsError
from envlock.model.rendered import HEADER
from envlock.system.selection.rule import TeamFiles
from tests.support.tools import need_tool

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n"


def write(folder, *names, text=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(folder, *words):
    settings = ("user.name=test", "user.email=test@example.com", "protocol.file.allow=always")
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(
        [need_tool("git"), *options, *map(str, words)], cwd=folder, check=True, capture_output=True
    )


def commit(folder):
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message=all")


def copied(home, location="."):
    return set(TeamFiles(home / "env.lock.toml").of_copy(location).names)


@pytest.fixture
def home(tmp_path):
    write(tmp_path / "home", "main.py")
    return tmp_path / "home"


@pytest.fixture(params=["of_copy", "of_source"])
def select(request, home):
    return getattr(TeamFiles(home / "env.lock.toml"), request.param)


def test_the_root_dockerignore_holds_in_a_subfolder_beside_its_own(home, select):
    write(home, "src/app.py", "src/secret.key", "src/run.log")
    write(home, ".dockerignore", text="src/secret.key")
    write(home, "src/.dockerignore", text="*.log")

    selection = select("src")

    assert selection.names == (".dockerignore", "app.py")
    assert selection.left_out == {"run.log": "dockerignore", "secret.key": "dockerignore"}


PATTERNS = [
    ("*.md", "a/b/c.py a/b/d.md a/e.py"),
    ("**/*.md\n!a/b", "a/b/c.py a/b/d.md a/e.py"),
    ("a\n!a/b/c.py", "a/b/c.py top.md"),
    ("!a/b/c.py\n/a/", "top.md"),
    ("\ufeff# a\r\n  ./a/**  \r\n", "top.md"),
    ("**/b\nTOP.md", "a/e.py top.md"),
    ("a/b/[^c].*\n?op\\.md", "a/b/c.py a/e.py"),
]
# These follow moby/patternmatcher. The BuildKit in Docker 20.10 does not read all of them so.
NEWER_PATTERNS = [
    ("**.md", "a/b/c.py a/e.py"),
    ("*\n!**/*.py", "a/b/c.py a/e.py"),
    ("*\n!a/*/c.py", "a/b/c.py"),
]


@pytest.mark.parametrize(("patterns", "kept"), PATTERNS + NEWER_PATTERNS)
def test_dockerignore_patterns_mean_what_they_mean_to_docker(home, patterns, kept):
    write(home, "top.md", "a/e.py", "a/b/c.py", "a/b/d.md")
    write(home, ".dockerignore", text=patterns)
    assert copied(home) - {".dockerignore", "main.py"} == set(kept.split())


@pytest.mark.engine
def test_docker_itself_reads_those_patterns_so(engine, home, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_BUILDKIT", "1")
    write(tmp_path, "Dockerfile", text="FROM scratch\nCOPY . /\n")
    write(home, "top.md", "a/e.py", "a/b/c.py", "a/b/d.md")

    for number, (patterns, kept) in enumerate(PATTERNS):
        write(home, ".dockerignore", text=patterns)
        out = tmp_path / str(number)
        engine("build", f"--file={tmp_path / 'Dockerfile'}", f"--output={out}", home)

        names = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
        assert names - {".dockerignore", "main.py"} == set(kept.split()), patterns


def test_a_broken_dockerignore_pattern_is_refused(home):
    write(home, ".dockerignore", text="data/[a")
    with pytest.raises(InputError, match="is not a pattern"):
        copied(home)


def test_credentials_never_go_in_with_a_folder_even_if_tracked_or_brought_back(home, select):
    named = ("id_rsa", ".netrc", ".aws/credentials", ".env", "app/.env.local", "ci/.docker/config.json")
    write(home, *named, text="secret")
    write(home, "deploy_key", text=KEY)
    write(home, "tls.pem", text=f"-----BEGIN CERTIFICATE-----\n{KEY}")
    write(home, "account.json", text='{"private_key": "-----BEGIN PRIVATE KEY-----"}')
    write(home, "ca.pem", text="-----BEGIN CERTIFICATE-----\n")
    write(home, "parse.py", text=f'SAMPLE = """\n{KEY}"""')
    write(home, ".dockerignore", text="!id_rsa")
    commit(home)

    assert set(select(".").names) == {".dockerignore", "ca.pem", "main.py", "parse.py"}


def test_what_git_ignores_is_left_out_and_what_it_tracks_is_not(home, select):
    write(home, ".gitignore", text="*.cfg\nout/")
    write(home, "app/.gitignore", text="local_*\n!keep.cfg")
    write(home, "app/keep.cfg", "forced.cfg", "out/forced.txt")
    commit(home)
    git(home, "add", "--force", "forced.cfg", "out/forced.txt")
    write(home, ".git/info/exclude", text="mine")
    write(home, "app/local_secrets.py", "app/a.cfg", ":odd*\n.cfg", "out/run.txt", "mine", "new.py")

    names = {name for name in select(".").names if not name.endswith(".gitignore")}

    assert names == {"main.py", "new.py", "app/keep.cfg", "forced.cfg", "out/forced.txt"}


def test_a_submodule_and_a_worktree_have_their_own_rules(home, tmp_path, monkeypatch):
    write(tmp_path / "vendor", "lib.py")
    write(tmp_path / "vendor", ".gitignore", text="token.txt")
    commit(tmp_path / "vendor")
    write(home, ".gitignore", text="local_secrets.py")
    commit(home)
    git(home, "worktree", "add", tmp_path / "second")
    git(home, "submodule", "add", tmp_path / "vendor", "a_vendor")
    write(home, "app/local_secrets.py", "a_vendor/token.txt")
    write(tmp_path / "second", "local_secrets.py")
    # As in a hook of another repository.
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "vendor" / ".git"))

    assert copied(home) == {".gitignore", ".gitmodules", "main.py", "a_vendor/.gitignore", "a_vendor/lib.py"}
    assert copied(home, "a_vendor") == {".gitignore", "lib.py"}
    assert copied(tmp_path / "second") == {".gitignore", "main.py"}


def test_gitignore_files_count_in_a_folder_that_is_no_repository(home):
    write(home, ".gitignore", text="local_secrets.py")
    write(home, "app/local_secrets.py", "app/a.py")
    assert copied(home, "app") == {"a.py"}


def test_a_project_in_an_ignored_folder_of_another_repository_keeps_its_own_rules(home, tmp_path):
    write(tmp_path, ".gitignore", text="*")
    commit(tmp_path)
    write(home, ".gitignore", text="token.txt")
    write(home, "token.txt", "app/token.txt", "app/a.py")

    assert copied(home) == {".gitignore", "main.py", "app/a.py"}
    assert copied(home, "app") == {"a.py"}


@pytest.mark.parametrize("damage", ["index", "config", "owner"])
def test_a_failure_of_git_is_an_error(home, select, damage, monkeypatch):
    write(home, ".gitignore", text="local_secrets.py")
    commit(home)
    write(home, "local_secrets.py")
    if damage == "owner":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    else:
        write(home / ".git", damage, text="[broken")

    with pytest.raises(SurroundingsError, match="git cannot tell which files"):
        select(".")


def test_git_is_needed_only_where_it_has_rules(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert copied(home) == {"main.py"}

    write(home, ".gitignore", text="local_secrets.py")
    with pytest.raises(SurroundingsError, match="git is not installed"):
        copied(home)


@pytest.mark.parametrize("ignore_file", [".gitignore", ".dockerignore"])
@pytest.mark.parametrize("pattern", ["weights", "weights/*", "*"])
def test_a_folder_that_is_named_goes_in_although_it_is_ignored(home, ignore_file, pattern):
    write(home, ignore_file, text=pattern)
    write(home, "weights/model.pt", "weights/.netrc")
    commit(home)
    assert copied(home, "weights") == {"model.pt"}


@pytest.mark.parametrize("ignore_file", [".gitignore", ".dockerignore"])
@pytest.mark.parametrize("patterns", ["**/*.txt", "src/*\n!src/a.py"])
def test_naming_a_folder_does_not_bring_back_its_ignored_files(home, ignore_file, patterns):
    write(home, ignore_file, text=patterns)
    write(home, "src/a.py", "src/token.txt")
    commit(home)
    assert copied(home, "src") == {"a.py"}


@pytest.mark.parametrize("ignore_file", [".gitignore", ".dockerignore"])
def test_an_ignored_folder_is_not_opened(home, select, ignore_file, monkeypatch):
    write(home, ignore_file, text="data\n!docs/a.md")
    commit(home)
    write(home, "data/train/1.jpg")
    opened = []
    listing = os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: opened.append(folder) or listing(folder))

    assert "data/" in select(".").left_out
    assert opened == [home]


def test_very_deep_folders_are_refused(home, select):
    write(home, "d/" * 120 + "a.py")
    with pytest.raises(InputError, match="nested 100 deep"):
        select(".")


def test_a_link_is_never_followed_and_a_source_may_have_none_that_leads_out(home, tmp_path):
    write(tmp_path, "outside/token.txt")
    (home / "data").symlink_to("../outside")
    (home / "loop").symlink_to("loop")

    assert copied(home) == {"data", "loop", "main.py"}
    with pytest.raises(InputError, match="data leads out of the project"):
        TeamFiles(home / "env.lock.toml").of_source(".")


def test_only_what_envlock_wrote_counts_as_rendered(home, select):
    write(home, "Dockerfile", "pylock.toml", "envlock.d/requirements.txt", text=f"# {HEADER}\n")
    write(home, "requirements.txt", text="six")
    assert select(".").names == ("main.py", "requirements.txt")
