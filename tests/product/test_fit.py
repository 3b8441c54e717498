"""How envlock fits a terminal, a shell, pre-commit and a Python program."""

import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from envlock import api
from envlock.cli.main import COMMANDS
from tests.support.docs import ROOT
from tests.support.tools import need_tool

LOCAL_COMMANDS = [
    "explain",
    "can",
    "matrix",
    "history",
    "diff",
    "drift",
    "render",
    "inspect",
    "catalog",
    "snapshot",
    "rollback",
    "report",
    "record",
    "validate",
    "promote",
    "init",
]
FAILING = [sys.executable, "-m", "envlock", "check", "--gpu", "P100", "--torch", "2.8.0"]


def on_a_terminal(**variables):
    ours, theirs = pty.openpty()
    subprocess.run(FAILING, stdout=theirs, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables)
    output = os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)
    return output


def test_colour_appears_only_on_a_terminal_that_wants_it():
    assert b"\x1b[" in on_a_terminal()
    for plain in (on_a_terminal(NO_COLOR="1"), subprocess.run(FAILING, capture_output=True).stdout):
        assert b"error:" in plain
        assert b"\x1b" not in plain


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(cli, capsys, name):
    with pytest.raises(SystemExit):
        cli(name, "--help")
    assert f"envlock {name}" in capsys.readouterr().out.partition("example:")[2]


def test_a_misspelt_command_gets_a_suggestion(cli):
    ran = cli("slove")
    assert (ran.code, 'did you mean "solve"?' in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ro", "rollback"),
        ("solve --sta", "--stack-only"),
        ("solve --resolver p", "pip-tools"),
        ("promote c", "canary"),
    ],
)
def test_bash_completes(cli, typed, offered):
    ask = f'COMP_WORDS=(envlock {typed}); COMP_CWORD={len(typed.split())}; _envlock; echo "${{COMPREPLY[@]}}"'
    script = cli("completion", "bash").out + ask
    assert subprocess.check_output([need_tool("bash"), "-c", script], text=True).split() == [offered]


def test_zsh_and_fish_take_their_scripts(cli):
    zsh = "autoload -U compinit; compinit -u -D\n" + cli("completion", "zsh").out + "echo $_comps[envlock]"
    assert "_envlock" in subprocess.check_output([need_tool("zsh"), "-fc", zsh], text=True)
    fish = cli("completion", "fish").out + 'complete -C "envlock solve --sta"'
    assert "--stack-only" in subprocess.check_output([need_tool("fish"), "-Nc", fish], text=True)


def test_the_pre_commit_hook_fails_if_any_file_is_stale(cli):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    files = [cli.write('[[pools]]\ngpus = ["A100"]\n', f"{name}/env.lock.toml") for name in ("a b", "c")]
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for file, expected in zip(reversed(files), (1, 0), strict=True):
        cli("solve", "--stack-only", "-f", file)
        assert (
            subprocess.run([*shlex.split(hook["entry"]), *files], env=os.environ | path).returncode
            == expected
        )


def test_the_api_exports_what_it_declares_and_prints_nothing(cli, capsys):
    declared = [line.split()[-1] for line in Path(api.__file__).read_text().splitlines() if " as " in line]
    assert sorted(declared) == api.__all__
    assert all(getattr(api, name).__doc__ for name in api.__all__)
    api.init(gpus=["P100", "B200"])
    with pytest.raises(api.Refusal) as refusal:
        api.solve(stack_only=True)
    assert refusal.value.findings[0].code == "no-solution"
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("command", ["check --gpu A100 --torch 2.8.0", "solve --stack-only", "solve --check"])
def test_offline_commands_import_nothing_heavy(cli, command):
    cli.write('[[pools]]\ngpus = ["A100"]\n')
    trace = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "envlock", *command.split()], capture_output=True
    )
    imported = {line.split("|")[-1].strip() for line in trace.stderr.decode().splitlines()}
    assert "envlock.rules.judge" in imported
    assert not imported & {"requests", "docker", "jinja2", "packaging.requirements", "socket"}
    assert "solve" in command or "envlock.lockfile" not in imported


def test_the_quick_exit_loses_no_output_no_handler_and_no_exit_code():
    script = """
import atexit, sys
import envlock.cli.main
from envlock.__main__ import run
envlock.cli.main.main = lambda argv: atexit.register(print, "tidied", end="") and 3
sys.exit(run())
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (3, "tidied", "")


@pytest.mark.parametrize("name", LOCAL_COMMANDS)
def test_commands_that_may_stay_on_this_machine_start_without_a_client_or_template_engine(name):
    script = f"import sys, envlock.cli.commands.{name}; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not imported & {"requests", "docker", "jinja2", "yaml", "uv"}
