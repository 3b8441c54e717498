import pytest

from envlock.locking.bases import base_from_config, base_health, read_base, read_local_base
from envlock.model.bases import Base
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.lock import Lock
from envlock.model.versions import Dotted
from envlock.rules.names.images import describe_image
from envlock.system.http import Http
from envlock.system.settings import Settings
from tests.support.bases import CUDA_ENV, derive, push
from tests.support.servers import Answer, FakeRegistry

AMD = "linux/amd64"
TAG = "12.6.3-base-ubuntu24.04"
STOCK = f"nvidia/cuda:{TAG}"
NVIDIA = {"maintainer": "NVIDIA CORPORATION <cudatools@nvidia.com>"}
PYTHON = {"usr/bin/python3.12": "", "usr/lib/python3.12/asyncio/__init__.py": ""}


@pytest.fixture
def fake():
    with FakeRegistry() as fake:
        fake.settings = Settings(registry_mirror=fake.url, retries=0)
        yield fake


def configured(facts, known=None, **env):
    config = {"config": {"Env": [f"{name}={value}" for name, value in env.items()]}}
    return base_from_config(known or Base("own:1"), config, facts)


@pytest.mark.parametrize(
    ("env", "gates"),
    [
        ({}, ()),
        ({"CUDA_VERSION": "12.6.3.004"}, ("cuda>=12.6",)),
        ({"CUDA_VERSION": "12.6.3", "NVIDIA_REQUIRE_CUDA": ""}, ("cuda>=12.6",)),
        ({"CUDA_VERSION": "12.6.3", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0"}, ("cuda>=9.0",)),
        ({"CUDA_VERSION": "12.6.3", "NVIDIA_REQUIRE_ARCH": "arch>=8.0"}, ("arch>=8.0", "cuda>=12.6")),
        ({"NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS": "base-only"}, ()),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.6", "NVIDIA_DISABLE_REQUIRE": "true"}, ()),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.6", "NVIDIA_DISABLE_REQUIRE": "yes"}, ("cuda>=12.6",)),
    ],
)
def test_gates_are_read_as_the_toolkit_reads_them(facts, env, gates):
    assert configured(facts, **env).gates == gates


def test_what_was_declared_stays_where_the_config_is_silent(facts):
    declared = Base("own:1", cuda=Dotted("12.4"), variant="devel", cudnn=True, distro="ubuntu22.04")
    assert configured(facts, declared) == declared._replace(gates=(), origin="config")
    real = configured(
        facts, declared, CUDA_VERSION="12.8.1", NV_CUDA_CUDART_VERSION="1", NV_LIBCUBLAS_VERSION="1"
    )
    assert (str(real.cuda), real.variant, real.cudnn, real.distro) == (
        "12.8.1",
        "runtime",
        False,
        "ubuntu22.04",
    )


def test_nvidias_own_image_overrides_the_catalog_by_its_config_alone(fake, facts):
    digest = fake.add(TAG, {"NVIDIA_REQUIRE_CUDA": "cuda>=12.9"}, labels=NVIDIA, layers=[{"a": "b"}])
    listed = describe_image(STOCK, AMD, facts)
    base = read_base(listed, AMD, facts, fake.settings)
    assert base == listed._replace(digest=digest, gates=("cuda>=12.9",), origin="config", size=base.size)
    assert len(fake.asked) == 2


def test_any_other_image_is_known_by_its_files_which_are_read_once(fake, facts):
    status = "Package: libc6\nStatus: install ok installed\nVersion: 2.35-0ubuntu3\n"
    lower = {"etc/os-release": 'ID=ubuntu\nVERSION_ID="22.04"', "var/lib/dpkg/status": status, **PYTHON}
    upper = {"./usr/local/cuda-12.6/bin/nvcc": "", "usr/local/cuda-12.6/compat/libcuda.so.560.35": ""}
    fake.add("1", {"PATH": "/usr/bin"}, layers=[lower, upper])
    base = read_base(Base("team/golden:1"), AMD, facts, fake.settings)
    assert (base.distro, str(base.glibc), str(base.python)) == ("ubuntu22.04", "2.35", "3.12")
    assert (base.variant, base.compat, base.cudnn) == ("devel", True, False)
    fake.asked.clear()
    assert read_base(Base("team/golden:1"), AMD, facts, fake.settings) == base
    assert len(fake.asked) == 2


