"""Old releases state their requirements in ways that today's installers refuse."""

import pytest

from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow


def test_a_wildcard_after_a_comparison_is_read_as_it_was_meant(index, solve):
    make_wheel(index.pypi, "lightning", "1.5", requires=["tool (>=1.7.*)", "tool (<2.*)"])
    for version in ("1.6", "1.7", "2.0"):
        make_wheel(index.pypi, "tool", version)

    assert solve.locks("lightning==1.5", torch=False) == {"lightning": "1.5", "tool": "1.7"}


def test_an_earlier_solve_does_not_change_which_release_is_taken(index, solve):
    make_wheel(index.pypi, "lightning", "1.4")
    make_wheel(index.pypi, "lightning", "1.5", requires=["tool (>=1.7.*)"])
    make_wheel(index.pypi, "tool", "1.7")
    first = solve.locks("lightning", torch=False)

    solve.locks("lightning==1.5", torch=False)
    solve.cli.file.unlink()

    assert solve.locks("lightning", torch=False) == first


def test_metadata_that_cannot_be_read_is_not_blamed_on_the_network(index, solve):
    make_wheel(index.pypi, "lightning", "1.5", requires=["tool (>dev)"])

    ran = solve("lightning==1.5", torch=False)

    assert ran.code == 1, ran.out
    assert "the metadata of lightning 1.5 is unusable" in ran.out
