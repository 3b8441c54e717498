"""The file as people type it: the clean file's result, or a message that names the cause."""

import tomllib
from pathlib import Path

import pytest

CLEAN = """\
# our trainer
[[pools]]
name = "a"
gpus = ["A100"]   # the old racks
driver = "535.10"

[python]
version = "3.10"

[torch]
suffix = "cu126"

[build]
arch_list = "8.0;9.0+PTX"
"""
CHOICES = ("torch", "suffix", "python", "base_image", "arch_list", "driver_floor")


def solved(cli, text):
    cli.file.write_bytes(text.encode())
    ran = cli("solve", "--stack-only")
    assert ran.code == 0, ran.out + ran.err
    return tomllib.loads(cli.file.read_bytes().decode("utf-8-sig"))["lock"]


@pytest.mark.parametrize(
    ("old", "new", "same_meaning"),
    [
        ("# our", "\ufeff# our", True),
        ("\n", "\r\n", True),
        ('["A100"]', '[" a100 "]', True),
        ('["A100"]', '"A100"', True),
        ("gpus", "GPUs", True),
        ('"3.10"', "3.10", True),
        ('"535.10"', "535.10", True),
        ('"cu126"', '"+CU126"', True),
        ('"cu126"', "12.6", True),
        ('"535.10"', '"R535"', False),
        ('"535.10"', "535", False),
        ('"A100"', '"sm_80"', False),
        ('"A100"', "8.0", False),
        ('"A100"', '"A100-80GB"', False),
        ("8.0;9.0+PTX", "8.0, 9.0+ptx", True),
        ('"8.0;9.0+PTX"', '["sm_80", "9.0+PTX"]', True),
    ],
)
def test_other_spellings_give_the_clean_result_and_are_left_as_typed(cli, old, new, same_meaning):
    clean, text = solved(cli, CLEAN), CLEAN.replace(old, new)
    lock = solved(cli, text)
    assert [lock[key] for key in CHOICES] == [clean[key] for key in CHOICES]
    assert (lock["inputs"] == clean["inputs"]) == same_meaning
    assert cli.file.read_bytes().startswith(text.encode())


def test_crlf_is_kept_in_what_is_written(cli):
    solved(cli, CLEAN.replace("\n", "\r\n"))
    assert b"\n" not in cli.file.read_bytes().replace(b"\r\n", b"")


def test_what_follows_the_lock_is_left_alone(cli):
    solved(cli, CLEAN)
    tail = '\n# added later\n[policy]\ncompat = "minor"  # as before\n'
    solved(cli, cli.file.read_text().replace('"535.10"', '"550"', 1) + tail)
    assert cli.file.read_text().endswith(tail)


@pytest.mark.parametrize(
    ("old", "new", "line", "key", "advice"),
    [
        ("driver =", "drivers =", 5, "pools[0].drivers", 'did you mean "driver"?'),
        ("[torch]", "# [torch]", 11, "python.suffix", "belongs under [torch]"),
        ("[[pools]]", "[[pool]]", 2, "pool", 'did you mean "pools"?'),
        ("A100", "A1000X", 4, "pools[0].gpus", "did you mean"),
        ("A100", "RTX 5000", 4, "pools[0].gpus", "Quadro RTX 5000"),
        ('["A100"]', "[]", 4, "pools[0].gpus", "name a GPU"),
        ('"535.10"', '"12.2"', 5, "pools[0].driver", "nvidia-smi"),
        ('"535.10"', "535.104.05", 5, "driver", 'driver = "535.104.05"'),
        ('"3.10"', "true", 8, "python.version", "in quotes"),
        ('"cu126"', '"rocm6"', 11, "torch.suffix", "cu126"),
        ('suffix = "cu126"', 'source = "pypy"', 11, "torch.source", 'did you mean "pypi"?'),
        ("9.0+PTX", "9.0; $(id)", 14, "build.arch_list", "8.0;9.0+PTX"),
        ("[build]", '[policy]\ncapabilities = ["bf61"]\n[build]', 14, "policy.capabilities", "bf16"),
        ("# our trainer", "```toml", 1, None, "Markdown fence"),
        ("driver =", "driver\u00a0=", 5, "driver", "no-break"),
        ('"cu126"', "\u201ccu126\u201d", 11, "suffix", "straight quotes"),
        ("\n", "\r", 1, None, "CR alone"),
        ("# our trainer", "format = 2", 1, "format", "upgrade envlock"),
        ("[python]", "<<<<<<< HEAD\n[python]", 7, None, "finish the merge"),
        ("# our trainer", "a = " + "[" * 5000, 1, None, "envlock file"),
        ("# our trainer", "a." * 5000 + "b = 1", 1, None, "envlock file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_file_line_key_and_a_fix(cli, old, new, line, key, advice):
    before = cli.write(CLEAN.replace(old, new)).read_bytes()
    ran = cli("solve", "--stack-only")
    assert (ran.code, ran.out, cli.file.read_bytes()) == (2, "", before)
    assert ran.err.startswith(f"error: env.lock.toml:{line}: {key or ''}")
    assert advice in ran.err.partition("\nfix: ")[2]
    assert cli("solve", "--stack-only", "--json").json["error"]["key"] == key


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-16"),
        (b"\xe9", "not UTF-8"),
        (b"", "no pool"),
        (b"#" * 9 * 2**20, "limit of 8 MiB"),
    ],
    ids=["utf-16", "latin-1", "empty", "huge"],
)
def test_unreadable_files(cli, content, cause):
    cli.file.write_bytes(content)
    ran = cli("solve", "--stack-only")
    assert ran.code == 2
    assert cause in ran.err


def test_a_file_of_format_1_opens_and_is_not_stale(cli):
    sample = Path(__file__).parents[1] / "formats" / "env.lock.1.toml"
    assert cli("solve", "--check", "-f", sample).code == 0
    assert cli("render", "-f", sample, "--out", cli.folder).code == 0
