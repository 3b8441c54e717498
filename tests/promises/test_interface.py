"""Whatever a release offered is still offered. Additions are allowed."""

import json
import shlex
from pathlib import Path

import pytest

from envlock import api
from tests.promises.surface import broken_promises, current_surface, fields_of

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("released-*.json"))
GONE = object()
FILE = ["file", "positional_or_keyword", "'env.lock.toml'"]
PATHS = ["paths", "positional_or_keyword", "()"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_that_was_released_is_broken(release):
    released = json.loads(release.read_text())

    assert broken_promises(released, current_surface()) == []


@pytest.mark.parametrize(
    ("code", "command"),
    [
        (0, "check --gpu A100 --driver 570.86.15 --torch 2.8.0+cu128"),
        (0, "catalog show gpus"),
        (1, "check --gpu H100 --driver 470.57.02 --torch 2.8.0+cu128"),
        (2, "check --no-such-flag"),
        (2, "solve --check -f missing.toml"),
        (4, "explain 'nobody has seen this' --no-lock"),
    ],
)
@pytest.mark.parametrize("output", [(), ("--json",)], ids=["text", "json"])
def test_exit_codes(cli, code, command, output):
    assert cli(*shlex.split(command), *output).code == code


def test_a_disk_that_takes_no_writes_exits_with_3(cli):
    sample = HERE.parent / "formats" / "released-1" / "full" / "env.lock.toml"
    cli.write("a file where a folder is needed", "blocked")

    assert cli("render", "-f", sample, "--out", "blocked/out").code == 3


@pytest.mark.parametrize("flag", ["-h", "--help", "help", "-V", "--version"])
def test_the_flags_without_a_command(cli, flag):
    assert cli(flag).code == 0


@pytest.mark.parametrize(
    ("name", "code"), [("Refusal", 1), ("InputError", 2), ("SurroundingsError", 3), ("CannotTell", 4)]
)
def test_each_error_keeps_its_base_and_exit_code(name, code):
    error = getattr(api, name)

    assert issubclass(error, api.EnvlockError)
    assert error.exit_code == code


def test_check_takes_the_keywords_that_its_signature_does_not_show(cli):
    checked = api.check(
        gpus=["A100"],
        driver="570.86.15",
        image=None,
        cuda="12.8",
        torch="2.8.0",
        suffix="cu128",
        python="3.12",
        platform="linux/amd64",
        toolkit=None,
        gcc=None,
        glibc=None,
        arch_list=None,
        builds_extension=False,
        packages=[],
        compat="forward",
    )

    assert checked.verdict == "works"


def breaks_after(section, name, entry):
    """Compare the first release with a copy of itself in which one entry is set or GONE."""
    text = (HERE / "released-1.json").read_text()
    changed = json.loads(text)
    if entry is GONE:
        del changed[section][name]
    else:
        changed[section][name] = entry
    return broken_promises(json.loads(text), changed)


@pytest.mark.parametrize(
    ("section", "name", "entry"),
    [
        ("commands", "sbom", GONE),
        ("commands", "record", []),
        ("commands", "solve", [{"values": 1, "required": True}]),
        ("flags", "solve -f", GONE),
        ("flags", "solve --check", {"values": 1}),
        ("flags", "solve --resolver", {"values": 1, "choices": ["uv"]}),
        ("flags", "solve --new", {"values": 1, "required": True}),
        ("fields", "render:.lock_id", GONE),
        ("fields", "render:.findings[].fix", ["string"]),
        ("fields", "render:.verdict", ["=works"]),
        ("fields", "env.lock:.python.packages", GONE),
        ("findings", "lock-stale", GONE),
        ("api", "solve", GONE),
        ("api", "drift", [FILE]),
        ("api", "drift", [PATHS, FILE]),
        ("api", "drift", [FILE, ["paths", "keyword_only", "()"]]),
        ("api", "drift", [FILE, ["paths", "positional_or_keyword", "None"]]),
        ("api", "drift", [FILE, PATHS, ["new", "keyword_only"]]),
    ],
)
def test_a_removal_or_a_change_is_a_break(section, name, entry):
    broken = breaks_after(section, name, entry)

    assert broken
    assert all(name in sentence for sentence in broken)


@pytest.mark.parametrize(
    ("section", "name", "entry"),
    [
        ("commands", "new", [{"values": 1, "required": True}]),
        ("commands", "solve", [{"values": "?"}]),
        ("flags", "solve --new", {"values": 1}),
        ("flags", "solve --resolver", {"values": 1, "choices": ["new", "pip-tools", "uv"]}),
        ("fields", "render:.new", ["string"]),
        ("findings", "new", True),
        ("api", "new", [["needed", "keyword_only"]]),
        ("api", "drift", [FILE, PATHS, ["new", "keyword_only", "None"]]),
    ],
)
def test_an_addition_is_no_break(section, name, entry):
    assert breaks_after(section, name, entry) == []


def test_the_name_of_a_class_is_no_part_of_a_field():
    record = {"type": "object", "properties": {"id": {"type": "string"}}}
    schema = {"$ref": "#/$defs/AnyName", "$defs": {"AnyName": record}}

    assert list(fields_of(schema, "")) == [("", "object"), (".id", "string")]
