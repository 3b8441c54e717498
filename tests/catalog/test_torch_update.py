"""`catalog update` and `learn_torch`, against an index on loopback and against PyPI."""

import shutil
from datetime import date
from types import SimpleNamespace

import pytest

from envlock.catalog.files import SHIPPED, read_rows
from envlock.catalog.tables import Catalog
from envlock.catalog.update.torch import learn_torch
from envlock.catalog.update.torch_wheels import read_torch_build
from envlock.model.archs import Arch
from envlock.model.versions import Dotted
from envlock.system.settings import data_dir, load_settings
from tests.support.index import Index
from tests.support.wheels import make_companion, make_torch, make_wheel

TABLES = ("torch_builds", "torch_pypi", "torch_arch_parser")
PARSER = """
CUDA_GCC_VERSIONS: dict = {'13.0': ((6, 0), (16, 0))}
def _get_cuda_arch_flags():
    named_arches = collections.OrderedDict([('Hopper', '9.0+PTX')])
    supported_arches = ['10.0', '9.0a', '9.0']
    if not _arch_list or _arch_list == "native":
        raise SystemExit
"""
UPDATE = ("catalog", "update", "--no-registry", "--json")


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVLOCK_RETRIES", "0")
    monkeypatch.setattr("envlock.workflows.catalog.date", SimpleNamespace(today=lambda: date(2100, 1, 1)))
    with Index(tmp_path / "index") as index:
        yield index.use(monkeypatch)


def publish(folder, version="9.0.0", suffix="cu132", archs="sm_90 sm_100 compute_100", **options):
    files = {
        "torch/lib/libtorch_python.so": b"sm_\0sm_50\0" + bytes(4070) + b"glued" + archs.encode() + b"\0",
        "torch/utils/cpp_extension.py": PARSER,
    }
    requires = ['nvidia-cudnn-cu13 (==9.30.0.1) ; platform_system == "Linux"', 'triton==1; extra == "x"']
    for python in ("cp313-cp313", "cp314-cp314", "cp314-cp314t"):
        tag = f"{python}-manylinux_2_34_x86_64"
        wheel = make_torch(folder, version, suffix, requires=requires, files=files, tag=tag, **options)
    return wheel


def changed(ran):
    return [(change["action"], change["table"], change["key"]) for change in ran.json["changes"]]


def test_a_new_release_is_learned_judged_and_not_read_twice(cli, index):
    publish(index.pypi, local=False)
    publish(index.pypi, "9.1.0rc1", local=False)
    publish(index.pytorch("cu136"), suffix="cu136", archs="sm_100")
    publish(index.pytorch("cu136"), "9.0.1", suffix="cu136", archs="sm_100 sm_120")
    for version, torch in (("1.0", "==9.0.0"), ("1.1", ">=9"), ("1.2", ">=10")):
        make_companion(index.pypi, "torchvision", version, torch=torch, local=False)
    check = ("check", "--gpu", "A100", "--driver", "595", "--torch", "9.0.0", "--json")
    assert cli(*check).json["verdict"] == "unknown"

    assert ("added", "torch_builds", "9.0.1 cu136 x86_64") in changed(cli(*UPDATE))
    facts = Catalog.load()
    (build,) = (build for build in facts.torch_builds if build.label == "9.0.0+cu132")
    assert (build.sass, build.ptx) == ((Arch(9, 0), Arch(10, 0)), (Arch(10, 0),))
    assert (build.pythons, build.glibc) == ((Dotted("3.13"), Dotted("3.14")), Dotted("2.34"))
    assert (build.on_pypi, build.cudnn, build.torchvision) == (True, "9.30.0.1", "1.0")
    assert facts.arch_parsers[Dotted("9.0.0")].names == (("Hopper", "9.0+PTX"),)
    assert cli(*check).json["verdict"] == "fails"

    index.requests.clear()
    again = cli(*UPDATE)
    assert (again.code, changed(again)) == (0, [])
    assert [path for path, _ in index.requests if path.endswith(".whl") and "9.0.0+cu136" not in path] == []


def test_a_planned_build_is_confirmed_by_its_wheel(cli, index):
    publish(index.pytorch("cu126"), "2.14.1", "cu126", "sm_80 sm_90")
    index.faults["/cu13"] = 403
    ran = cli(*UPDATE, "--source", "pytorch")
    assert ("changed", "torch_builds", "2.14.1 cu126 x86_64") in changed(ran)
    (fact,) = cli("catalog", "torch", "2.14.1+cu126", "x86_64", "--json").json["facts"]
    assert (fact["values"]["published"], fact["values"]["sass"]) == ("yes", "8.0 9.0")
    assert fact["sources"][0].startswith("PyTorch's index torch-2.14.1+cu126")


def test_a_mirror_with_few_pythons_takes_none_away(cli, index):
    make_torch(index.pypi, "2.8.0", "cu128", local=False, tag="cp399-cp399-manylinux_2_28_x86_64")
    (change,) = cli(*UPDATE, "--source", "pypi").json["changes"]
    assert change["cells"] == {"pythons": "3.9 3.10 3.11 3.12 3.13 3.13t 3.99"}


