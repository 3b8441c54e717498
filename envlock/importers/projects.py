"""Read a Python project: its pyproject.toml or setup.py, and the lock file of uv, Poetry or PDM."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from envlock.importers.conda import python_clue
from envlock.importers.installs import Index, InstallArgument, InstallCommand, install, require_index
from envlock.importers.reading import INFERRED, SEEN, Clue, Reading, Scope, Text, untold
from envlock.importers.structured import load_toml, origin_of
from envlock.model.direct import is_direct
from envlock.model.errors import InputError
from envlock.model.requirement import parse_requirement
from envlock.model.secrets import without_credentials
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.metadata import read_metadata
from envlock.requirements.own_project import for_extras
from envlock.requirements.places import place_in
from envlock.requirements.poetry import required_by_poetry
from envlock.requirements.project_tools import ProjectTools, settle_extras
from envlock.requirements.stated import Stated
from envlock.requirements.tables import items, table

ONLY_IN_A_PROJECT = "it holds only in the project that python.project names"


def add_project(
    scope: Scope, request: InstallCommand, file: Text, extras: Collection[str], *, by_pip: bool = False
) -> None:
    """Add a project's requirements to a request.

    pip reads a project's requirements, and not the indexes that uv or Poetry are told of.
    """
    data = load_toml(file)
    project = table(data, "project")
    poetry = table(data, "tool", "poetry")
    optional = table(project, "optional-dependencies")
    texts = items(project.get("dependencies")) + [
        text for name in extras for text in items(optional.get(name))
    ]
    request.wanted += [InstallArgument(str(text), origin_of(file, str(text))) for text in texts]
    for name, value in table(poetry, "dependencies").items():
        texts = [settle_extras(text, extras) for text in required_by_poetry(name, value)]
        request.wanted += [InstallArgument(text, origin_of(file, name)) for text in texts]

    if "dependencies" in items(project.get("dynamic")) or not (project or poetry):
        add_built_project(request, Path(file.name), extras)
    groups = [name for name, group in optional.items() if any(_is_torch(str(text)) for text in items(group))]
    if groups and not any(_is_torch(each.text) for each in request.wanted):
        scope.reading.clues.setdefault("torch", _only_in_extras(file, groups))
    if not by_pip:
        _add_torch_source(scope, request, data, file, extras)
        _add_tool_tables(scope, request, file, extras)

    pinned = re.fullmatch(r"(?:==|~=)\s*(3\.\d+)\.[\d*]+", str(project.get("requires-python", "")))
    if pinned and "python" not in scope.reading.clues:
        scope.reading.clues.update(
            python_clue(pinned[1], origin_of(file, "requires-python"), weight=INFERRED)
        )


def add_built_project(request: InstallCommand, file: Path, extras: Collection[str]) -> None:
    """Add the requirements of a project whose build would work them out, as far as its files show them."""
    try:
        metadata = read_metadata(file.parent, str(file))
    except InputError:
        metadata = None
    if metadata:
        request.wanted += [InstallArgument(text, str(file)) for text in for_extras(metadata, extras)]
    if not (metadata and metadata.is_certain):
        request.unread.append(InstallArgument(f"the requirements of {file}", str(file)))


def _is_torch(requirement: str) -> bool:
    return bool(re.match(r"(?i)torch(?![\w.-])", requirement))


def _only_in_extras(file: Text, groups: list[str]) -> Clue:
    return untold(file.name, f"it is only in the extras {', '.join(groups)}: choose one with --extra")


def own_project_in(folder: Path, extras: Sequence[str] = ()) -> Reading:
    """Return a reading that names the Python project in a folder, if there is one."""
    try:
        metadata = read_metadata(folder, str(folder))
    except InputError:
        return Reading()
    if metadata.name is None:
        return Reading()

    origin = next(name for name in ("pyproject.toml", "setup.py", "setup.cfg") if name in metadata.scripts)
    return Reading(project=Clue(str(folder), str(folder / origin)), extras=list(extras))


def add_stated(scope: Scope, request: InstallCommand, stated: Stated, file: Text) -> None:
    """Add a tool's settings to a request, and name those that the new file has no key for."""
    request.constraints += [InstallArgument(text, file.name) for text in stated.constraints]
    request.overrides += [InstallArgument(text, file.name) for text in stated.overrides]
    for place in stated.find_links:
        if not re.search(r"torch_\w+\.html", place):
            scope.reading.add_to("find_links", without_credentials(place), file.name)
    for index in stated.indexes:
        if not index.is_page:
            require_index(scope, index._replace(origin=file.name))

    no_key = [
        *stated.uv_options,
        *(f"exclude-newer = {cutoff}" for cutoff in stated.cutoffs),
        *(f"no-binary = {name}" for name in stated.from_source),
        *(f"only-binary = {name}" for name in stated.wheels_only),
    ]
    for setting in no_key:
        scope.reading.leave_out(setting, file.name, ONLY_IN_A_PROJECT)
    for remark in stated.remarks:
        scope.reading.leave_out(remark.subject or "", file.name, remark.fix or "envlock does not use it")


