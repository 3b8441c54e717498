"""A second solve keeps what is locked, for as long as the index has it."""

import pytest

from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

LOCKED = {"top": "1.0", "middle": "1.0", "leaf": "1.0"}


@pytest.fixture
def leaf(index):
    """Stock a chain of three packages, and return the wheel at its end."""
    make_wheel(index.pypi, "top", "1.0", requires=["middle[more]"])
    make_wheel(index.pypi, "middle", "1.0", requires=['leaf<3; extra == "more"'], extras=["more"])
    return make_wheel(index.pypi, "leaf", "1.0")


def test_the_lock_stays_as_it_is_beside_a_newer_release(index, solve, leaf):
    assert solve.locks("top", torch=False) == LOCKED
    before = solve.cli.file.read_bytes()
    make_wheel(index.pypi, "leaf", "2.0")

    assert solve.again().code == 0
    assert solve.cli.file.read_bytes() == before


def test_a_locked_release_that_is_gone_gives_way(index, solve, leaf):
    solve.locks("top", torch=False)
    make_wheel(index.pypi, "leaf", "2.0")
    leaf.unlink()

    assert solve.locks("top", torch=False) == LOCKED | {"leaf": "2.0"}


def test_a_locked_release_that_is_yanked_stays(index, solve, leaf):
    solve.locks("top", torch=False)
    make_wheel(index.pypi, "leaf", "2.0")
    index.yanked.add(leaf.name)

    assert solve.locks("top", torch=False) == LOCKED
