"""`outdated` names what really keeps a package from its newest release."""

import pytest

from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow


def rows(cli):
    elements = cli("outdated", "--json").json["elements"]
    return {row["element"]: (row["possible"], row["newest"], row["held_by"]) for row in elements}


def test_the_date_is_named_and_without_it_a_package_that_newer_dependents_drop_can_move(cli, index, solve):
    for name, version, day, requires in [
        ("hub", "1.0", "2025-01-01", ["urllib"]),
        ("hub", "2.0", "2026-01-01", []),
        ("urllib", "1.0", "2025-01-01", []),
        ("urllib", "2.0", "2026-01-01", []),
    ]:
        index.uploaded[make_wheel(index.pypi, name, version, requires=requires).name] = day

    solve.locks("hub>=1", torch=False, more='exclude_newer = "2025-11-01"')
    found = rows(cli)
    assert found["hub"] == found["urllib"] == ("1.0", "2.0", 'python.exclude_newer is "2025-11-01"')

    assert solve.locks("hub>=1", torch=False) == {"hub": "1.0", "urllib": "1.0"}
    assert rows(cli)["urllib"] == ("2.0", "2.0", None)
    assert solve.again("--upgrade", "urllib").code == 0
    assert solve.versions["urllib"] == "2.0"


def test_a_constraint_a_dependent_and_the_python_are_each_named(cli, index, solve):
    make_wheel(index.pypi, "app", "1.0", requires=["capped<2", "limited", "modern"])
    for name in ("capped", "limited", "modern"):
        make_wheel(index.pypi, name, "1.0")
        make_wheel(index.pypi, name, "2.0", tag="py313-none-any" if name == "modern" else "py3-none-any")

    solve.locks("app", "capped>=1", torch=False, more='constraints = ["limited<2"]')

    found = rows(cli)
    assert found["capped"] == ("1.0", "2.0", "app")
    assert found["limited"] == ("1.0", "2.0", '"limited<2"')
    assert "do not support Python 3.12" in found["modern"][2]


def test_a_wheel_that_solve_could_not_add_does_not_stop_the_list(cli, index, solve):
    make_wheel(index.pypi, "gsplat", "1.0")
    assert solve("gsplat", torch=False, gpu="H100", driver="580").code == 4
    assert "nvidia-cuda-nvcc" in solve.lock.runtime.lacking

    assert rows(cli)["gsplat"] == ("1.0", "1.0", None)
