"""Read pixi's files: pixi.toml, `[tool.pixi]` in pyproject.toml, and pixi.lock."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from envlock.importers.conda import CUDA_NAMES, install_conda, is_carried
from envlock.importers.installs import COMPANIONS, Index, InstallArgument, InstallCommand, install
from envlock.importers.projects import add_project, add_stated, git_requirement
from envlock.importers.reading import SEEN, Scope, Text
from envlock.importers.structured import load_toml, load_yaml, origin_of
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.requirements import pixi
from envlock.requirements.poetry import choices, requirement_of
from envlock.requirements.stated import joined
from envlock.requirements.tables import items, table
from envlock.requirements.tool_settings import SettingsFile, pixi_settings

# Tables that are read, or that only describe the workspace.
_ACCOUNTED_FOR = re.compile(
    r"(?:pypi-)?dependencies|pypi-options|workspace|project|features?|environments|target|channels|platforms"
    r"|no-default-feature|solve-group|channel-priority|system-requirements|tool|\$schema"
)
_ARCHIVE = re.compile(r"/(?P<name>[^/]+)-(?P<version>[^-/]+)-(?P<build>[^-/]+)\.(?:conda|tar\.bz2)$")
_OLDEST_LOCK = 4


def read_pixi(scope: Scope, file: Text, extras: Collection[str]) -> None:
    """Read a manifest, at the versions of the pixi.lock beside it. `extras` name environments or features."""
    data = load_toml(file)
    in_pyproject = table(data, "tool", "pixi")
    manifest = in_pyproject or data
    tables = pixi.tables_in_use(manifest, extras, scope.platform)
    _name_the_rest(scope, file, manifest, tables, extras)

    request = InstallCommand()
    if in_pyproject:
        add_project(scope, request, file, pixi.features_of(manifest, extras), by_pip=True)
    for name, details in _entries(tables, "pypi-dependencies").items():
        origin = origin_of(file, name)
        request.wanted.append(InstallArgument(requirement_of(name, details), origin))
        if url := details.get("index"):
            request.indexes.append(Index(str(url), origin, sole=name == "torch"))

    workspace = pixi.workspace_of(manifest)
    settings = SettingsFile(file.name, Path(file.name).parent, Path())
    for each in (workspace, *tables):
        stated = joined(pixi_settings(table(each, "pypi-options"), settings))
        add_stated(scope, request, stated, file)
        of_torch = [index for index in stated.indexes if index.is_for_torch]
        request.indexes += [Index(index.url, file.name, sole=True) for index in of_torch]
    if workspace.get("exclude-newer"):
        scope.reading.leave_out("pixi's exclude-newer", file.name, "set python.exclude_newer")

    specs = {
        name: InstallArgument(_conda_spec(name, details), origin_of(file, name))
        for name, details in _entries(tables, "dependencies").items()
    }
    if lock := scope.open("pixi.lock"):
        locked = _Locked(scope, lock, pixi.environment_of(manifest, extras))
        specs = locked.conda_specs(specs)
        locked.pin(request)

    install_conda(scope, list(specs.values()))
    install(scope, request)


def read_pixi_lock(scope: Scope, file: Text, extras: Collection[str]) -> None:
    """Read a pixi.lock that has no manifest beside it, and so does not tell what was asked for."""
    locked = _Locked(scope, file, pixi.environment_of(load_yaml(file), extras))
    carried = [spec for name, spec in locked.conda.items() if is_carried(name)]
    if others := len(locked.conda) - len(carried):
        why = "without the manifest, it is not known which of them the project needs"
        scope.reading.leave_out(f"{others} of its conda packages", file.name, why)

    install_conda(scope, carried)
    install(scope, InstallCommand(wanted=list(locked.pypi.values()), weight=SEEN))


class _Locked:
    """The packages of one environment of a pixi.lock, on the image's platform."""

    def __init__(self, scope: Scope, file: Text, environment: str) -> None:
        data = load_yaml(file)
        version = str(data.get("version", ""))
        if not re.fullmatch("[0-9]{1,3}", version) or int(version) < _OLDEST_LOCK:
            raise InputError("this pixi.lock is too old to be read", "run `pixi lock`", file=file.name)

        self.conda: dict[str, InstallArgument] = {}
        self.pypi: dict[str, InstallArgument] = {}
        packages = map(table, items(data.get("packages")))
        by_place = {str(each.get("pypi") or each.get("url")): each for each in packages}

        for entry in map(table, _platform_entries(scope, file, data, environment)):
            if archive := _ARCHIVE.search(str(entry.get("conda", ""))):
                spec = "{name}=={version}={build}".format(**archive.groupdict())
                self.conda[archive["name"]] = InstallArgument(spec, file.name)
            elif (place := str(entry.get("pypi", ""))) in by_place:
                self._add_pypi(place, by_place[place], file)

    def _add_pypi(self, place: str, package: dict[str, Any], file: Text) -> None:
        name = canonical_name(str(package.get("name")))
        if place.startswith("git+"):
            text = git_requirement(name, place)
        elif place.startswith("direct+"):
            text = f"{name} @ {place.removeprefix('direct+')}"
        elif "://" in place:
            text = f"{name}=={package.get('version')}"
        else:
            # A folder has no version to keep, and the manifest names it.
            return
        self.pypi[name] = InstallArgument(text, file.name)

    def conda_specs(self, asked: dict[str, InstallArgument]) -> dict[str, InstallArgument]:
        """Return the locked builds of what is asked for, and of Python, torch and CUDA."""
        names = ["python", *asked, "pytorch", *CUDA_NAMES]
        return asked | {name: self.conda[name] for name in names if name in self.conda}

    def pin(self, request: InstallCommand) -> None:
        """Hold a request to the locked versions and commits."""
        request.weight = SEEN
        for name, locked in self.pypi.items():
            if name in ("torch", *COMPANIONS) or "@" in locked.text:
                request.wanted[:] = [each for each in request.wanted if each.name != name]
                request.wanted.append(locked)
            else:
                request.constraints.append(locked)