def test_rows_that_people_wrote_stay_and_a_dry_run_writes_nothing(cli, index):
    publish(index.pypi, local=False)
    own = cli.write(
        "torch,suffix,platform,sass,ticket\n1.0.0,cu100,x86_64,7.0,ML-7\n", "team/torch_builds.csv"
    )
    update = (*UPDATE, "--source", "pypi", "--into", "team")
    assert changed(cli(*update, "--dry-run"))
    assert [path.name for path in own.parent.iterdir()] == [own.name]
    cli(*update)
    assert [(row["torch"], row["ticket"]) for row in read_rows(own)] == [("1.0.0", "ML-7"), ("9.0.0", "")]
    assert not data_dir().exists()


def test_a_bad_wheel_is_passed_over_and_unstated_archs_stay_unknown(cli, index):
    make_torch(index.pypi, "9.0.0", "cu132", local=False)
    make_torch(index.pypi, "9.1.0", "cu132", local=False).write_bytes(b"not a zip" * 9)
    ran = cli(*UPDATE, "--source", "pypi")
    assert (ran.code, ran.codes()) == (0, ["catalog-wheel-unreadable"] * 2)
    assert (Catalog.load().torch_builds[0].label, Catalog.load().torch_builds[0].sass) == (
        "9.0.0+cu132",
        None,
    )


def test_one_source_that_fails_is_a_warning_and_all_are_an_error(cli, index):
    publish(index.pypi, local=False)
    index.faults["/whl/"] = 503
    ran = cli(*UPDATE)
    assert (ran.code, ran.codes(), ran.json["sources"]) == (0, ["catalog-source-unreachable"], ["pypi"])
    assert [row["facts"] for row in read_rows(data_dir() / "catalog/refreshed.csv")] == ["pypi"]
    index.faults["/simple/"] = 503
    assert cli(*UPDATE).code == 3


def test_a_cut_reply_keeps_what_was_learned_and_does_not_count_as_fresh(cli, index):
    publish(index.pypi, "9.1.0", local=False)
    publish(index.pypi, "9.0.0", local=False)
    index.faults["torch-9.0.0"] = "cut"
    assert cli(*UPDATE, "--source", "pypi").code == 3
    assert [row["torch"] for row in read_rows(data_dir() / "catalog/torch_builds.csv")] == ["9.1.0"]
    assert not (data_dir() / "catalog/refreshed.csv").exists()


def test_solve_reads_a_pinned_torch_that_the_catalog_lacks_and_judges_it(cli, index):
    publish(index.pypi, local=False)
    make_wheel(index.pypi, "nvidia-cudnn-cu13", "9.30.0.1")
    text = '[[pools]]\ngpus = ["H100"]\n[torch]\nversion = "9.0.0"\n'
    cli.write(text)
    ran = cli("solve", "--no-registry", "--json")
    assert (ran.code, ran.json["lock"]["torch"], ran.json["lock"]["suffix"]) == (0, "9.0.0", "cu132"), ran.out
    assert cli("solve", "--check").code == cli("solve", "--stack-only").code == 0
    cli.write(text.replace("H100", "P100"))
    assert cli("solve", "--no-registry").code == 1


def test_learning_a_pinned_torch(index):
    publish(index.pypi, local=False)
    wheel = publish(index.pytorch("cu136"), suffix="cu136")

    def learned(version, suffix, platform="linux/amd64", **options):
        return [build.label for build in learn_torch(version, suffix, platform, load_settings(), **options)]

    assert learned("==9.0.0", None) == learned("==9.0.*", "cu132") == ["9.0.0+cu132"]
    assert not any(path.startswith("/whl") for path, _ in index.requests)
    assert learned("==9.0.0", "cu136") == [read_torch_build(wheel).label] == ["9.0.0+cu136"]
    assert learned("==9.0.0", "cu136", pypi_only=True) == learned("==9.9.9", None) == []
    assert learned("==9.0.0", None, "linux/arm64") == []
    assert not data_dir().exists()


@pytest.mark.pypi
def test_the_newest_torch_comes_back_from_pypi(cli, facts, monkeypatch):
    newest = str(next(build.version for build in facts.torch_builds if build.on_pypi))
    shipped = shutil.copytree(SHIPPED, cli.folder / "shipped")
    for table in TABLES:
        lines = (SHIPPED / f"{table}.csv").read_text().splitlines(keepends=True)
        (shipped / f"{table}.csv").write_text("".join(x for x in lines if not x.startswith(f"{newest},")))
    monkeypatch.setattr("envlock.catalog.tables.SHIPPED", shipped)

    def known(catalog):
        builds = [build for build in catalog.torch_builds if str(build.version) == newest and build.on_pypi]
        rows = [row for table in TABLES[1:] for row in catalog.rows(table) if row["torch"] == newest]
        cells = [{name: row[name] for name in row if name not in ("source", "note")} for row in rows]
        return builds, cells

    assert known(Catalog.load()) == ([], [])
    assert cli(*UPDATE, "--source", "pypi", "--torch", f"<={newest}").code == 0
    assert known(Catalog.load()) == known(facts)
