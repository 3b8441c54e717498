"""`python.exclude_newer`, on indexes with true dates, false dates and none."""

import pytest

from tests.support.index import Index
from tests.support.wheels import make_companion, make_torch, make_wheel

pytestmark = pytest.mark.slow

CUTOFF = 'exclude_newer = "2025-11-01"'


def publish(index, name, version, day, **more):
    index.uploaded[make_wheel(index.pypi, name, version, **more).name] = day


def test_the_whole_day_counts_and_torch_follows_it(index, solve):
    publish(index, "tool", "1.0", "2025-11-01")
    publish(index, "tool", "2.0", "2025-11-02")
    for version, day in [("2.9.0", "2025-10-15"), ("2.10.0", "2026-01-21")]:
        index.uploaded[make_torch(index.pypi, version, "cu128", local=False).name] = day

    ran = solve("tool", gpu="H100", driver="570", torch='source = "pypi"', more=CUTOFF)

    assert solve.versions == {"tool": "1.0", "torch": "2.9.0"}
    assert ran.codes("warning") == []


def test_the_dates_on_pytorchs_index_are_not_taken_for_release_dates(index, solve):
    theirs = index.pytorch("cu126")
    torch = make_torch(theirs, "2.7.1")
    vision = make_companion(theirs, "torchvision", "0.22.1", torch="==2.7.1")
    index.uploaded |= {torch.name: "2026-08-01", vision.name: "2026-08-01"}

    versions = solve.locks("torchvision", torch='version = "2.7.1+cu126"', more=CUTOFF)

    assert versions == {"torch": "2.7.1+cu126", "torchvision": "0.22.1+cu126"}


def test_an_index_with_no_dates_is_used_and_named_and_the_others_stay_limited(
    index, solve, tmp_path, monkeypatch
):
    publish(index, "public", "1.0", "2025-01-01")
    publish(index, "public", "2.0", "2026-01-01")
    with Index(tmp_path / "team", html_only=True) as team:
        make_wheel(team.pypi, "our-app", "1.0", requires=["our-lib"])
        make_wheel(team.pypi, "our-lib", "1.0", requires=["public"])
        monkeypatch.setenv("ENVLOCK_EXTRA_INDEXES", f"team={team.url}")

        ran = solve("our-app", torch=False, more=CUTOFF)

    assert solve.versions == {"our-app": "1.0", "our-lib": "1.0", "public": "1.0"}
    assert ran.codes("warning") == ["package-undated"]
    assert "does not limit our-app and our-lib" in ran.out
