"""The shipped tables as they are, and their frozen copy."""

import shutil

from envlock.catalog.files import SHIPPED, read_rows
from envlock.catalog.tables import Catalog
from envlock.model.versions import Dotted
from tests.support.catalog import freeze, write_rows


def with_a_new_torch(folder):
    """The shipped catalog, with 2.16's rows repeated as 99.0."""
    shutil.copytree(SHIPPED, folder)
    for table in ("torch_builds", "torch_arch_parser"):
        rows = read_rows(folder / f"{table}.csv")
        added = [row | {"torch": "99.0.0"} for row in rows if row["torch"] == "2.16.0"]
        write_rows(folder / f"{table}.csv", rows + added)
    return folder


def test_a_new_torch_release_is_a_change_of_data_alone(cli, monkeypatch):
    monkeypatch.setattr("envlock.catalog.tables.SHIPPED", with_a_new_torch(cli.folder / "catalog"))

    ran = cli("check", "--gpu", "H100", "--driver", "580", "--torch", "99.0.0+cu132", "--json")

    assert ran.json["verdict"] == "works"


def test_a_new_torch_release_does_not_reach_the_other_tests(tmp_path, facts):
    frozen = freeze(with_a_new_torch(tmp_path / "grown"), tmp_path / "frozen")

    assert Catalog((frozen,)).torch_builds == facts.torch_builds


def test_every_shipped_release_can_be_read_and_has_a_source():
    shipped = Catalog((SHIPPED,))

    assert shipped.torch_builds and shipped.arch_parsers and shipped.bases("linux/amd64")
    for table in ("torch_builds", "torch_pypi", "torch_arch_parser", "images"):
        assert all(row["source"] for row in read_rows(SHIPPED / f"{table}.csv")), table


def test_each_row_is_one_line_in_the_tables_that_are_read_in_part():
    for table in ("gpus", "images", "image_require_cuda"):
        path = SHIPPED / f"{table}.csv"
        assert len(read_rows(path)) == len(path.read_text().splitlines()) - 1


def test_a_table_read_in_part_gives_what_the_whole_gives(tmp_path):
    (tmp_path / "gpus.csv").write_text("name,compute_capability\nTesla T4,8.0\nAcme Z7777,9.0\n")
    (tmp_path / "images.csv").write_text(
        "cuda,distro,variants,status\n12.4.1,ubuntu22.04,,eol\n77.0.0,ubuntu24.04,base,supported\n"
    )
    facts = Catalog((SHIPPED, tmp_path))

    for part in ("4", "100", "titan", "7777"):
        assert facts.gpus_named(part) == [gpu for gpu in facts.gpus if part in gpu.name.lower()] != []
    for platform in ("linux/amd64", "linux/arm64"):
        for cuda in map(Dotted, ("11", "12.4", "13", "77.0.0")):
            whole = [base for base in facts.bases(platform) if base.cuda.starts_with(cuda)]
            assert facts.bases(platform, cuda) == whole != []
            supported = {base.image: base.cuda for base in whole if base.status == "supported"}
            assert facts.supported_images(platform, cuda) == supported
    for version in map(Dotted, ("1.13.1", "2.14.0", "999")):
        later = [build for build in facts.torch_builds if build.version > version]
        assert facts.torch_builds_after(version) == later


def test_no_gpus_own_name_looks_like_an_instance_type():
    assert not [gpu.name for gpu in Catalog((SHIPPED,)).gpus if set(gpu.name) & set("._")]
