import pytest

from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.packages import LockedPackage
from envlock.packages.fit.contents import contents_of
from envlock.packages.index.client import Indexes
from envlock.packages.index.settings import pypi_url, pytorch_url
from envlock.system.settings import Settings, cache_dir, load_settings
from tests.support.index import Index
from tests.support.wheels import LINUX, make_torch, make_wheel, shared_object

pytestmark = pytest.mark.slow

SECRET = "s3cr3t-t0ken"


def stock(index):
    make_torch(index.pytorch("cu126"))
    return make_wheel(
        index.pypi, "fast", "1.0", tag=LINUX, files={"fast.so": shared_object("libcudart.so.12")}
    )


@pytest.mark.parametrize(
    ("place", "fault"),
    [("/simple/fast/", fault) for fault in (401, 429, 503, "hang", "cut", "corrupt")]
    + [("/cu126/torch/", fault) for fault in (401, 403, 429, 503, "hang", "cut", "corrupt")]
    + [(r"fast-.*\.whl", fault) for fault in (404, "corrupt")],
)
def test_a_fault_is_an_error_that_leaves_nothing_behind(index, solve, monkeypatch, place, fault):
    monkeypatch.setenv("ENVLOCK_TIMEOUT", "1" if fault == "hang" else "30")
    stock(index)
    index.faults[place] = fault
    solve.write("fast")
    before = solve.cli.file.read_bytes()

    ran = solve.again()

    assert ran.code == 3, ran.out
    assert solve.cli.file.read_bytes() == before
    assert not list(cache_dir().glob("packages/*"))


@pytest.mark.parametrize("fault", [403, 500, "cut", "corrupt"])
def test_a_fault_while_a_wheel_is_read_is_an_error_and_is_not_cached(index, fault):
    stock(index)
    indexes = Indexes(load_settings())
    (file,) = indexes.files("fast")
    index.faults[r"\.whl"] = fault
    with pytest.raises(SurroundingsError):
        contents_of(file, indexes)
    index.faults.clear()
    assert contents_of(file, indexes).linked == ("libcudart.so.12",)


def test_a_passing_fault_is_retried(index, solve, monkeypatch):
    monkeypatch.setenv("ENVLOCK_RETRIES", "2")
    stock(index)
    index.faults = {"/cu126/torch/": [429, 503], "/simple/fast/": [503]}
    assert solve.locks("fast")["fast"] == "1.0"


def test_an_unreachable_pytorch_index_names_the_setting_and_pypis_best_build(index, solve):
    make_torch(index.pypi, "2.10.0", "cu128", local=False)
    index.faults["^/whl/"] = 502
    solve.write()
    ran = solve.cli("solve", "--no-registry")
    assert ran.code == 3
    assert all(word in ran.err for word in ("2.14.1+cu126", "ENVLOCK_TORCH_INDEX", "2.10.0+cu128"))
    assert solve.locks(torch='source = "pypi"') == {"torch": "2.10.0"}


def test_an_index_that_is_down_names_its_setting(index, solve):
    index.close()
    ran = solve(torch='source = "pypi"')
    assert ran.code == 3 and "ENVLOCK_INDEX_URL" in ran.out


def test_an_index_without_ranges_still_serves_small_wheels(index, solve):
    stock(index)
    index.ranges = False
    solve.locks("fast")
    assert [(package.name, package.cuda.major) for package in solve.lock.audit] == [("fast", 12)]


def test_credentials_reach_the_index_and_no_output_cache_or_other_host(solve, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVLOCK_RETRIES", "0")
    with Index(tmp_path / "index", auth=("ci", SECRET)) as index, Index(index.root) as files:
        stock(index.use(monkeypatch))
        index.faults[r"\.whl"] = files.origin.replace("127.0.0.1", "localhost")
        runs = [solve("fast")]
        index.faults = {"/simple/fast/": 500}
        runs.append(solve.again())
        index.faults = {"/whl/": 500}
        runs.append(solve.again())

    assert [ran.code for ran in runs] == [0, 3, 3]
    assert files.requests and not [headers for _, headers in files.requests if "Authorization" in headers]
    stored = [path for folder in (tmp_path, cache_dir()) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in stored if SECRET.encode() in path.read_bytes()]
    assert not [ran for ran in runs if SECRET in ran.out + ran.err]


def test_a_damaged_cache_is_read_again(index, solve):
    stock(index)
    solve.locks("fast")
    before = solve.cli.file.read_bytes()
    entries = list(cache_dir().glob("packages/*"))
    for number, entry in enumerate(entries):
        entry.write_text(["{", "[1]"][number % 2])
    assert entries and solve.again().code == 0
    assert solve.cli.file.read_bytes() == before


def test_a_damaged_wheel_in_a_wheelhouse_is_bad_input(index, solve):
    wheel = stock(index)
    wheel.write_bytes(wheel.read_bytes()[:100])
    ran = solve("fast", flags=("--wheelhouse", index.root))
    assert ran.code == 2 and "fast" in ran.out


def test_a_download_with_the_wrong_hash_is_refused_and_not_kept(index):
    wheel = stock(index)
    index.hashes = False
    with pytest.raises(Refusal, match="has the hash"):
        Indexes(load_settings()).fetch("fast", LockedPackage("1.0", "pypi", wheel.name, "0" * 64))
    assert not list(cache_dir().rglob("*.whl"))


def test_envlocks_setting_comes_before_uvs_and_uvs_before_pips(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://127.0.0.1:1/pip/\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    assert pypi_url(Settings()) == "http://127.0.0.1:1/pip"
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text('[[index]]\nurl = "http://127.0.0.1:1/uv"\ndefault = true\n')
    assert pypi_url(Settings()) == "http://127.0.0.1:1/uv"
    assert pypi_url(Settings(index_url="http://127.0.0.1:1/own/")) == "http://127.0.0.1:1/own"


def test_pytorchs_index_is_the_one_that_uv_knows_unless_a_mirror_is_set():
    assert pytorch_url(Settings(), "cu135").startswith("https://")
    assert pytorch_url(Settings(), "cu135").endswith("/whl/cu135")
    assert (
        pytorch_url(Settings(torch_index="http://127.0.0.1:1/t/cu118/"), "cu126")
        == "http://127.0.0.1:1/t/cu126"
    )


def test_other_indexes_of_pip_and_uv_supply_nothing_and_are_not_passed_over(index, solve, monkeypatch):
    stock(index)
    other = index.folder("other")
    make_wheel(other, "fast", "9.0")
    for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"):
        monkeypatch.setenv(name, str(other))
    assert solve.locks("fast")["fast"] == "1.0"

    for name in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"):
        with monkeypatch.context() as patch:
            patch.setenv(name, index.url_of("other"))
            assert solve("fast").codes("error") == ["index-not-set"]


@pytest.mark.parametrize(
    "url", ["mirror.invalid/simple", f"ftp://ci:{SECRET}@127.0.0.1/", "http://[::1", "-x"]
)
def test_a_setting_that_is_not_a_url_is_bad_input(url):
    with pytest.raises(InputError, match="not the URL of an index") as raised:
        pypi_url(Settings(index_url=url))
    assert SECRET not in str(raised.value)
