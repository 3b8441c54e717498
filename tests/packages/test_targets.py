import pytest
from packaging.tags import compatible_tags, cpython_tags

from envlock.model.versions import Dotted
from envlock.packages.fit.listing import wheel_rows
from envlock.packages.index.pages import IndexFile
from envlock.packages.targets import InstallTarget

TARGET = InstallTarget(Dotted("3.12"), "linux/amd64", Dotted("2.28"))


def test_wheels_rank_in_the_order_that_packaging_gives():
    platforms = ["manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64", "linux_x86_64"]
    tags = [*cpython_tags((3, 12), ["cp312"], platforms), *compatible_tags((3, 12), "cp312", platforms)]
    ranks = [TARGET.rank(f"x-1.0-{tag}.whl") for tag in tags]
    assert ranks == sorted(set(ranks))


@pytest.mark.parametrize(
    "tag",
    [
        "cp312-cp312-manylinux_2_31_x86_64",
        "cp312-cp312-manylinux_2_28_aarch64",
        "cp312-cp312-musllinux_1_2_x86_64",
        "cp312-cp312t-manylinux_2_28_x86_64",
        "cp313-abi3-manylinux_2_28_x86_64",
        "py2-none-any",
    ],
)
def test_wheels_that_do_not_install(tag):
    assert TARGET.rank(f"x-1.0-{tag}.whl") is None


@pytest.mark.parametrize(("glibc", "minor"), [("2.27", 17), ("2.30", 28), ("2.35", 35), ("2.43", 40)])
def test_uv_is_never_told_of_a_newer_glibc_than_the_images(glibc, minor):
    assert (
        InstallTarget(Dotted("3.12"), "linux/arm64", Dotted(glibc)).uv_platform
        == f"aarch64-manylinux_2_{minor}"
    )


@pytest.mark.parametrize(
    ("tags", "requires", "x86_64", "aarch64"),
    [
        (
            ["cp310-cp310-manylinux_2_28_x86_64", "cp311-cp311-manylinux2014_x86_64"],
            None,
            "2.17: 3.10 3.11",
            "",
        ),
        (["cp39-abi3-manylinux_2_31_aarch64", "cp39-abi3-win_amd64"], None, "", "2.31: 3.9+"),
        (["py3-none-any"], ">= 3.11", "2.5: 3.11+", "2.5: 3.11+"),
        (["py3-none-linux_x86_64"], ">=3.9.2,<3.11", "2.5: 3.9 3.10", ""),
    ],
)
def test_a_page_tells_where_a_release_installs(tags, requires, x86_64, aarch64):
    files = [IndexFile(f"a-1-{tag}.whl", "", requires_python=requires) for tag in tags]
    (row,) = wheel_rows("a", {"1": files, "2": [IndexFile("a-2.tar.gz", "")]})
    assert (row.x86_64, row.aarch64) == (x86_64, aarch64)
