import hashlib
import sys

import pytest

from tests.support.index import Index
from tests.support.wheels import make_companion, make_library, make_torch, make_wheel

pytestmark = pytest.mark.slow

H100 = {"gpu": "H100", "driver": "580"}
HERE = "{}.{}".format(*sys.version_info)


def test_the_wheel_is_the_one_for_the_images_python_and_glibc(index, solve):
    make_torch(index.pytorch("cu126"))
    tags = ["cp312-cp312-manylinux_2_17_x86_64", "cp310-cp310-manylinux_2_17_x86_64", "py3-none-any"]
    tags += ["cp310-cp310-manylinux_2_39_x86_64", "cp310-cp310-manylinux_2_17_aarch64"]
    requires = ['old; python_version < "3.11"', 'new; python_version >= "3.11"']
    files = {tag: make_wheel(index.pypi, "fast", "1.0", tag=tag, requires=requires) for tag in tags}
    make_wheel(index.pypi, "old", "1.0")

    versions = solve.locks("fast", python="3.10", more='[image]\ndistro = "ubuntu22.04"')

    assert versions == {"fast": "1.0", "old": "1.0", "torch": "2.14.1+cu126"}
    locked, file = solve.lock.packages["fast"], files["cp310-cp310-manylinux_2_17_x86_64"]
    assert (locked.file, locked.sha256) == (file.name, hashlib.sha256(file.read_bytes()).hexdigest())
    assert solve.lock.packages["old"].via == ("fast",)
    assert "127.0.0.1" not in solve.cli.file.read_text()


def test_only_torchs_family_comes_from_pytorchs_index_even_when_it_is_pulled_in(index, solve):
    theirs = index.pytorch("cu126")
    make_torch(theirs, requires=["filelock", "nvidia-cudnn-cu12==9.10.2.21"])
    make_companion(theirs, "torchvision", "0.29.1", torch=">=2.14")
    make_companion(theirs, "torchvision", "0.29.2", torch=">=2.14")
    make_wheel(theirs, "filelock", "99.0")
    make_wheel(index.pypi, "filelock", "3.0")
    make_library(index.pypi, "nvidia-cudnn-cu12", "9.10.2.21", "libcudnn.so.9")
    make_companion(index.pypi, "torchvision", "0.30.0", "cu132", local=False)
    make_wheel(index.pypi, "timm", "1.0", requires=["torchvision"])

    solve.locks("timm")

    assert {name: (p.version, p.index, p.via_torch) for name, p in solve.lock.packages.items()} == {
        "filelock": ("3.0", "pypi", True),
        "nvidia-cudnn-cu12": ("9.10.2.21", "pypi", True),
        "timm": ("1.0", "pypi", False),
        "torch": ("2.14.1+cu126", "pytorch", True),
        "torchvision": ("0.29.1+cu126", "pytorch", True),
    }
    assert not [path for path, _ in index.requests if path.startswith("/whl") and "filelock" in path]


def test_locked_versions_stay_until_they_are_upgraded(index, solve):
    make_torch(index.pytorch("cu126"))
    for name in ("one", "two"):
        make_wheel(index.pypi, name, "1.0")
    solve.locks("one", "two")
    before = solve.cli.file.read_bytes()
    make_wheel(index.pypi, "one", "2.0")
    make_wheel(index.pypi, "two", "2.0")
    make_wheel(index.pypi, "two", "1.0", tag="cp312-cp312-manylinux_2_17_x86_64")

    assert solve.again().code == 0
    assert solve.cli.file.read_bytes() == before
    solve.again("--upgrade", "One")
    assert (solve.versions["one"], solve.versions["two"]) == ("2.0", "1.0")
    solve.again("--upgrade", "all")
    assert solve.versions["two"] == "2.0"


def test_a_locked_file_whose_hash_changed_is_refused(index, solve):
    make_torch(index.pytorch("cu126"))
    make_wheel(index.pypi, "one", "1.0")
    solve.locks("one")
    make_wheel(index.pypi, "one", "1.0", files={"one.py": "other"})

    assert solve.again().codes("error") == ["hash-mismatch"]
    assert solve.again("--upgrade", "one").code == 0


def test_a_build_that_the_index_lacks_is_stepped_over(index, solve):
    make_torch(index.pytorch("cu126"), "2.14.1", tag="cp311-cp311-manylinux_2_28_x86_64")
    make_torch(index.pytorch("cu126"), "2.13.0")
    ran = solve()
    assert solve.versions == {"torch": "2.13.0+cu126"}
    assert "the index has no such wheel for Python 3.12" in ran.out


def test_pypis_builds_are_stepped_over_too_and_a_merged_mirrors_other_suffixes_are_not_taken(index, solve):
    make_torch(index.pypi, "2.14.1", "cu130", local=False)
    make_torch(index.pypi, "2.14.1", "cu126")
    assert solve.locks(**H100, torch='source = "pypi"') == {"torch": "2.14.1"}
    assert (solve.lock.suffix, solve.lock.packages["torch"].index) == ("cu130", "pypi")


def test_no_build_at_all_is_refused(index, solve):
    ran = solve(torch='version = ">=2.14"')
    assert (ran.code, ran.codes("error")) == (1, ["no-wheel"])


def test_a_package_that_pins_torch_gets_its_newest_release_and_its_own_torch(index, solve):
    for version, suffix in [("2.16.0", "cu132"), ("2.13.0", "cu130")]:
        make_torch(index.pypi, version, suffix, local=False)
    make_wheel(index.pypi, "server", "0.1", requires=["torch>=2.0"])
    make_wheel(index.pypi, "server", "9.0", requires=["torch==2.13.0"])

    ran = solve("server", **H100, torch='source = "pypi"')

    assert solve.versions == {"server": "9.0", "torch": "2.13.0"}
    assert "with server 9.0, the newest torch is 2.13.0" in ran.out


