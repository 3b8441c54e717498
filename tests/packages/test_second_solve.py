"""A solve that expects to change nothing asks the index for all locked packages at once."""

import pytest

from envlock.model.versions import Dotted
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.files import run
from envlock.packages.resolvers.resolution import Request
from envlock.packages.targets import InstallTarget
from envlock.system.settings import load_settings
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

LOCKED = {"top": "1.0", "middle": "1.0", "leaf": "1.0"}


@pytest.fixture
def leaf(index):
    """Stock a chain of three packages, and return the wheel at its end."""
    make_wheel(index.pypi, "top", "1.0", requires=["middle[more]"])
    make_wheel(index.pypi, "middle", "1.0", requires=['leaf<3; extra == "more"'], extras=["more"])
    return make_wheel(index.pypi, "leaf", "1.0")


def test_no_page_waits_for_another(index, solve, leaf, monkeypatch):
    solve.locks("top", torch=False)
    monkeypatch.setenv("ENVLOCK_TIMEOUT", "1")
    index.faults["/simple/top/"] = "hang"
    index.requests.clear()

    assert solve.again().code == 3

    asked = [path for path, _ in index.requests]
    assert "/simple/leaf/" in asked
    assert asked.count("/simple/top/") == 1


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


@pytest.mark.parametrize(
    ("expected", "yanked"),
    [
        pytest.param(LOCKED, False, id="right"),
        pytest.param(LOCKED, True, id="yanked"),
        pytest.param(LOCKED | {"leaf": "2.0rc1"}, False, id="pre-release"),
        pytest.param(LOCKED | {"leaf": "3.0"}, False, id="not allowed"),
        pytest.param(LOCKED | {"leaf": "1.5"}, False, id="not on the index"),
        pytest.param(LOCKED | {"stray": "1.0"}, False, id="one too many"),
        pytest.param({"top": "1.0", "middle": "1.0"}, False, id="one too few"),
    ],
)
def test_what_is_expected_never_changes_the_answer(index, leaf, expected, yanked):
    for version in ("1.1", "2.0rc1", "3.0"):
        make_wheel(index.pypi, "leaf", version)
    make_wheel(index.pypi, "stray", "1.0", requires=["leaf"])
    if yanked:
        index.yanked.add(leaf.name)
    target = InstallTarget(python=Dotted("3.12"), platform="linux/amd64", glibc=Dotted("2.39"))
    request = Request(requirements=("top",), target=target, preferences=expected)
    indexes = Indexes(load_settings())

    assert run(request._replace(expected=expected), indexes) == run(request, indexes)
