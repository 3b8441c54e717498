"""What it costs to build and ship an image with real torch, beside a plain Dockerfile with uv.

It starts its own engines and registry, so it needs root and about 40 GB of disk. Both sides get the same
wheels from a server on loopback, and both compile bytecode. "Nothing" is an empty engine and an empty cache.

usage: python -m benchmarks.shipping classic|containerd [--only plain|local|push ...]
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from uv import find_uv_bin

from benchmarks.process_tree import Spent, adopt_orphans, spend
from envlock.containers.registry.client import Blob, Registry
from envlock.image.render.steps import requirements_text
from envlock.image.size import bytes_to_fetch
from envlock.locking.extensions import sources_of
from envlock.locking.inputs import fetch_build_inputs
from envlock.project import LockedProject
from envlock.project.judging import open_locked
from envlock.system.settings import load_settings
from tests.support.bases import CUDA_ENV, push, root_archive
from tests.support.engine import start_engine
from tests.support.registry import start_registry

ENVLOCK = (sys.executable, "-m", "envlock")
FILE = """
name = "trainer"
pools = [{{ gpus = ["H100"], driver = "580" }}]
torch = {{ source = "pypi", version = "{torch}" }}
build = {{ torch_compile = true }}

[python]
version = "3.11"
packages = ["torchvision", "transformers", "datasets", "accelerate", "{small}"]

[image]
base = "{base}"
repository = "{registry}/trainer"
copy = [{{ from = "app", to = "/app" }}]