def _add_tool_tables(scope: Scope, request: InstallCommand, file: Text, extras: Collection[str]) -> None:
    """Give the packages other than torch the places and indexes that uv, Poetry and PDM are told of."""
    path = Path(file.name)
    if path.name != "pyproject.toml":
        return
    tools = ProjectTools(path.parent, path.parent, extras)

    for wanted in list(request.wanted):
        if _is_torch(wanted.text) or wanted.origin.partition(":")[0] != file.name:
            continue
        # What is no requirement is reported when it is installed.
        with suppress(InputError):
            stated = tools.sourced([parse_requirement(wanted.text)])
            add_stated(scope, request, stated, file)
            if places := [text for text in stated.packages if is_direct(text)]:
                request.wanted.remove(wanted)
                request.wanted += [wanted._replace(text=place) for place in places]

    add_stated(scope, request, ProjectTools(path.parent, Path(), extras).settings(), file)


def _add_torch_source(
    scope: Scope, request: InstallCommand, data: dict[str, Any], file: Text, extras: Collection[str]
) -> None:
    uv = table(data, "tool", "uv")
    poetry = table(data, "tool", "poetry")
    declared = [table(index) for index in (*items(uv.get("index")), *items(poetry.get("source")))]
    urls = {str(index.get("name")): str(index.get("url", "")) for index in declared}
    beside = [
        str(i.get("url", "")) for i in declared if not i.get("explicit") and i.get("priority") != "explicit"
    ]
    beside += map(str, (*items(uv.get("extra-index-url")), *items(uv.get("find-links"))))
    sole = [uv.get("index-url"), uv.get("torch-backend"), table(uv, "pip").get("torch-backend")]
    choices = (*items(table(uv, "sources").get("torch")), *items(table(poetry, "dependencies").get("torch")))
    for source in map(table, choices):
        applies = scope.applies(
            settle_extras(str(source.get("marker") or source.get("markers") or ""), extras)
        )
        if applies is False or source.get("extra", "") not in ("", *extras):
            continue
        if place := source.get("url") or source.get("path") or source.get("git"):
            request.wanted[:] = [each for each in request.wanted if not _is_torch(each.text)]
            request.wanted.append(
                InstallArgument(f"torch @ {place}", origin_of(file, str(place)), bool(applies))
            )
        elif url := urls.get(str(source.get("index") or source.get("source"))):
            beside = []
            sole = [url if applies else f"${{a marker}} {url}#"]

    indexes = [Index(url, origin_of(file, url)) for url in beside if url]
    indexes += [Index(str(url), origin_of(file, str(url)), sole=True) for url in sole if url]
    request.indexes += [index._replace(tells_only_torch=True) for index in indexes]


def add_locked_versions(scope: Scope, request: InstallCommand, file: Text, extras: Collection[str]) -> None:
    """Add the versions in poetry.lock or pdm.lock of what is asked for, and of torch."""
    asked = {each.name for each in request.wanted} | {"torch"}
    for package in map(table, items(load_toml(file).get("package"))):
        name = str(package.get("name"))
        marker = package.get("markers") or package.get("marker")
        source = table(package, "source")
        marker = marker.get("main") if isinstance(marker, dict) else marker
        is_indexed = source.get("type", "legacy") == "legacy" and not place_in(package)
        applies = scope.applies(settle_extras(str(marker or ""), extras))
        if name in asked and is_indexed and applies is not False:
            origin = origin_of(file, f'name = "{name}"')
            request.wanted.append(InstallArgument(f"{name}=={package.get('version')}", origin))