@pytest.mark.parametrize(
    ("path", "layers"),
    [
        ("/opt/bin", [PYTHON]),
        ("/usr/bin", [{"usr/bin/python3.12": ""}]),
        ("/usr/bin", [PYTHON, {"usr/bin/.wh.python3.12": ""}]),
        ("/usr/bin", [PYTHON, {"usr/lib/.wh.python3.12": ""}]),
        ("/usr/bin", [PYTHON, {"usr/bin/.wh..wh..opq": ""}]),
    ],
    ids=["off the PATH", "no standard library", "removed", "its library removed", "hidden"],
)
def test_a_python_that_would_not_run_does_not_count(fake, facts, path, layers):
    fake.add("1", {"PATH": path}, layers=layers)
    assert read_base(Base("own:1", python=Dotted("3.12")), AMD, facts, fake.settings).python is None


def test_a_missing_tag_and_a_failing_registry(fake, facts):
    assert read_base(Base(STOCK), AMD, facts, fake.settings).status == "missing"
    fake.script["."] = Answer(503)
    with pytest.raises(SurroundingsError, match="503"):
        read_base(Base(STOCK), AMD, facts, fake.settings)


def health(base, facts, settings):
    lock = Lock("", Dotted("525"), base.image).with_base(base)
    return {finding.code: finding for finding in base_health(lock, facts, settings)}


def test_a_tag_that_moves_goes_and_is_pruned(fake, facts):
    base = describe_image(STOCK, AMD, facts)._replace(digest=fake.add(TAG))
    assert health(base, facts, fake.settings) == {}
    newer = fake.add(TAG, {"NEW": "1"})
    assert newer in health(base, facts, fake.settings)["base-moved"].message
    del fake.tags[TAG]
    assert "envlock bundle" in health(base, facts, fake.settings)["base-untagged"].fix
    del fake.blobs[base.digest]
    gone = health(base, facts, fake.settings)["base-vanished"]
    assert gone.severity == "error" and "--upgrade image" in gone.fix
    fake.script["."] = Answer(503)
    assert list(health(base, facts, fake.settings)) == ["base-unchecked"]


def test_a_base_that_has_ended_since_it_was_locked(fake, facts):
    ended = next(base for base in facts.bases(AMD) if base.status == "eol")
    assert (
        "--upgrade image" in health(ended._replace(status="supported"), facts, fake.settings)["image-eol"].fix
    )


@pytest.mark.engine
def test_a_real_registry(facts, standin_base):
    base = read_base(Base(standin_base.name), AMD, facts, Settings(engine="absent"))
    assert (base.digest, base.gates) == (standin_base.digest, (CUDA_ENV["NVIDIA_REQUIRE_CUDA"],))
    assert (base.distro, str(base.glibc), str(base.python), base.variant) == (
        "debian12",
        "2.36",
        "3.11",
        "base",
    )


@pytest.mark.engine
@pytest.mark.both_stores
def test_a_base_that_only_the_engine_has_needs_no_registry(fake, facts, engine, local_base):
    name = derive(engine, local_base, "own:local")
    base = read_base(Base(name), AMD, facts, fake.settings)
    assert (base.local_id, base.digest, str(base.python)) == (engine.inspect(name)["Id"], None, "3.11")
    assert read_local_base(Base(name), AMD, facts, fake.settings) == base
    with pytest.raises(Refusal, match="not for linux/arm64"):
        read_base(Base(name), "linux/arm64", facts, fake.settings)
    engine("tag", local_base, name)
    assert list(health(base, facts, fake.settings)) == ["base-moved"]
    # containerd's store gives every image a digest, so only the registry can tell that it was never pushed.
    expected = {"/v2/library/own/manifests/local"} if engine.store == "containerd" else set()
    assert {request.url for request in fake.asked} == expected


@pytest.mark.engine
@pytest.mark.both_stores
def test_a_vanished_base_that_the_engine_still_has_is_a_warning(facts, engine, registry, standin_base):
    base = Base(*push(engine, standin_base.name, f"{registry}/pruned:1"))
    assert health(base, facts, Settings()) == {}
    Http(Settings()).request(
        f"http://{registry}/v2/pruned/manifests/{base.digest}", method="DELETE"
    ).checked()
    assert health(base, facts, Settings())["base-vanished"].severity == "warning"
    assert health(base, facts, Settings(engine="absent"))["base-vanished"].severity == "error"
