"""Regenerate the catalog's package_releases.csv and package_wheels.csv from the configured index.

usage: python scripts/measure_packages.py
Only each wheel's directory, its metadata and the start of its binaries are transferred.
"""

import csv

from envlock.catalog.files import SHIPPED
from envlock.model.versions import Dotted
from envlock.packages.fit.contents import contents_of
from envlock.packages.fit.facts import facts_of_wheel
from envlock.packages.fit.listing import wheel_rows
from envlock.packages.fit.run import in_parallel
from envlock.packages.index.client import Indexes
from envlock.packages.index.releases import any_wheel, by_release
from envlock.packages.targets import InstallTarget
from envlock.system.settings import load_settings

# From the releases that go with torch 1.4, or with CUDA 11.
PACKAGES = {
    "bitsandbytes": ">=0.37",
    "onnxruntime-gpu": ">=1.7",
    "torchaudio": ">=0.4",
    "torchcodec": ">=0.1",
    "torchtext": ">=0.9",
    "torchvision": ">=0.5",
    "vllm": ">=0.1",
    "xformers": ">=0.0.16",
}
# Only their pages are read.
LISTED = {
    **dict.fromkeys(["cupy-cuda12x", "cupy-cuda13x", "jax-cuda12-plugin", "jax-cuda13-plugin"], ""),
    "jax": ">=0.4.16",
    "numpy": ">=1.19",
    "tensorflow": ">=2.4",
}
TARGET = InstallTarget(Dotted("3.12"))
WORDS = {True: "yes", False: "no", None: ""}


def rows_of(name: str, indexes: Indexes) -> list[dict[str, str]]:
    releases = by_release(indexes.files(name), PACKAGES[name])
    wheels = {version: file for version, files in releases.items() if (file := any_wheel(files, TARGET))}

    def row(version: str) -> dict[str, str]:
        package = facts_of_wheel(name, version, contents_of(wheels[version], indexes), TARGET)
        return {
            "package": name,
            "version": version,
            "torch": package.torch or "",
            "links_torch": WORDS[package.links_torch],
            "cxx11_abi": WORDS[package.cxx11_abi],
            "cuda": str(package.cuda or ""),
            "cuda_builds": " ".join(map(str, package.cuda_builds)),
            "sass": " ".join(map(str, package.code.sass if package.code else ())),
            "ptx": " ".join(map(str, package.code.ptx if package.code else ())),
            "needs": " ".join(package.needs),
            "source": f"PyPI {wheels[version].name}",
        }

    return list(in_parallel(row, list(reversed(wheels))).values())


def listed(name: str, versions: str, indexes: Indexes) -> list[dict[str, str]]:
    rows = [row._asdict() for row in wheel_rows(name, by_release(indexes.files(name), versions))]
    return [row | {"source": "PyPI's page"} for row in reversed(rows)]


def write(table: str, rows: list[dict[str, str]]) -> None:
    with (SHIPPED / f"{table}.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    indexes = Indexes(load_settings())
    write("package_releases", [row for name in PACKAGES for row in rows_of(name, indexes)])
    write("package_wheels", [row for each in (PACKAGES | LISTED).items() for row in listed(*each, indexes)])