def read_uv_lock(scope: Scope, file: Text, extras: Collection[str]) -> None:
    """Read every package that the project needs on the image's platform, at its locked version."""
    data = load_toml(file)
    if data.get("version") != 1:
        raise InputError(
            "not a uv.lock of version 1", "export it: `uv export > requirements.txt`", file=file.name
        )

    packages = [table(package) for package in items(data.get("package"))]
    request = InstallCommand(flags={"--force-reinstall"}, weight=SEEN)
    needed = list(_needed(scope, packages, extras))
    names = [package.get("name") for package, _ in needed]
    for package, markers in needed:
        name = str(package.get("name"))
        source = table(package, "source")
        origin = origin_of(file, f'name = "{name}"')
        is_alone = names.count(name) == 1
        if "registry" not in source:
            places = [str(place) for place in source.values() if place != "."]
            request.wanted += [InstallArgument(_from_uv_source(name, source), origin)] if places else []
            continue
        marker = " or ".join(f"({each})" for each in markers) if all(markers) and not is_alone else ""
        request.wanted.append(
            InstallArgument(f"{name}=={package.get('version')}" + (marker and f"; {marker}"), origin)
        )
        index = Index(str(source["registry"]), origin, sole=True)
        if not index.flavour:
            require_index(scope, NamedIndex(index.url, file.name))
        elif name == "torch":
            request.indexes.append(index)

    install(scope, request)
    if "torch" not in names and any(package.get("name") == "torch" for package in packages):
        groups = [name for root in _roots(packages) for name in table(root, "optional-dependencies")]
        scope.reading.clues.setdefault("torch", _only_in_extras(file, groups or ["or groups"]))


def _from_uv_source(name: str, source: dict[str, Any]) -> str:
    """Return the requirement for a package that uv.lock does not take from an index."""
    if "git" in source:
        return git_requirement(name, str(source["git"]))
    place = str(next(iter(source.values())))
    return f"{name} @ {place}" if "://" in place else f"./{place}"


def git_requirement(name: str, locked: str) -> str:
    """Return the requirement for a repository that uv or pixi locked as URL?subdirectory=FOLDER#COMMIT."""
    url = urlsplit(locked)
    folder = parse_qs(url.query).get("subdirectory", [None])[0]
    repository = url._replace(query="", fragment="").geturl()
    return f"{name} @ {place_in({'git': repository, 'rev': url.fragment, 'subdirectory': folder})}"


def _roots(packages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    local = [package for package in packages if {"editable", "virtual"} & set(table(package, "source"))]
    return [package for package in local if "." in table(package, "source").values()] or local or packages


def _needed(
    scope: Scope, packages: list[dict[str, Any]], extras: Collection[str]
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Return the packages in reach of the project, each with the markers of the ways that lead to it."""
    by_name: dict[str, list[int]] = {}
    for number, package in enumerate(packages):
        by_name.setdefault(str(package.get("name")), []).append(number)
    todo = [{**root, "extra": list(extras)} for root in _roots(packages)]
    markers: dict[int, list[str]] = {}
    followed = set()
    while todo:
        edge = todo.pop()
        marker = settle_extras(str(edge.get("marker", "")), extras)
        for number in by_name.get(str(edge.get("name")), ()) if scope.applies(marker) is not False else ():
            package = packages[number]
            if any(key in edge and edge[key] != package.get(key) for key in ("version", "source")):
                continue
            markers.setdefault(number, []).append(marker)
            for extra in {"", *map(str, items(edge.get("extra")))}:
                if (number, extra) not in followed:
                    followed.add((number, extra))
                    edges = (
                        table(package, "optional-dependencies").get(extra)
                        if extra
                        else package.get("dependencies")
                    )
                    todo += map(table, items(edges))
    return ((packages[number], list(dict.fromkeys(markers[number]))) for number in sorted(markers))


def read_python_version(scope: Scope, folder: str) -> None:
    if "python" not in scope.reading.clues and (
        file := scope.open(posixpath.join(folder, ".python-version"))
    ):
        scope.reading.clues.update(python_clue(file.text.strip(), file.name))
