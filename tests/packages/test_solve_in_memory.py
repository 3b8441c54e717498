"""`lock_project` tries other limits than the file's, and writes nothing."""

import pytest

from envlock.locking.options import SolveOptions
from envlock.locking.solve import lock_project
from envlock.model.errors import Refusal
from envlock.project import Project
from envlock.system.settings import load_settings
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow


def test_constraints_and_a_date_hold_for_one_call(cli, index, solve):
    for version, day in [("1.0", "2024-01-01"), ("2.0", "2025-01-01"), ("3.0", "2026-01-01")]:
        index.uploaded[make_wheel(index.pypi, "tool", version).name] = day
    solve.locks("tool", torch=False)
    before = cli.file.read_bytes()

    def version_with(**limits):
        options = SolveOptions(load_settings(), no_registry=True, **limits)
        return lock_project(Project(cli.file), options).document.lock.packages["tool"].version

    assert version_with(constraints=("tool<2",)) == "1.0"
    assert version_with(exclude_newer="2025-06-01") == "2.0"
    assert version_with() == "3.0"
    with pytest.raises(Refusal, match="tool"):
        version_with(constraints=("tool>2",), exclude_newer="2025-06-01")
    assert cli.file.read_bytes() == before
