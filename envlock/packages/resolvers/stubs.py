"""Showing a resolver a release by its metadata alone."""

import zipfile
from pathlib import Path

from envlock.lockfile.writer import toml_value
from envlock.packages.index.pages import IndexFile
from envlock.packages.resolvers.resolution import Stub
from envlock.system.downloads import hash_file


def write_stub(stub: Stub, folder: Path) -> IndexFile:
    """Write a wheel that holds nothing but the metadata."""
    stem = f"{stub.name.replace('-', '_')}-{stub.version}"
    headers = ["Metadata-Version: 2.1", f"Name: {stub.name}", f"Version: {stub.version}"]
    headers += [f"Requires-Python: {stub.requires_python}"] if stub.requires_python else []
    headers += [f"Provides-Extra: {extra}" for extra in stub.extras]
    headers += [f"Requires-Dist: {text}" for text in stub.requires]

    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(headers) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    return IndexFile(path.name, str(path), hash_file(path))


def as_uv_settings(stub: Stub) -> list[str]:
    """Return the lines of a uv.toml that take the place of a release's own metadata."""
    lines = [
        "[[dependency-metadata]]",
        f'name = "{stub.name}"',
        f'version = "{stub.version}"',
        f"requires-dist = {toml_value(stub.requires)}",
        f"provides-extra = {toml_value(stub.extras)}",
    ]
    if stub.requires_python:
        lines.append(f"requires-python = {toml_value(stub.requires_python)}")
    return lines
