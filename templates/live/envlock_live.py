"""Chooses between a team's package as it was installed and its mounted sources. `envlock run` mounts this.

Plain Python is imported from the sources, so that an edit takes effect at once. A compiled package is
imported as it was installed, even from inside its source folder, which lacks the compiled parts.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from typing import Iterator, NamedTuple, Sequence

SITE = Path(__file__).parent


class Sources(NamedTuple):
    folder: str
    compiled: bool


class Finder:
    """`owned` maps the outermost modules of the team's packages to their sources."""

    def __init__(self, owned: dict[str, Sources]) -> None:
        self.owned = owned

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Return the module to use in place of the one that Python would find, or None to leave it be."""
        if name in self.owned:
            return _choose(name, path, self.owned[name])
        if any(name.startswith(f"{module}.") for module in self.owned):
            return _made_by_the_build(name, path)
        return None


def _choose(name: str, path: Sequence[str] | None, sources: Sources) -> ModuleSpec | None:
    usual = PathFinder.find_spec(name, path)
    installed = _find_below(SITE, name)
    source = next(filter(None, (_find_below(root, name) for root in _roots(Path(sources.folder)))), None)

    if sources.compiled:
        return installed if _is_same(usual, source) else None
    if not _is_same(usual, installed):
        return None
    if source is None:
        print(f"envlock: {name} is not in {sources.folder}, so it runs as it was built", file=sys.stderr)
    return source


def _made_by_the_build(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Return a version file or a compiled module that the sources lack. A deleted module stays gone."""
    installed = _find_below(SITE, name)
    if installed is None or PathFinder.find_spec(name, path):
        return None
    if "version" in name.rpartition(".")[2] or str(installed.origin).endswith(".so"):
        return installed
    return None


def _roots(folder: Path) -> Iterator[Path]:
    """Yield the folders in which a project may keep its top-level modules."""
    yield folder / "src"
    yield folder
    yield from sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def _find_below(root: Path, name: str) -> ModuleSpec | None:
    """Return a module or a regular package. A bare folder of its name does not count."""
    spec = PathFinder.find_spec(name, [str(root.joinpath(*name.split(".")[:-1]))])
    return spec if spec and spec.has_location else None


def _is_same(one: ModuleSpec | None, other: ModuleSpec | None) -> bool:
    return bool(one and other and one.origin and other.origin and Path(one.origin).samefile(other.origin))


def _outermost_modules(package: str) -> Iterator[str]:
    """Yield the modules and regular packages that a package installed outside any other of its own."""
    for record in SITE.glob("*.dist-info/RECORD"):
        installed_as = record.parent.name.partition("-")[0]
        if installed_as.lower().replace("_", "-").replace(".", "-") != package:
            continue

        paths = {PurePosixPath(line.partition(",")[0]) for line in record.read_text("utf-8").splitlines()}
        packages = {path.parent for path in paths if path.name == "__init__.py"}
        for module in packages | {path.with_suffix("") for path in paths if path.suffix == ".py"}:
            if packages.isdisjoint(module.parents) and ".." not in module.parts:
                yield ".".join(module.parts)


def install() -> None:
    packages = json.loads(os.environ.get("ENVLOCK_SOURCES", "{}"))
    owned = {
        module: Sources(**sources)
        for package, sources in packages.items()
        for module in _outermost_modules(package)
    }
    sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder(owned))


install()
