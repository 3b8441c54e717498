"""Where a copy lands among the folders and links that the image has."""

import json

import pytest

from envlock.image.assemble.tree import Tree
from envlock.model.errors import InputError

LISTING = {
    "folders_and_links": [
        ["bin", 0o777, 0, 0, "usr/bin"],
        ["loop", 0o777, 0, 0, "/loop"],
        ["tmp", 0o1777, 0, 0, ""],
        ["usr", 0o755, 0, 0, ""],
        ["usr/bin", 0o755, 0, 0, ""],
        ["usr/cuda", 0o777, 0, 0, "/usr/../tmp"],
    ],
    "files": ["usr/bin/make"],
}


def plan(source, to, names=()):
    members = Tree(json.dumps(LISTING).encode()).plan_copy(source, names, to)
    return {entry.path: entry.mode for entry, _ in members}


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ("/bin", {"usr": 0o755, "usr/bin": 0o755, "usr/bin/tool": 0o644}),
        ("/usr/cuda/new/", {"tmp": 0o1777, "tmp/new": 0o755, "tmp/new/tool": 0o644}),
        ("/tmp/new", {"tmp": 0o1777, "tmp/new": 0o644}),
        ("/", {"tool": 0o644}),
    ],
)
def test_a_file_follows_links_and_keeps_the_folders_as_they_are(tmp_path, to, expected):
    (tmp_path / "tool").touch()

    assert plan(tmp_path / "tool", to) == expected


@pytest.mark.parametrize(
    ("name", "to", "cause"),
    [
        ("bin/tool", "/", "over the image's file or link /bin"),
        ("tool", "/bin/make", "over the image's file or link /usr/bin/make"),
        ("usr", "/", "over the image's folder /usr"),
        (".wh.make", "/bin", "would delete"),
        ("tool", "/loop", "loop of links"),
    ],
)
def test_a_folder_that_would_take_something_away_is_refused(tmp_path, name, to, cause):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()

    with pytest.raises(InputError, match=cause):
        plan(tmp_path, to, [name])
