"""A build with an empty cache, beside an earlier release's and a plain Dockerfile's of the same contents.

It needs a Docker engine of its own, as it empties the build cache, and a base that has the Python asked for.
The index is that of envlock's settings. The sides take turns, and each image is removed after it is timed.

usage: python -m benchmarks.cold_build BASE_IMAGE [--released ENVLOCK] [--rounds N] [--torch ...]
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import requests
from uv import find_uv_bin

from benchmarks.layers import APT, ENVLOCK, PACKAGES, empty_the_cache, output, timed, write_project
from envlock.project.judging import open_locked
from envlock.system.settings import load_settings

PLAIN = """FROM {base}
RUN apt-get update && apt-get install -y --no-install-recommends {apt}
COPY uv requirements.txt /
RUN --mount=type=secret,id=ca /uv venv /opt/venv \\
 && SSL_CERT_FILE=/run/secrets/ca /uv pip install -p /opt/venv --no-cache --compile {index} \\
    -r /requirements.txt
"""

Build = Callable[[], tuple[str, float]]


def by_envlock(envlock: tuple[str, ...], file: Path) -> tuple[str, float]:
    said, seconds = timed(*envlock, "build", "-f", file, "--network=host", "--json")
    return json.loads(said)["id"], seconds


def by_plain_dockerfile(file: Path, folder: Path) -> Build:
    settings = load_settings()
    lock = open_locked(file).lock
    output(*ENVLOCK, "render", "-f", file)
    folder.mkdir()
    shutil.copy(file.with_name("requirements.txt"), folder)
    shutil.copy(find_uv_bin(), folder)
    text = PLAIN.format(
        base=lock.base_image,
        apt=" ".join(lock.build.final.apt_wanted),
        index=f"--index-url {settings.index_url}" if settings.index_url else "",
    )
    (folder / "Dockerfile").write_text(text)
    secret = f"--secret=id=ca,src={settings.certificates or requests.certs.where()}"
    return partial(timed, "docker", "build", "--quiet", "--network=host", secret, folder)


def builds_in(folder: Path, args: argparse.Namespace) -> dict[str, Build]:
    builds: dict[str, Build] = {}
    releases = {"envlock": ENVLOCK} | ({"released": (args.released,)} if args.released else {})
    for side, envlock in releases.items():
        file = folder / side / "env.lock.toml"
        write_project(file, args.base, args.torch, APT, args.python, args.packages)
        output(*envlock, "solve", "-f", file)
        builds[side] = partial(by_envlock, envlock, file)
    return builds | {"plain uv": by_plain_dockerfile(folder / "envlock" / "env.lock.toml", folder / "plain")}


def cold(build: Build) -> float:
    empty_the_cache()
    os.sync()
    image, seconds = build()
    output("docker", "rmi", "--force", image.strip())
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("--released", help="the command of an earlier envlock")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch", default="2.14.0")
    parser.add_argument("--python", default="3.11")
    parser.add_argument("--packages", nargs="+", default=PACKAGES)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        builds = builds_in(Path(folder), args)
        times: dict[str, list[float]] = {side: [] for side in builds}
        for _ in range(args.rounds):
            for side, build in builds.items():
                times[side].append(cold(build))
                print(f"{side}: {times[side][-1]:.1f} s", flush=True)
    medians = ", ".join(f"{side} {statistics.median(each):.1f} s" for side, each in times.items())
    print(f"medians on {len(os.sched_getaffinity(0))} cores: {medians}")


if __name__ == "__main__":
    main()