def test_a_wheelhouse_replaces_every_index_and_limits_the_builds(index, solve, tmp_path):
    house = tmp_path / "wheel house"
    make_torch(house, "2.11.0", "cu130", local=False, requires=["filelock"])
    make_wheel(house, "filelock", "3.0")
    flags = ("--wheelhouse", house)

    assert solve.locks(**H100, flags=flags) == {"filelock": "3.0", "torch": "2.11.0"}
    assert (solve.lock.suffix, solve.lock.packages["torch"].index) == ("cu130", "pypi")
    missing = solve("absent", **H100, flags=flags)
    assert missing.codes("error") == ["package-not-found"] and "the wheelhouse" in missing.out
    unsuitable = solve(flags=flags)
    assert unsuitable.codes("error") == ["no-wheel"] and "torch-2.11.0-" in unsuitable.out
    assert index.requests == []


def test_a_wheel_rebuilt_in_a_wheelhouse_is_read_again(solve, tmp_path):
    house, flags = tmp_path / "house", ("--wheelhouse", "house", "--upgrade", "all")
    make_wheel(house, "base", "1.0")
    make_wheel(house, "ours", "1.0")
    solve.locks("base", "ours", torch=False, flags=flags)
    wheel = make_wheel(house, "ours", "1.0", requires=["base"])
    solve.again(*flags)
    assert solve.lock.packages["base"].via == ("ours",)
    assert solve.lock.packages["ours"].sha256 == hashlib.sha256(wheel.read_bytes()).hexdigest()


def test_a_wheelhouses_torch_is_taken_for_what_it_is_and_not_for_its_name(solve, tmp_path):
    make_torch(tmp_path / "house", "2.11.0", "cpu", local=False)
    assert solve(**H100, flags=("--wheelhouse", "house")).codes("error") == ["no-wheel"]


def test_a_lock_from_the_indexes_is_unchanged_by_a_wheelhouse_of_the_same_files(index, solve):
    make_torch(index.pytorch("cu126"), requires=["filelock"])
    make_wheel(index.pypi, "filelock", "3.0")
    solve.locks()
    before = solve.lock.packages
    assert solve.again("--wheelhouse", index.root).code == 0
    assert solve.lock.packages == before


def test_the_teams_index_comes_first_and_is_named_in_the_lock(index, solve, tmp_path, monkeypatch):
    make_torch(index.pytorch("cu126"))
    make_wheel(index.pypi, "ours", "99.0")
    with Index(tmp_path / "team", auth=("ci", "p@ss word"), html_only=True, hashes=False) as team:
        wheel = make_wheel(team.pypi, "ours", "1.0")
        monkeypatch.setenv("ENVLOCK_EXTRA_INDEXES", f"team={team.url}")
        solve.locks("ours")
    locked = solve.lock.packages["ours"]
    assert (locked.version, locked.index) == ("1.0", "team")
    assert locked.sha256 == hashlib.sha256(wheel.read_bytes()).hexdigest()


def test_an_arm_build_whose_archs_the_catalog_lacks_is_read_from_its_wheel(index, solve):
    library = {"torch/lib/libtorch_python.so": b"\0sm_90 sm_100\0"}
    tag = "cp312-cp312-manylinux_2_28_aarch64"
    make_torch(index.pytorch("cu128"), "2.7.1", "cu128", files=library, tag=tag)
    solve.locks(gpu="GH200", driver="570", torch='version = "2.7.1+cu128"')
    assert [arch.sm for arch in solve.lock.wheel.sass] == ["sm_90", "sm_100"]


def test_packages_that_conflict_are_refused_without_trying_other_builds(index, solve):
    make_torch(index.pytorch("cu126"))
    make_wheel(index.pypi, "base", "1.0")
    make_wheel(index.pypi, "one", "1.0", requires=["base>=2"])
    ran = solve("one")
    assert ran.codes("error") == ["packages-conflict"] and "base>=2" in ran.out
    assert not [path for path, _ in index.requests if "/cu12" in path and "/cu126/" not in path]


def test_an_environment_without_torch(index, solve):
    make_wheel(index.pypi, "plain", "1.0")
    make_wheel(index.pypi, "lightning", "1.0", requires=["torch"])
    make_torch(index.pypi, local=False)
    assert solve.locks("plain[typo]", torch=False) == {"plain": "1.0"}
    assert "package-extra-missing" in solve.again().codes("warning")
    assert solve("lightning", torch=False).codes("error") == ["torch-required"]


def test_pip_tools_gives_the_same_lock_as_uv(index, solve):
    pytest.importorskip("piptools")
    make_torch(index.pytorch("cu126"), requires=["filelock"])
    make_companion(index.pytorch("cu126"), "torchvision", "0.29.1", torch=">=2.14")
    make_companion(index.pypi, "torchvision", "0.29.2", "cu132", local=False)
    make_wheel(index.pypi, "filelock", "3.0")
    solve.locks("torchvision", python=HERE, flags=("--resolver", "pip-tools"))
    theirs = solve.lock.packages
    solve.again("--upgrade", "all")
    assert solve.lock.packages == theirs and len(theirs) == 3


def test_pip_tools_is_refused_for_another_python(index, solve):
    make_torch(index.pytorch("cu126"))
    ran = solve(python="3.10", flags=("--resolver", "pip-tools"))
    assert ran.code == 2 and "pip-tools" in ran.out