"""
PLAIN = """FROM {base}
RUN --mount=source=debs,target=/debs apt-get install -qq -y --no-install-recommends /debs/*.deb
RUN --mount=target=/context /context/uv venv /opt/venv \\
 && /context/uv pip install -p /opt/venv --no-cache --compile --index-url {index} -r /context/requirements.txt
ENV PATH=/opt/venv/bin:$PATH
COPY app /app
"""
# Each is solved from the one before.
VERSIONS = {
    "first": ("2.14.0", "six==1.16.0"),
    "small": ("2.14.0", "six==1.17.0"),
    "torch": ("2.14.1", "six==1.17.0"),
}
# The loader's cache was made from stand-ins, and must be what the real libraries give.
SAME_CACHE = "ldconfig -X -C /tmp/real && cmp /tmp/real /etc/ld.so.cache && ldconfig -p | grep -q libcudnn"
TIME_IMPORT = "import time; start = time.process_time(); import torch; print(time.process_time() - start)"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args: object) -> None:
        pass


class Site:
    """A registry with a stand-in base, three locks on it, and an index with their wheels."""

    def __init__(self, folder: Path, registry: str, store: str) -> None:
        self.folder = folder
        self.registry = registry
        self.store = store
        with start_engine() as docker:
            changes = [f"--change=ENV {name}={json.dumps(value)}" for name, value in CUDA_ENV.items()]
            docker("import", *changes, root_archive(), "base")
            self.base = push(docker, "base", f"{registry}/cuda:base").name
            self._solve(docker.env)

        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder / "index"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.index = f"http://127.0.0.1:{server.server_port}"

    def file(self, name: str) -> Path:
        return self.folder / name / "env.lock.toml"

    @contextmanager
    def empty_runner(self) -> Iterator[dict[str, str]]:
        with start_engine(self.store) as docker, tempfile.TemporaryDirectory(dir=self.folder) as cache:
            os.sync()
            yield {
                **docker.env,
                "ENVLOCK_CACHE_DIR": cache,
                "ENVLOCK_INDEX_URL": self.index,
                "DOCKER_BUILDKIT": "1",
            }

    def build(self, name: str, env: dict[str, str], *flags: str) -> Spent:
        return spend(*ENVLOCK, "build", "-f", self.file(name), "--network=host", "--json", *flags, env=env)

    def _solve(self, engine: dict[str, str]) -> None:
        """Write the locks. With an engine at hand, `solve` pins the apt packages too."""
        locked = ""
        for name, (torch, small) in VERSIONS.items():
            (self.folder / name / "app").mkdir(parents=True)
            (self.folder / name / "app" / "main.py").write_text("print(1)")
            self.file(name).write_text(
                FILE.format(base=self.base, registry=self.registry, torch=torch, small=small) + locked
            )
            spend(*ENVLOCK, "solve", "-f", self.file(name), env=engine)
            locked = "".join(self.file(name).read_text().partition("[lock]")[1:])
            self._publish_wheels(open_locked(self.file(name)))

    def _publish_wheels(self, project: LockedProject) -> None:
        sources = sources_of(project, load_settings())
        for name, pin in project.lock.wheels.items():
            link = self.folder / "index" / name / pin.file
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(sources.wheel(name, pin))


def report(work: str, spent: Spent) -> None:
    print(f"{work}: {spent}, {spent.mebibytes:.0f} MiB", flush=True)


def report_import(side: str, image: str, env: dict[str, str]) -> None:
    run = ("docker", "run", "--rm", "--pull=never", "--network=none", image, "python", "-c", TIME_IMPORT)
    times = [float(spend(*run, env=env).out) for _ in range(3)]
    print(f"{side}, import torch in a new container: {statistics.median(times):.2f} CPU s", flush=True)


def measure_plain(site: Site) -> None:
    lock = open_locked(site.file("first")).lock
    context = site.folder / "plain"
    shutil.copytree(site.folder / "first" / "app", context / "app")
    shutil.copy(find_uv_bin(), context)
    (context / "debs").mkdir()
    inputs = fetch_build_inputs(lock, load_settings())
    for deb in lock.build.apt:
        shutil.copy(inputs[lock.build.final.deb_path(deb)], context / "debs" / f"{deb.name}.deb")
    (context / "requirements.txt").write_text(requirements_text(lock))
    (context / "Dockerfile").write_text(PLAIN.format(base=site.base, index=site.index))

    name = f"{site.registry}/plain"
    with site.empty_runner() as env:
        built = spend("docker", "build", "--quiet", "--network=host", "--tag", name, context, env=env)
        report("plain, from nothing to runnable", built)
        report("plain, from nothing to pushed", built.plus(spend("docker", "push", name, env=env)))
        report_import("plain", name, env)


def measure_local(site: Site) -> None:
    with site.empty_runner() as env:
        # Otherwise it could take the image that was pushed.
        built = site.build("first", env, "--no-cache")
        report("envlock, from nothing to runnable", built)
        tag = json.loads(built.out)["tag"]
        report_import("envlock", tag, env)
        spend(
            "docker",
            "run",
            "--rm",
            "--pull=never",
            "--network=none",
            "--user=0",
            tag,
            "sh",
            "-ec",
            SAME_CACHE,
            env=env,
        )
        (site.folder / "first" / "app" / "main.py").write_text("print(2)")
        report("envlock, a code edit to runnable", site.build("first", env))


def measure_push(site: Site) -> None:
    works = {"first": "from nothing to pushed", "small": "one small package changed", "torch": "torch 2.14.1"}
    layers: dict[str, tuple[Blob, ...]] = {}
    for name, work in works.items():
        with site.empty_runner() as env:
            spent = site.build(name, env, "--push", "--no-load")
        report(f"envlock on an empty runner, {work}", spent)
        image = Registry(json.loads(spent.out)["pushed"], load_settings()).image("linux/amd64")
        assert image
        layers[name] = image.layers

    # A host fetches every layer above the first that changed.
    pairs = enumerate(zip(layers["small"], layers["torch"], strict=False))
    shared = next(number for number, (old, new) in pairs if old != new)
    fetched = sum(layer.size for layer in layers["torch"][shared:])
    stored = sum(layer.size for layer in layers["torch"] if layer not in layers["small"])
    whole = sum(layer.size for layer in layers["torch"])
    estimate = bytes_to_fetch(open_locked(site.file("small")).lock, open_locked(site.file("torch")).lock)
    print(
        f"torch 2.14.1: of {whole} bytes, {stored} are new and a host fetches {fetched}; diff says {estimate}"
    )


def main() -> None:
    parts = {"local": measure_local, "plain": measure_plain, "push": measure_push}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", choices=["classic", "containerd"])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()

    adopt_orphans()
    with tempfile.TemporaryDirectory() as folder, start_registry(Path(folder, "registry")) as registry:
        site = Site(Path(folder), registry, args.store)
        for part in args.only:
            parts[part](site)


if __name__ == "__main__":
    main()
