"""`solve` takes a wheel's libraries from the dynamic sections of its binaries, and from no other string."""

import random

import pytest

from envlock.packages.cache import remember
from envlock.packages.fit.footprint import Footprint
from envlock.system.downloads import hash_file
from tests.support.wheels import LINUX, make_wheel, shared_object

pytestmark = pytest.mark.slow

NO_TORCH = {"torch": False, "gpu": "H100", "driver": "580"}
MIB = 2**20


def noise(size):
    return random.Random(1).randbytes(size)


def native(index, name, binary):
    return make_wheel(index.pypi, name, "1.0", files={f"{name}/_core.abi3.so": binary}, tag=LINUX)


def test_a_symbol_version_that_looks_like_a_library_is_none(solve, index):
    names = ["libsndfile.so.1.0", "libcudart.so.13"]
    native(index, "sound", shared_object("libc.so.6", symbols=names) + noise(MIB))

    ran = solve("sound", **NO_TORCH)

    assert (ran.code, ran.codes("warning")) == (0, [])
    assert not solve.lock.audit


def test_a_very_large_binary_gets_its_libgomp_and_is_fetched_once_in_few_requests(solve, index):
    # As after patchelf: the table at the start is out of date, and the one in force lies far behind it.
    stale = b"\0libc.so.6\0libstale.so.1\0\xff"
    binary = shared_object("libgomp.so.1", "libcudart.so.12", "libc.so.6", code=stale + noise(40 * MIB))
    wheel = native(index, "booster", binary + noise(20 * MIB))

    ran = solve("booster", **NO_TORCH)

    assert (ran.code, ran.codes("warning")) == (0, [])
    assert list(solve.lock.system) == ["libgomp1"]
    assert solve.lock.audit[0].cuda.major == 12
    ours = [path for path, headers in index.requests if "envlock" in headers["User-Agent"]]
    assert ours.count(f"/simple/{wheel.name}") < 25
    assert index.sent[f"/simple/{wheel.name}"] < 50 * MIB


def test_a_library_in_the_wheel_is_followed_though_its_version_holds_a_letter(solve, index):
    own = "libcrypto-bdaed0ea.so.1.1.1k"
    files = {"av/_core.abi3.so": shared_object(own), f"av.libs/{own}": shared_object("libgomp.so.1")}
    make_wheel(index.pypi, "av", "1.0", files=files, tag=LINUX)

    assert solve("av", **NO_TORCH).codes("warning") == []
    assert list(solve.lock.system) == ["libgomp1"]


def test_what_an_earlier_envlock_guessed_is_not_recalled(solve, index):
    wheel = native(index, "booster", shared_object("libgomp.so.1"))
    remember(Footprint, f"{hash_file(wheel)} True", Footprint(links=("libsndfile.so.1.0",)))

    assert solve("booster", **NO_TORCH).codes("warning") == []
    assert list(solve.lock.system) == ["libgomp1"]
