"""The one parser of pip's options, and Poetry's spellings."""

import pytest

from envlock.requirements.options import options, split_line
from envlock.requirements.poetry import requirement_of


@pytest.mark.parametrize(
    ("line", "requirement", "pairs"),
    [
        ("-f ./wheels --pre", "", [("--find-links", "./wheels"), ("--pre", "")]),
        ('-r "my file.txt"', "", [("--requirement", "my file.txt")]),
        ("-qUrbase.txt", "", [("--upgrade", ""), ("--requirement", "base.txt")]),
        ("--no-cache-dir -i=URL", "", [("--no-cache-dir", ""), ("--index-url", "URL")]),
        ("six==1 --hash sha256:a", "six==1", [("--hash", "sha256:a")]),
        ("-e lib[a] ; os_name == 'posix'", "./lib[a] ; os_name == 'posix'", []),
        ("--editable=git+https://example.com/x", "git+https://example.com/x", []),
    ],
)
def test_a_line_is_split_as_pip_splits_it(line, requirement, pairs):
    text, words = split_line(line)
    assert (text, list(options(words))) == (requirement, pairs)


@pytest.mark.parametrize(
    ("details", "requirement"),
    [
        ({"version": "^0.9.2"}, "x>=0.9.2,<0.10"),
        ({"version": "~1.2"}, "x>=1.2,<1.3"),
        ({"version": ">= 1.2 < 2"}, "x>=1.2,<2"),
        ({"version": "1.*", "python": "<3.9"}, "x==1.*; python_version < '3.9'"),
        ({"git": "git@example.com:a/x.git", "rev": "v1"}, "x @ git+ssh://git@example.com/a/x.git@v1"),
    ],
)
def test_poetrys_spellings(details, requirement):
    assert requirement_of("x", details) == requirement
