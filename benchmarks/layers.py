"""What one upgrade costs an image with real torch, in time and in bytes.

It needs the index, about 40 GB of disk, and a Docker engine of its own: it empties the build cache.
With --registry, it also holds `diff`'s figure against what that registry stores.

usage: python -m benchmarks.layers BASE_IMAGE [--registry HOST:PORT]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import requests

from envlock.image.size import bytes_to_fetch
from envlock.project.judging import open_locked

FILE = """
name = "layers"
pools = [{{ gpus = ["H100"], driver = "580" }}]
torch = {{ source = "pypi", version = "{torch}" }}
python = {{ version = "{python}", packages = {packages} }}
build = {{ torch_compile = true }}

[image]
base = "{base}"
apt = {apt}
copy = [{{ from = "app", to = "/app" }}]

"""
ENVLOCK = (sys.executable, "-m", "envlock")
APT = ["ibverbs-providers"]
PACKAGES = ["torchvision", "transformers", "datasets", "accelerate"]


def output(*command: str | Path) -> str:
    env = os.environ | {"DOCKER_BUILDKIT": "1"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout


def timed(*command: str | Path) -> tuple[str, float]:
    started = time.perf_counter()
    return output(*command), time.perf_counter() - started


def in_common(one: Sequence[object], other: Sequence[object]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def write_project(
    file: Path, base: str, torch: str, apt: list[str], python: str = "3.11", packages: list[str] = PACKAGES
) -> None:
    """Write the project's file above any lock that it has, and at first also the team's code."""
    locked = ""
    if file.exists():
        locked = "".join(file.read_text().partition("[lock]")[1:])
    else:
        (file.parent / "app").mkdir(parents=True)
        (file.parent / "app" / "main.py").write_text("print(1)")
    file.write_text(FILE.format(base=base, torch=torch, apt=apt, python=python, packages=packages) + locked)


class Image:
    """The project as it stands, solved and built."""

    def __init__(self, file: Path, base: str, torch: str, apt: list[str]) -> None:
        write_project(file, base, torch, apt)
        output(*ENVLOCK, "solve", "-f", file)
        said, self.seconds = timed(*ENVLOCK, "build", "-f", file, "--network=host", "--json")
        self.id: str = json.loads(said)["id"]
        self.lock = open_locked(file).lock
        self._config: dict[str, Any] = json.loads(output("docker", "inspect", self.id))[0]

    def share_new_beside(self, other: "Image") -> float:
        """Docker's classic store keeps a layer only under the same layers."""
        shared = in_common(self._config["RootFS"]["Layers"], other._config["RootFS"]["Layers"])
        sizes = output("docker", "history", "--human=false", "--format={{.Size}}", self.id).split()
        # Empty layers have no size in the history, and none lies below the wheels.
        filled = [int(size) for size in reversed(sizes) if int(size)]
        return float(sum(filled[shared:]) / self._config["Size"])

    def pushed_layers(self, registry: str) -> list[tuple[str, int]]:
        name = f"{registry}/layers:{self.id[7:19]}"
        output("docker", "tag", self.id, name)
        output("docker", "push", name)
        accept = {"Accept": "application/vnd.docker.distribution.manifest.v2+json"}
        reply = requests.get(
            f"http://{registry}/v2/layers/manifests/{self.id[7:19]}", headers=accept, timeout=60
        )
        return [(layer["digest"], layer["size"]) for layer in reply.json()["layers"]]


def empty_the_cache() -> None:
    output("docker", "builder", "prune", "--all", "--force")


def upgrades(folder: Path, base: str) -> list[Image]:
    file = folder / "env.lock.toml"
    empty_the_cache()
    images = [Image(file, base=base, torch="2.14.0", apt=APT)]
    print(f"cold build: {images[0].seconds:.1f} s", flush=True)
    steps = {"torch 2.14.1": APT, "one more apt package": [*APT, "less"], "a code edit": [*APT, "less"]}
    for step, apt in steps.items():
        if step == "a code edit":
            (folder / "app" / "main.py").write_text("print(2)")
        images.append(Image(file, base=base, torch="2.14.1", apt=apt))
        seconds, share = images[-1].seconds, images[-1].share_new_beside(images[-2])
        print(
            f"{step}: {seconds:.1f} s ({seconds / images[0].seconds:.0%}), {share:.1%} of the bytes",
            flush=True,
        )
    return images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("--registry")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        images = upgrades(Path(folder), args.base)

    for old, new in pairwise(images[:3]) if args.registry else ():
        before, after = old.pushed_layers(args.registry), new.pushed_layers(args.registry)
        sent = sum(size for _, size in after[in_common(before, after) :])
        print(f"diff says {bytes_to_fetch(old.lock, new.lock)} bytes; the registry sends {sent}", flush=True)


if __name__ == "__main__":
    main()
