"""The sets that a repair may try, from a real resolver and with no container."""

import pytest

from envlock.explain.breakage import Breakage
from envlock.project.judging import open_locked
from envlock.repair.additions import addition_for
from envlock.repair.lab import Limit, NoSet
from envlock.repair.sets import Sets
from envlock.system.settings import load_settings
from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def solved(cli, monkeypatch):
    wheels = cli.folder / "wheels"
    make_torch(wheels, "2.6.0", "cu126")
    for version in ("2.9.1", "2.10.0"):
        make_torch(wheels, version, "cu128")
    gone = "try:\n    from elsewhere import old\nexcept ImportError:\n    print(old)  # old is gone"
    sources = {"1.0": "from ._impl import old", "1.1": "_LAZY = ['old']", "2.0": gone}
    use = "import a.b as c, d\nfrom e.f import g\nc.x(g)\nd.y()"
    for version, source in sources.items():
        make_wheel(wheels, "lib", version, files={"lib/__init__.py": source, "lib/use.py": use})
    make_wheel(wheels, "lib", "1.5", requires_python="<3", tag="py2-none-any")
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(wheels))

    cli.write("lib>=1.1", "requirements.txt")
    cli.write('[[pools]]\ngpus = ["B200"]\ndriver = "580"\n[python]\nrequirements = ["requirements.txt"]')
    assert cli("solve", "--no-registry").code == 0
    return open_locked(cli.file)


def test_torch_goes_only_to_builds_that_the_pools_can_run(solved):
    sets = Sets(solved, load_settings())

    assert sets.resolve([Limit("torch<2.10", "torch")]).versions["torch"] == "2.9.1+cu128"
    assert isinstance(sets.resolve([Limit("torch<2.7", "torch")]), NoSet)


def test_the_teams_limits_hold_unless_they_are_lifted(solved):
    sets = Sets(solved, load_settings())
    older = [Limit("lib<1.1", "lib")]

    assert sets.pins == ["lib>=1.1"]
    assert isinstance(sets.resolve(older), NoSet)
    assert sets.resolve(older, unpinned=True).versions == {"lib": "1.0", "torch": "2.10.0+cu128"}
    assert sets.resolve([], prefer={"lib": "1.1"}).versions["lib"] == "1.1"
    assert sets.resolve([], prefer={"lib": "1.0"}).versions["lib"] == "2.0"


def test_a_name_is_looked_for_in_each_release_that_installs(solved):
    sets = Sets(solved, load_settings())

    found = {each.version: sets.provides("lib", each.version, "lib", "old") for each in sets.releases("lib")}

    assert found == {"1.0": True, "1.1": True, "2.0": False}
    assert sorted(sets.modules_used("lib", "2.0", "lib.use", 3)) == ["a.b", "e.f"]


def test_only_the_catalog_names_a_package_to_add(solved):
    def added(kind, **what):
        limit = addition_for(Breakage(kind, **what), solved)
        return limit and (limit.key, limit.requirement)

    assert added("missing-module", module="pkg_resources") == ("python.packages", "setuptools<82")
    assert added("missing-module", module="lib") is None
    assert added("missing-program", name="ffprobe") == ("image.apt", "ffmpeg")
    assert added("missing-library", name="libglib-2.0.so.0") == ("image.apt", "libglib2.0-0t64")
