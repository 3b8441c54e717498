"""A lock is held to what a requirements file states, and a faulty file is named with its line."""

import pytest

from envlock.model.errors import InputError
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.versions import Dotted
from envlock.requirements.pip_files import read_requirements
from envlock.requirements.terms import broken_term

LOCKED = "a" * 64
OTHER = "b" * 64
URL = "https://example.com/ops-1.0-py3-none-any.whl"
LOCK = Lock(
    inputs="",
    driver_floor=Dotted("580"),
    base_image="base:1",
    packages={
        "six": LockedPackage("1.16.0", "pypi", "six-1.16.0.tar.gz", LOCKED),
        "ops": LockedPackage("1.0", "direct", "ops-1.0-py3-none-any.whl", LOCKED, url=URL),
    },
)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"six==1.16.0 --hash=sha256:{LOCKED}", None),
        (f"six==1.16.0 --hash=sha256:{OTHER}", "hash-mismatch"),
        (f'six==1.15.0; os_name == "nt" --hash=sha256:{OTHER}', None),
        (f"absent==1 --hash=sha256:{OTHER}", None),
        (f"ops @ {URL} --hash=sha256:{LOCKED}", None),
        (f"ops @ {URL} --hash=sha256:{OTHER}", "hash-mismatch"),
        ("--only-binary six", "lock-stale"),
    ],
)
def test_a_lock_is_held_to_hashes_and_to_wheels_only(cli, text, code):
    problem = broken_term(read_requirements(cli.write(text, "r.txt"), cli.folder), LOCK)

    assert (problem and problem.code) == code


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("six ==", "not a requirement"),
        ("-r https://example.com/r.txt", "only requirements files on this disk"),
    ],
)
def test_a_fault_in_an_included_file_is_reported_at_its_own_line(cli, line, words):
    inner = cli.write(f"rich\n{line}\n", "inner.txt")

    with pytest.raises(InputError, match=words) as raised:
        read_requirements(cli.write("-r inner.txt", "r.txt"), cli.folder)
    assert (raised.value.file, raised.value.line) == (str(inner), 2)
