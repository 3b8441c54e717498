"""`init --ci`."""

import shlex
from types import SimpleNamespace

import pytest
import yaml

from envlock.cli.main import parser_for
from tests.support.images import succeed
from tests.support.upgrades import top

GITHUB = ".github/workflows/envlock.yml"


def write_file(cli, registry="registry.example.com", name="env.lock.toml"):
    cli.write(top(rest=f'[image]\nrepository = "{registry}/ml/trainer"'), name)
    (cli.folder / ".git").mkdir(exist_ok=True)


def parsed(line):
    _, command, *arguments = shlex.split(line)
    return parser_for(command).parse_args(arguments)


def test_github_checks_a_pull_request_and_pushes_on_a_merge(cli):
    write_file(cli, name="ml/dev.lock.toml")

    result = succeed(cli, "init", "--ci", "github", "-f", "ml/dev.lock.toml")

    assert result["file"] == ".github/workflows/envlock-ml-dev.yml"
    pipeline = yaml.safe_load((cli.folder / result["file"]).read_text())
    check, build = pipeline["jobs"]["check"], pipeline["jobs"]["build"]
    assert pipeline["env"]["LOCK_FILE"] == "ml/dev.lock.toml"
    assert parsed(check["steps"][-1]["run"]).check and "secrets." not in str(check)
    assert parsed(build["steps"][-1]["run"]).push and "default_branch" in build["if"]
    assert build["steps"][-2]["run"].endswith("--password-stdin registry.example.com")


@pytest.mark.parametrize(("registry", "gets_token"), [("ghcr.example", True), ("other.example", False)])
def test_githubs_token_goes_only_to_its_own_registry(cli, registry, gets_token):
    write_file(cli, registry)
    text = succeed(cli, "init", "--ci", "github", "--dry-run")["text"]

    assert ("github.token" in text) == ("packages: write" in text) == gets_token
    assert not (cli.folder / GITHUB).exists()


def test_gitlab_gets_its_main_file_or_else_one_to_include(cli):
    write_file(cli)
    main = cli.folder / succeed(cli, "init", "--ci", "gitlab")["file"]
    assert main.name == ".gitlab-ci.yml"
    assert parsed(yaml.safe_load(main.read_text())["envlock-build"]["script"][-1]).no_load
    assert cli("init", "--ci", "gitlab").code == 2

    main.write_text("test:\n  script: make\n")
    beside = succeed(cli, "init", "--ci", "gitlab")

    assert main.read_text() == "test:\n  script: make\n"
    assert f"- local: {beside['file']}" in beside["to_do"][-1]


@pytest.mark.parametrize("flags", [(), ("--force",), ("--gpu", "A100")])
def test_a_pipeline_is_never_replaced(cli, flags):
    write_file(cli)
    own = cli.write("mine", GITHUB)

    assert cli("init", "--ci", "github", *flags).code == 2
    assert own.read_text() == "mine"


def test_a_pipeline_needs_a_repository(cli):
    cli.write(top())
    ran = cli("init", "--ci", "github")
    assert ran.code == 2 and "repository =" in ran.err


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://git.example.com/envlock.git", "git+https://git.example.com/envlock.git@abc123"),
        ("https://me:s3cr3t@git.example.com/envlock.git", "${{ vars.ENVLOCK_SOURCE }}"),
    ],
)
def test_the_runner_installs_the_same_envlock_and_gets_no_login(cli, monkeypatch, url, source):
    origin = f'{{"url": "{url}", "vcs_info": {{"vcs": "git", "commit_id": "abc123"}}}}'
    installed = SimpleNamespace(read_text=lambda name: origin)
    monkeypatch.setattr("envlock.workflows.pipeline.distribution", lambda name: installed)
    write_file(cli)

    text = succeed(cli, "init", "--ci", "github")["text"]

    assert yaml.safe_load(text)["env"]["ENVLOCK_SOURCE"] == source