def _platform_entries(scope: Scope, file: Text, data: dict[str, Any], environment: str) -> list[Any]:
    # A lock may give its platforms names of their own.
    subdir = pixi.CONDA_PLATFORMS[scope.platform]
    platforms = map(table, items(data.get("platforms")))
    own_names = [str(each.get("name")) for each in platforms if each.get("subdir") == subdir]

    by_platform = table(data, "environments", environment, "packages")
    for name in (subdir, *own_names):
        if name in by_platform:
            return items(by_platform[name])

    why = f"it locks nothing for {subdir} in the environment {environment}"
    scope.reading.leave_out(file.name, file.name, why)
    return []


def _entries(tables: list[dict[str, Any]], key: str) -> dict[str, dict[str, Any]]:
    """Return the dependencies under a key. A feature's or a target's replaces a more general one."""
    return {name: choices(value)[0] for each in tables for name, value in table(each, key).items()}


def _conda_spec(name: str, details: dict[str, Any]) -> str:
    version = re.sub(r"\s", "", str(details.get("version", "*")))
    return f"{name} {version} {details.get('build', '')}".strip()


def _name_the_rest(
    scope: Scope, file: Text, manifest: dict[str, Any], tables: list[dict[str, Any]], extras: Collection[str]
) -> None:
    for key in dict.fromkeys(key for each in tables for key in each if each[key]):
        if not _ACCOUNTED_FOR.fullmatch(key):
            scope.reading.leave_out(f"pixi's {key}", file.name, "envlock takes only the packages from pixi")

    in_use = pixi.features_of(manifest, extras)
    for name in table(manifest, "feature"):
        if name not in in_use:
            why = "the chosen environment lacks it; name it, or its environment, with --extra"
            scope.reading.leave_out(f"pixi's feature {name}", file.name, why)
