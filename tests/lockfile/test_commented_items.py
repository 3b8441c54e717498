"""Adding an item with a comment to one of the file's lists."""

import pytest

from envlock.lockfile.disk import read_document
from envlock.lockfile.document import parse_document
from envlock.lockfile.editor import with_commented_items

POOL = '[[pools]]\ngpus = ["H100"]\n'
ADDED = [("python.constraints", "lib<2", 'lib 2 broke "it"'), ("python.constraints", "calc<3", "so did calc")]


@pytest.mark.parametrize(
    "text",
    [
        POOL,
        f'{POOL}[python]\nconstraints = ["own<1"]  # ours\n',
        f'{POOL}[python]\nconstraints = [\n  "own<1"  # ours\n]\n[image]\napt = []\n',
        f'{POOL}[Python]\nconstraints = "own<1"\n'.replace("\n", "\r\n"),
        f'python.constraints = ["own<1"]\n{POOL}',
    ],
)
def test_each_item_gets_a_line_with_its_comment(text):
    before = parse_document(text)

    after = with_commented_items(before, ADDED)

    assert after.spec.python.constraints == (*before.spec.python.constraints, "lib<2", "calc<3")
    lines = [line.strip() for line in after.text.splitlines()]
    assert '"lib<2", # lib 2 broke "it"' in lines and '"calc<3", # so did calc' in lines
    assert ("# ours" in after.text, "\r\n" in after.text) == ("# ours" in text, "\r\n" in text)


def test_an_inline_table_gets_the_item_alone():
    after = with_commented_items(parse_document(f'python = {{ version = "3.11" }}\n{POOL}'), ADDED)

    assert after.spec.python.constraints == ("lib<2", "calc<3")


def test_inherited_constraints_are_kept(cli):
    cli.write(f'{POOL}[python]\nconstraints = ["own<1"]\npackages = ["app"]\n', "base.lock.toml")
    child = read_document(cli.write('extends = "base.lock.toml"\n'))

    after = with_commented_items(child, [*ADDED, ("python.packages", "six", "it holds six")])

    assert after.spec.python.constraints == ("own<1", "lib<2", "calc<3")
    assert after.spec.python.packages == ("app", "six")
