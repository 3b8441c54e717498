"""Read uv.lock."""

from collections.abc import Collection
from typing import Any, NamedTuple

from envlock.importers.installs import Index, InstallArgument, InstallCommand, install, require_index
from envlock.importers.projects import git_requirement, only_in_extras
from envlock.importers.reading import SEEN, Scope, Text
from envlock.importers.structured import load_toml, origin_of
from envlock.model.errors import InputError
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.project_tools import settle_extras
from envlock.requirements.tables import items, table, texts

Package = dict[str, Any]


class _Needed(NamedTuple):
    """A package that the project needs. `markers` has one for each way to it, and "" for a certain way."""

    package: Package
    markers: list[str]

    @property
    def name(self) -> str:
        return str(self.package.get("name"))


def read_uv_lock(scope: Scope, file: Text, extras: Collection[str]) -> None:
    """Read every package that the project needs on the image's platform, at its locked version."""
    data = load_toml(file)
    if data.get("version") != 1:
        fix = "export it: `uv export > requirements.txt`"
        raise InputError("this is not a uv.lock of version 1", fix, file=file.name)

    packages = [table(package) for package in items(data.get("package"))]
    needed = _needed(scope, packages, extras)
    names = [each.name for each in needed]

    request = InstallCommand(flags={"--force-reinstall"}, weight=SEEN)
    for each in needed:
        origin = origin_of(file, f'name = "{each.name}"')
        if text := _requirement(each, has_rival=names.count(each.name) > 1):
            request.wanted.append(InstallArgument(text, origin))

        if url := table(each.package, "source").get("registry"):
            index = Index(str(url), origin, sole=True)
            if not index.flavour:
                require_index(scope, NamedIndex(index.url, file.name))
            elif each.name == "torch":
                request.indexes.append(index)
    install(scope, request)

    if "torch" not in names and any(package.get("name") == "torch" for package in packages):
        offered = [name for root in _roots(packages) for name in table(root, "optional-dependencies")]
        scope.reading.clues.setdefault("torch", only_in_extras(file, offered or ["or groups"]))


def _requirement(needed: _Needed, has_rival: bool) -> str | None:
    """Return the requirement for a package, or None for the project itself.

    Only a package that is also needed in another version keeps its markers.
    """
    source = table(needed.package, "source")
    if "registry" in source:
        text = f"{needed.name}=={needed.package.get('version')}"
        if has_rival and all(needed.markers):
            text += "; " + " or ".join(f"({marker})" for marker in needed.markers)
        return text
    if "git" in source:
        return git_requirement(needed.name, str(source["git"]))

    place = str(next(iter(source.values()), "."))
    if place == ".":
        return None
    if "://" in place:
        return f"{needed.name} @ {place}"
    return f"./{place}"


def _roots(packages: list[Package]) -> list[Package]:
    """Return the project itself or, failing that, the members of its workspace."""
    local = [package for package in packages if {"editable", "virtual"} & set(table(package, "source"))]
    at_the_top = [package for package in local if "." in table(package, "source").values()]
    return at_the_top or local or packages


def _needed(scope: Scope, packages: list[Package], extras: Collection[str]) -> list[_Needed]:
    """Follow the dependencies from the project, and return the packages that are reached."""
    numbers_of: dict[str, list[int]] = {}
    for number, package in enumerate(packages):
        numbers_of.setdefault(str(package.get("name")), []).append(number)

    markers: dict[int, list[str]] = {}
    followed = set()
    pending = [{**root, "extra": list(extras)} for root in _roots(packages)]
    while pending:
        dependency = pending.pop()
        marker = settle_extras(str(dependency.get("marker", "")), extras)
        if scope.applies(marker) is False:
            continue

        for number in numbers_of.get(str(dependency.get("name")), ()):
            if not _is_meant(packages[number], dependency):
                continue
            markers.setdefault(number, []).append(marker)
            for extra in ("", *texts(dependency.get("extra"))):
                if (number, extra) not in followed:
                    followed.add((number, extra))
                    pending += _dependencies(packages[number], extra)

    return [_Needed(packages[number], list(dict.fromkeys(markers[number]))) for number in sorted(markers)]


def _is_meant(package: Package, dependency: Package) -> bool:
    """Return whether a dependency means this one of the packages of its name."""
    return all(dependency[key] == package.get(key) for key in ("version", "source") if key in dependency)


def _dependencies(package: Package, extra: str) -> list[Package]:
    listed = package.get("dependencies")
    if extra:
        listed = table(package, "optional-dependencies").get(extra)
    return [table(dependency) for dependency in items(listed)]
