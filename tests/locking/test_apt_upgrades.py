"""`solve --upgrade apt` and `--upgrade apt:NAME`."""

import itertools
import subprocess

import pytest

from envlock.image.inputs.apt import AptResolution
from envlock.image.inputs.apt_upgrades import compare_versions, move_only
from envlock.model.build_inputs import AptPackage
from envlock.project.judging import open_locked
from tests.support.apt import Archive
from tests.support.bases import derive
from tests.support.tools import need_tool
from tests.support.wheels import make_wheel


@pytest.mark.engine
def test_fixes_reach_the_lock_and_the_base_and_nothing_else_moves(
    project, engine, local_base, index, tmp_path
):
    with Archive(tmp_path / "distro") as distro, Archive(tmp_path / "vendor") as vendor:
        distro.release = "Label: Debian-Security\nDate: Sat, 01 Mar 2025 10:00:00 UTC"
        for name in ("libtls", "libzip", "tool", "other"):
            distro.publish(name, "1")
        vendor.publish("cudart", "1")
        script = f"{distro.sources}; {vendor.sources.replace('>', '>>')}"
        script += "; apt-get update && apt-get install -y libtls libzip cudart"
        base = derive(engine, local_base, "own:unfixed", script=script, network="host")
        cli = project(f'base = "{base}"\napt = ["tool", "other"]')

        def locked(*flags):
            ran = cli("solve", *flags)
            assert ran.code == 0, ran.err
            return {package.name: package.version for package in open_locked(cli.file).lock.build.apt}

        assert locked() == {"tool": "1", "other": "1"}
        distro.release = "Label: Debian-Security\nDate: Sun, 01 Jun 2025 10:00:00 UTC"
        for name in ("libtls", "libzip", "tool", "other"):
            distro.publish(name, "2")
        vendor.publish("cudart", "2")
        make_wheel(index.pypi, "six", "2.0")

        assert locked("--upgrade=apt:libtls", "--upgrade=apt:tool") == {
            "libtls": "2",
            "tool": "2",
            "other": "1",
        }
        assert open_locked(cli.file).lock.build.apt_days == ("2025-06-01", "2025-03-01")
        assert cli("solve", "--json").json["changed"] is False
        assert cli("solve", "--upgrade=apt:misspelt").code == 2

        assert locked("--upgrade=apt") == dict.fromkeys(("libtls", "libzip", "tool", "other"), "2")
        assert open_locked(cli.file).lock.packages["six"].version == "1.0"

        # Another list of packages is resolved anew, and the fixes to the base stay.
        project(f'base = "{base}"')
        assert locked() == {"libtls": "2", "libzip": "2"}
        built = cli("build", "--json")

    assert engine.shell(built.json["tag"], "cd /usr/share; cat libtls cudart") == "21"
    before = cli.file.read_text()
    assert cli("solve", "--upgrade=apt").code == 3
    assert cli.file.read_text() == before


@pytest.mark.parametrize("flags", [("--upgrade=apt", "--no-registry"), ("--upgrade=apt:a b",)])
def test_what_cannot_be_done_is_bad_input(project, flags):
    assert project()("solve", *flags).code == 2


def deb(name, version):
    return AptPackage(name, version, f"{name}.deb", "0" * 64, 1)


def test_a_package_takes_along_only_what_it_cannot_do_without():
    fields = {
        "app": {"Depends": "enough (>= 1), short (>= 1.5), new | base, awk", "Breaks": "plugin (<< 2), gone"},
        "app-dev": {"Source": "app (2)"},
        "mawk": {"Provides": "awk"},
        **{name: {} for name in ("enough", "short", "new", "plugin", "bystander", "its-new-library")},
    }
    control = {name: {"Package": name, **own} for name, own in fields.items()}
    today = AptResolution(tuple(deb(name, "2") for name in control), None, (), control, ())
    locked = [deb(name, "1") for name in ("app", "app-dev", "enough", "short", "plugin", "bystander", "gone")]

    after = {package.name: package.version for package in move_only(["app"], locked, today)}

    moved = dict.fromkeys(("app", "app-dev", "short", "new", "mawk", "plugin"), "2")
    assert after == {**moved, "enough": "1", "bystander": "1"}


def test_versions_sort_as_dpkg_sorts_them():
    versions = ["1", "1.0", "1.0-0", "1.0~rc1", "1.0a", "1.0+b1", "1.0-1~deb12u1", "1.0-1", "1.10", "1:0.9"]
    for left, right in itertools.combinations(versions, 2):
        sign = {-1: "lt", 0: "eq", 1: "gt"}[compare_versions(left, right)]
        assert subprocess.call([need_tool("dpkg"), "--compare-versions", left, sign, right]) == 0
