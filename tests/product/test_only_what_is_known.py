"""A command that ran nothing never says "works". Its JSON and its exit code are those of a pass."""

import pytest

from tests.support.upgrades import solved, top


@pytest.mark.parametrize(
    "command",
    [
        "solve --stack-only",
        "solve --stack-only --dry-run",
        "solve --check",
        "check",
        "check --gpu H100 --driver 580 --torch 2.8.0+cu128",
        "can bf16",
    ],
)
def test_it_says_that_no_conflict_was_found_and_names_the_next_step(cli, command):
    solved(cli, top())
    ran = cli(*command.split())
    *_, verdict, advice = ran.out.splitlines()

    assert ran.code == 0
    assert "works" not in ran.out
    assert verdict.startswith("verdict: no conflict found")
    assert advice.startswith("next: ") and "`envlock " in advice
    assert cli(*command.split(), "--json").json["verdict"] == "works"


def test_the_next_step_names_a_file_that_is_not_the_default(cli):
    cli.write(top(), "dev.lock.toml")
    assert "next: `envlock solve -f dev.lock.toml`" in cli("solve", "--stack-only", "-f", "dev.lock.toml").out


def test_a_dry_run_says_how_to_keep_its_result(cli):
    cli.write(top())
    assert "next: run this again without --dry-run" in cli("solve", "--stack-only", "--dry-run").out


def test_the_help_starts_with_the_six_main_commands(cli):
    first_group = cli("--help").out.split("\n\n")[2].splitlines()[1:]
    names = [line.split()[0] for line in first_group]
    assert names == ["init", "solve", "repair", "build", "validate", "run"]
