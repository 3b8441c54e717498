"""Which modules a package installs, read from the list of its files."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

from .installed import Distribution

_MODULE_FILE = re.compile(r"(?P<module>(?:(?!\d)\w+/)*(?!\d)\w+)(?:\.pyc?|(?P<tag>\.[\w-]+)?\.so)")
# What wheels ship by accident, or keep to themselves.
_NOT_ITS_OWN = re.compile(r"_.*|tests?|testing|docs?|examples?|scripts?|benchmarks?|setup|conftest|tools|bin")
_DECORATION = re.compile(r"^(?:python|py)-|-(?:python|py|gpu|headless|cu(?:da)?\d+x?)\b")


class TopLevel(NamedTuple):
    """The modules to import. With `any_will_do`, they are the parts of a namespace, which may be optional."""

    modules: list[str]
    any_will_do: bool = False


def top_level(dist: Distribution, is_the_teams: bool) -> TopLevel:
    """Return the modules that show whether a package imports.

    Beside the module of its own name, a public package may have others that need an extra (black has blackd).
    All of a team's own modules count.
    """
    modules = set(_modules(dist))
    outermost = sorted(module for module in modules if modules.isdisjoint(_parents(module)))
    named = _named_like(dist.name, modules, outermost)
    public = [module for module in outermost if not any(map(_NOT_ITS_OWN.fullmatch, module.split(".")))]

    if is_the_teams:
        return TopLevel(list(dict.fromkeys([*named, *public])))
    if named:
        return TopLevel(named)
    if at_the_top := [module for module in public if "." not in module]:
        return TopLevel(at_the_top)
    return TopLevel(sorted(public, key=lambda module: module.count(".")), any_will_do=True)


def _modules(dist: Distribution) -> Iterator[str]:
    """Yield the dotted name of every module and regular package that a package installs."""
    # A .pth file can put a folder below site-packages on the search path.
    site = f"{dist.info.parent}/"
    entries = (f"{Path(entry).resolve()}/" for entry in sys.path)
    roots = [entry[len(site) :] for entry in entries if entry.startswith(site)]

    for path, _, _ in dist.files():
        root = max((root for root in roots if path.startswith(root)), key=len, default="")
        match = _MODULE_FILE.fullmatch(path[len(root) :])
        if not match:
            continue

        parts = match["module"].split("/")
        is_plain_library = path.endswith(".so") and not match["tag"] and parts[-1].startswith("lib")
        if parts[-1] == "__init__":
            parts.pop()
        if parts and not is_plain_library:
            yield ".".join(parts)


def _parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def _named_like(package: str, modules: set[str], outermost: list[str]) -> list[str]:
    """Return the module that bears a package's name, such as pyannote.audio or google.protobuf, if any."""

    def as_package(module: str) -> str:
        return re.sub(r"[._]+", "-", module.lower())

    for name in (package, _DECORATION.sub("", package)):
        found = sorted(module for module in modules if as_package(module) == name)
        found += [module for module in outermost if as_package(module.rpartition(".")[2]) == name]
        if found:
            return [min(found, key=lambda module: module.count("."))]
    return []
