"""Read a Python project: its pyproject.toml or setup.py, and the lock file of Poetry or PDM."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from envlock.importers.conda import python_clue
from envlock.importers.installs import Index, InstallArgument, InstallCommand, require_index
from envlock.importers.reading import INFERRED, Clue, Reading, Scope, Text, untold
from envlock.importers.structured import load_toml, origin_of
from envlock.model.direct import is_direct
from envlock.model.errors import InputError
from envlock.model.requirement import parse_requirement
from envlock.model.secrets import without_credentials
from envlock.requirements.metadata import read_metadata
from envlock.requirements.own_project import for_extras
from envlock.requirements.places import place_in
from envlock.requirements.poetry import required_by_poetry
from envlock.requirements.project_tools import ProjectTools, settle_extras
from envlock.requirements.stated import Stated
from envlock.requirements.tables import items, table, texts
from envlock.requirements.tool_settings import SettingsFile, declared_index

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

    for listed in (project.get("dependencies"), *map(optional.get, extras)):
        request.wanted += [InstallArgument(text, origin_of(file, text)) for text in texts(listed)]
    for name, value in table(poetry, "dependencies").items():
        for text in required_by_poetry(name, value):
            request.wanted.append(InstallArgument(settle_extras(text, extras), origin_of(file, name)))
    if "dependencies" in items(project.get("dynamic")) or not (project or poetry):
        add_built_project(request, Path(file.name), extras)

    with_torch = [name for name, listed in optional.items() if any(map(_is_torch, texts(listed)))]
    if with_torch and not any(_is_torch(each.text) for each in request.wanted):
        scope.reading.clues.setdefault("torch", only_in_extras(file, with_torch))

    if not by_pip:
        _add_torch_source(scope, request, data, file, extras)
        _add_tool_tables(scope, request, file, extras)

    # A range of Pythons is left to `solve`.
    pinned = re.fullmatch(r"(?:==|~=)\s*(3\.\d+)\.[\d*]+", str(project.get("requires-python", "")))
    if pinned and "python" not in scope.reading.clues:
        origin = origin_of(file, "requires-python")
        scope.reading.clues.update(python_clue(pinned[1], origin, weight=INFERRED))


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


def only_in_extras(file: Text, groups: list[str]) -> Clue:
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
    """Add the place or the indexes that tell which build of torch uv or Poetry installs."""
    uv = table(data, "tool", "uv")
    poetry = table(data, "tool", "poetry")
    settings = SettingsFile(file.name, Path(), Path())
    entries = map(table, (*items(uv.get("index")), *items(poetry.get("source"))))
    declared = [declared_index(entry, settings) for entry in entries]
    urls = {index.name: index.url for index in declared}

    # Unless torch has a source of its own, all the general indexes count.
    beside_pypi = [index.url for index in declared if not index.explicit]
    beside_pypi += texts(uv.get("extra-index-url")) + texts(uv.get("find-links"))
    sole = [uv.get("index-url"), uv.get("torch-backend"), table(uv, "pip").get("torch-backend")]

    choices = (*items(table(uv, "sources").get("torch")), *items(table(poetry, "dependencies").get("torch")))
    for source in map(table, choices):
        marker = str(source.get("marker") or source.get("markers") or "")
        applies = scope.applies(settle_extras(marker, extras))
        if applies is False or source.get("extra", "") not in ("", *extras):
            continue

        if place := source.get("url") or source.get("path") or source.get("git"):
            origin = origin_of(file, str(place))
            request.wanted[:] = [each for each in request.wanted if not _is_torch(each.text)]
            request.wanted.append(InstallArgument(f"torch @ {place}", origin, certain=bool(applies)))
        elif url := urls.get(str(source.get("index") or source.get("source"))):
            beside_pypi = []
            # As with a variable, the $ shows that it is not known whether this index is used.
            sole = [url if applies else f"${{a marker}} {url}#"]

    for listed, is_sole in ((beside_pypi, False), (sole, True)):
        for url in map(str, filter(None, listed)):
            request.indexes.append(Index(url, origin_of(file, url), is_sole, tells_only_torch=True))


def add_locked_versions(scope: Scope, request: InstallCommand, file: Text, extras: Collection[str]) -> None:
    """Add the versions in poetry.lock or pdm.lock of what is asked for, and of torch."""
    asked = {each.name for each in request.wanted} | {"torch"}
    for package in map(table, items(load_toml(file).get("package"))):
        name = str(package.get("name"))
        is_from_an_index = table(package, "source").get("type", "legacy") == "legacy" and not place_in(
            package
        )
        if name not in asked or not is_from_an_index:
            continue

        # Poetry may give a marker for each group.
        marker = package.get("markers") or package.get("marker") or ""
        if isinstance(marker, dict):
            marker = marker.get("main", "")
        if scope.applies(settle_extras(str(marker), extras)) is not False:
            origin = origin_of(file, f'name = "{name}"')
            request.wanted.append(InstallArgument(f"{name}=={package.get('version')}", origin))


def git_requirement(name: str, locked: str) -> str:
    """Return the requirement for a repository that uv or pixi locked as URL?subdirectory=FOLDER#COMMIT."""
    url = urlsplit(locked)
    folder = parse_qs(url.query).get("subdirectory", [None])[0]
    repository = url._replace(query="", fragment="").geturl()
    return f"{name} @ {place_in({'git': repository, 'rev': url.fragment, 'subdirectory': folder})}"


def read_python_version(scope: Scope) -> None:
    """Take Python's version from `.python-version`, unless it is known already."""
    if "python" in scope.reading.clues:
        return
    if file := scope.open(".python-version"):
        scope.reading.clues.update(python_clue(file.text.strip(), file.name))
