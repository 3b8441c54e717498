"""Lock files, a small index and stand-in evidence, for the tests of upgrades."""

import json

import pytest

from envlock.history.origin import current_origin
from envlock.history.records import save_record
from envlock.image.build.records import BuiltImage, save_build
from envlock.lockfile.disk import read_document
from envlock.model.archs import Arch
from envlock.model.identity import with_seal
from envlock.model.validation import ValidationRecord, Workload, WorkloadRun
from envlock.model.versions import Dotted
from envlock.project.judging import open_locked
from tests.support.images import succeed
from tests.support.index import Index
from tests.support.wheels import LINUX, make_companion, make_library, make_torch, make_wheel

GPUS = {"a100": ("NVIDIA A100-SXM4-80GB", "8.0"), "h100": ("NVIDIA H100 80GB HBM3", "9.0")}
IMAGE_ID = "sha256:" + "1" * 64


def top(torch="2.6.0+cu124", rest="", packages=(), python=None, **pools):
    """The top of a file. Each pool is given as name="GPU@driver"; the default is one of A100s on 535."""
    text = 'name = "trainer"\n'
    for name, pool in (pools or {"a100": "A100@535.104.05"}).items():
        gpus, _, driver = pool.partition("@")
        text += f'\n[[pools]]\nname = "{name}"\ngpus = {json.dumps(gpus.split(","))}\n'
        text += f'driver = "{driver}"  # the oldest\n' if driver else ""
    if packages or python:
        text += f"\n[python]\npackages = {json.dumps(list(packages))}\n"
        text += f'version = "{python}"\n' if python else ""
    text += f'\n[torch]\nversion = "{torch}"\n' if torch else ""
    return f"{text}\n{rest}\n" if rest else text


def solved(cli, text, name="env.lock.toml", flag="--stack-only"):
    path = cli.write(text, name)
    succeed(cli, "solve", "-f", name, flag)
    return path


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def publish_releases(index):
    """torch 2.6.0+cu124 and 2.11.0+cu130 as PyPI has them, with a few packages around them."""
    releases = [
        ("2.6.0", "cu124", "nvidia-cudnn-cu12", "9.1.0.70", "0.21.0", "1.13.1"),
        ("2.11.0", "cu130", "nvidia-cudnn-cu13", "9.19.0.56", "0.26.0", "1.14.0"),
    ]
    for torch, suffix, cudnn, version, vision, sympy in releases:
        needs = [f"{cudnn}=={version}", f"sympy=={sympy}"]
        make_torch(index.pypi, torch, suffix, local=False, requires=needs)
        make_library(index.pypi, cudnn, version, "libcudnn.so.9")
        make_companion(index.pypi, "torchvision", vision, suffix, torch=f"=={torch}", local=False)
        make_wheel(index.pypi, "sympy", sympy)
    make_wheel(index.pypi, "numpy", "2.0.0", tag=LINUX)
    make_wheel(index.pypi, "tokenizers", "0.20.0")
    make_wheel(index.pypi, "transformers", "4.50.0", requires=["tokenizers<0.21", "numpy"])


def publish_newer(index):
    make_wheel(index.pypi, "numpy", "2.1.0", tag=LINUX)
    make_wheel(index.pypi, "tokenizers", "0.22.0")
    make_wheel(index.pypi, "transformers", "5.0.0", requires=["tokenizers>=0.22", "numpy"])


def built(file, image_id=IMAGE_ID, pushed=None):
    """What `build` leaves behind, without the image."""
    project = open_locked(file)
    save_build(project.state_dir, project.lock_id, BuiltImage(project.default_tag, image_id, pushed))


def validated(file, pool="a100", image_id=IMAGE_ID, driver="580.95.05", **fields):
    """What `validate` leaves behind on a host of the pool."""
    project, (gpu, capability) = open_locked(file), GPUS[pool.partition("-")[0]]
    when = current_origin(project.folder).when
    record = ValidationRecord(
        1, project.lock_id, project.default_tag, image_id, f"{pool}-01", when, "works", False, pool, gpu
    )
    record = record._replace(compute_capability=Arch.parse(capability), driver=Dotted(driver))
    save_record(project.state_dir, record._replace(**fields))


def workload(times=(0.100, 0.101, 0.099, 0.102, 0.100), loss=0.5, pool="a100", command=None):
    runs = tuple(WorkloadRun({"loss": loss}, (seconds,) * 3) for seconds in times)
    gpu = GPUS[pool.partition("-")[0]][0]
    return Workload(command, gpu, runs, (), f"{pool}-01", pool, Dotted("580.95.05"))


@pytest.fixture(name="index")
def releases_index(tmp_path_factory, monkeypatch):
    """A loopback index with several releases of torch and of other packages."""
    with Index(tmp_path_factory.mktemp("index") / "root") as served:
        publish_releases(served)
        yield served.use(monkeypatch)


def reseal(path):
    """Make a lock that a test has edited pass for one that `solve` wrote."""
    document = read_document(path)
    path.write_text(document.with_lock(with_seal(document.lock, document.spec)).text)
