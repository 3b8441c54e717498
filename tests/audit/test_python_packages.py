"""`audit`, with the real `uv audit`, and a vulnerability service and an index on loopback."""

import shlex

import pytest

from envlock.project.judging import open_locked
from tests.support.servers import Answer
from tests.support.sources import project_files, write_files
from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow


def audit(cli):
    return cli("audit", "--no-registry", "--json")


def by_id(ran):
    return {found["id"]: found for found in ran.json["vulnerabilities"]}


def test_the_printed_command_takes_the_oldest_release_that_mends_and_fits(cli, index, solve, osv):
    make_wheel(index.pypi, "web", "1.0", requires=["six"])
    make_wheel(index.pypi, "six", "1.0")
    solve.locks("web", torch=False)
    before = cli.file.read_text()
    make_wheel(index.pypi, "web", "1.1", requires=["six"])
    make_wheel(index.pypi, "web", "1.2", requires=["six"], requires_python=">=3.14")
    make_wheel(index.pypi, "web", "1.3", requires=["six>=2"])
    make_wheel(index.pypi, "web", "1.4", requires=["six>=2"])
    make_wheel(index.pypi, "six", "2.0")
    osv.publish("GHSA-early", "web", ("0", "1.1"))
    osv.publish("GHSA-late", "web", ("0", "1.2"))
    osv.publish("GHSA-new", "web", ("1.1", "1.2"))

    ran = audit(cli)

    early, late = by_id(ran)["GHSA-early"], by_id(ran)["GHSA-late"]
    assert (ran.code, cli.file.read_text()) == (1, before)
    assert (early["command"].split()[-1], early["brings"]) == ("web==1.1", ["GHSA-new"])
    assert (late["command"].split()[-1], late["also_moves"]) == ("web==1.3", ["six 2.0"])

    assert cli(*shlex.split(ran.json["command"])[1:]).code == 0
    clean = cli("audit", "--no-registry")
    assert clean.code == 0 and "not checked: the apt packages" in clean.out


def test_torch_is_known_under_its_suffix_and_a_fix_that_drops_a_pool_is_no_way_out(cli, index, solve, osv):
    make_torch(index.pytorch("cu126"), "2.13.0")
    solve.locks(flags=["--upgrade=torch==2.13.0"])
    make_torch(index.pytorch("cu126"), "2.14.0")
    osv.publish("GHSA-near", "torch", ("0", "2.14.0"))
    osv.publish("GHSA-far", "torch", ("0", "2.16.0"))

    found = by_id(audit(cli))

    assert "cu126" not in "".join(asked.body for asked in osv.asked)
    assert found["GHSA-near"]["version"] == "2.13.0+cu126"
    assert found["GHSA-near"]["command"].endswith("--upgrade torch==2.14.0")
    assert found["GHSA-far"]["command"] is None and "V100" in found["GHSA-far"]["obstacle"]


def test_a_pin_and_a_missing_fix_are_named_and_can_be_ignored_by_any_id(cli, index, solve, osv):
    make_wheel(index.pypi, "six", "1.0")
    make_wheel(index.pypi, "six", "1.1")
    osv.publish("GHSA-pinned", "six", ("0", "1.1"), aliases=["CVE-1"])
    osv.publish("GHSA-open", "six", ("0", None))
    solve.locks("six==1.0", torch=False)
    lock_id = open_locked(cli.file).lock_id

    found = by_id(audit(cli))
    assert "six==1.0" in found["GHSA-pinned"]["obstacle"]
    assert "no later release" in found["GHSA-open"]["obstacle"]

    ignore = '[audit]\nignore = { cve-1 = "unused code", GHSA-open = "the same", GHSA-old = "mended" }'
    solve.write("six==1.0", torch=False, more=ignore)
    ran = audit(cli)
    assert (ran.code, open_locked(cli.file).lock_id) == (0, lock_id)
    assert ran.codes() == ["vulnerability-ignored", "vulnerability-ignored", "ignore-unused"]


def test_the_teams_own_code_is_not_taken_for_its_namesake(cli, index, solve, osv):
    make_wheel(index.pypi, "setuptools", "80.0")
    write_files(cli.folder / "ours", project_files("ours"))
    osv.publish("GHSA-namesake", "ours", ("0", None))
    solve.locks("./ours", torch=False)

    ran = audit(cli)

    assert ran.code == 0 and ran.json["not_checked"][0].startswith("ours")


@pytest.mark.parametrize("answer", [Answer(503), Answer(200, b"<html>")])
def test_a_service_that_does_not_answer_is_never_a_clean_report(cli, index, solve, osv, answer):
    make_wheel(index.pypi, "six", "1.0")
    solve.locks("six", torch=False)
    osv.script["querybatch"] = answer

    assert audit(cli).code == 3


def test_a_login_in_the_services_url_is_used(cli, index, solve, osv, monkeypatch):
    make_wheel(index.pypi, "six", "1.0")
    solve.locks("six", torch=False)
    osv.login = ("team", "pass word")
    assert audit(cli).code == 3

    monkeypatch.setenv("ENVLOCK_OSV_URL", f"http://team:pass%20word@{osv.host}")

    assert audit(cli).code == 0
