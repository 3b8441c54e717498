"""Read a source tree's name, version and requirements. Its files are never run."""

import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from email.parser import Parser
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.requirement import parse_requirement, without_stray_wildcards
from envlock.model.spec.python import parse_package
from envlock.requirements.poetry import poetry_requirements, specifier_of
from envlock.requirements.setup_script import read_setup_script
from envlock.system.files import decode_pasted, read_bytes

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt", "Makefile", "meson.build")
_VERSION_FILES = ("__init__.py", "version.py", "_version.py", "__version__.py", "__about__.py")
_VERSION_LINE = re.compile(r"""(?m)^__version__\b.*?=\s*['"]([^'"]+)['"]\s*$""")
# An extra's name, or "" for what is always required, with its requirements.
Sections = Mapping[str, Iterable[str]]


class Metadata(NamedTuple):
    """`requires` is as a wheel states it, with markers for the extras. `scripts` are its build files.

    `is_certain` is false where `setup.py` computes the requirements, and they could only be guessed.
    """

    name: str | None
    version: str | None
    requires: tuple[str, ...]
    extras: tuple[str, ...]
    requires_python: str | None
    is_certain: bool
    build_requires: tuple[str, ...]
    setup_imports: tuple[str, ...]
    scripts: Mapping[str, str]
    advised_index: str | None


def read_metadata(folder: Path, shown: str) -> Metadata:
    scripts = {name: _text(folder / name) for name in _BUILD_FILES if (folder / name).is_file()}
    if not is_project(folder):
        raise InputError(f"{shown} has no pyproject.toml or setup.py", "name the project's own folder")
    try:
        return _Tree(folder, scripts).metadata()
    except (tomllib.TOMLDecodeError, configparser.Error, AttributeError, TypeError) as problem:
        raise InputError(f"the project files of {shown} cannot be read: {problem}", "mend them") from None
    except RecursionError:
        raise InputError(f"the project files of {shown} nest too deeply to be read", "mend them") from None


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg"))


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's tables, or none if there is no such file."""
    try:
        return tomllib.loads(_text(path))
    except tomllib.TOMLDecodeError as problem:
        raise InputError(f"{path} is not valid TOML: {problem}", "mend it") from None
    except RecursionError:
        raise InputError(f"{path} nests too deeply to be read", "mend it") from None


def is_installable(metadata: Metadata) -> bool:
    """Say whether a project is itself installed.

    As with uv, a project that names no way to build it is only a list of dependencies.
    """
    pyproject = tomllib.loads(metadata.scripts.get("pyproject.toml", ""))
    tools = pyproject.get("tool", {})
    choice = tools.get("uv", {}).get("package", tools.get("poetry", {}).get("package-mode"))
    has_build = "build-system" in pyproject or "setuptools" in tools or "setup.py" in metadata.scripts
    return bool(has_build if choice is None else choice)


class _Tree:
    def __init__(self, folder: Path, scripts: Mapping[str, str]) -> None:
        self._folder = folder
        self._scripts = scripts
        self._info = Parser().parsestr(_text(folder / "PKG-INFO"), headersonly=True)
        self._pyproject = tomllib.loads(scripts.get("pyproject.toml", ""))
        self._project = self._pyproject.get("project", {})
        self._tools = self._pyproject.get("tool", {})
        self._script = read_setup_script(scripts.get("setup.py", ""), folder)
        self._setup = _setup_cfg(scripts.get("setup.cfg", "")) | self._script.arguments

    def metadata(self) -> Metadata:
        name = self._stated("Name", "name")
        requires, is_certain = self._requirements()
        extras = re.findall(r"""extra\s*==\s*['"]([^'"]+)""", "\n".join(requires))
        extras += self._info.get_all("Provides-Extra", [])
        extras += self._project.get("optional-dependencies", ())

        build = [*self._pyproject.get("build-system", {}).get("requires", ["setuptools"])]
        build += self._lines(self._setup.get("setup_requires"))
        version = _normalised(self._stated("Version", "version")) or _normalised(self._version_in_code(name))

        return Metadata(
            name=canonical_name(name) if name else None,
            version=version,
            requires=tuple(sorted(set(readable_requirements(requires)))),
            extras=tuple(sorted(set(map(canonical_name, extras)))),
            requires_python=self._requires_python(),
            is_certain=is_certain,
            build_requires=tuple(sorted({parse_requirement(text.strip()) for text in build})),
            setup_imports=tuple(sorted(self._script.imports)),
            scripts=self._scripts,
            advised_index=self._advised_index(),
        )

    def _requires_python(self) -> str | None:
        of_poetry = self._tools.get("poetry", {}).get("dependencies", {}).get("python", "")
        # To Poetry, a Python of "3.10" is any release of that series.
        of_poetry = re.sub(r"^=*([0-9]+\.[0-9]+)$", r"\1.*", str(of_poetry))
        stated = (
            self._info["Requires-Python"]
            or self._project.get("requires-python")
            or self._setup.get("python_requires")
            or specifier_of(of_poetry)
        )
        return str(stated) if stated else None

    def _advised_index(self) -> str | None:
        """Return the index that its own instructions tell pip to use."""
        text = "".join(_text(self._folder / name) for name in ("setup.py", "ERROR.txt", "PKG-INFO"))
        found = re.search(r"""(?:--extra-index-url|_INDEX_URL)[=\s"',]+(https://[\w./-]+)""", text)
        return found[1] if found else None

    def _stated(self, header: str, key: str) -> str | None:
        places = (self._project, self._tools.get("poetry", {}), self._setup)
        value = self._info[header] or next((place[key] for place in places if place.get(key)), None)
        return str(value) if value else None

    def _version_in_code(self, name: str | None) -> str | None:
        """Return the version that the build would read from the package itself."""
        module = canonical_name(name or "").replace("-", "_")
        for root in (self._folder / module, self._folder / "src" / module):
            for file in _VERSION_FILES:
                if found := _VERSION_LINE.search(_text(root / file)):
                    return found[1]

        for file in ("VERSION", "version.txt"):
            if version := _text(self._folder / file).strip():
                return version
        return None

    def _requirements(self) -> tuple[list[str], bool]:
        """Return the requirements from the surest file that states them, and whether that is certain."""
        if listed := self._info.get_all("Requires-Dist"):
            return listed, True
        if self._info["Name"] and (egg_info := self._egg_info()):
            return list(_from_requires_txt(_text(egg_info / "requires.txt"))), True

        dynamic = self._project.get("dynamic", ())
        if self._project and "dependencies" not in dynamic:
            return _flattened({"": self._project.get("dependencies", ()), **self._optional()}), True
        if "dependencies" in self._tools.get("poetry", {}):
            return _flattened(poetry_requirements(self._tools["poetry"])), True
        if files := self._requirement_files():
            return _flattened({"": self._in_files(files), **self._optional()}), True

        sections = {"": self._lines(self._setup.get("install_requires")), **self._optional()}
        is_setuptools = bool(self._scripts.keys() & {"setup.py", "setup.cfg"})
        return _flattened(sections), is_setuptools and "install_requires" not in self._script.computed

    def _egg_info(self) -> Path | None:
        own = canonical_name(self._info["Name"])
        found = (*self._folder.glob("*.egg-info"), *self._folder.glob("*/*.egg-info"))
        return next((path for path in sorted(found) if canonical_name(path.stem) == own), None)

    def _optional(self) -> Sections:
        in_files = self._tools.get("setuptools", {}).get("dynamic", {}).get("optional-dependencies", {})
        return {
            **{extra: self._lines(value) for extra, value in self._setup.get("extras_require", {}).items()},
            **{extra: self._in_files(value["file"]) for extra, value in in_files.items()},
            **self._project.get("optional-dependencies", {}),
        }

    def _requirement_files(self) -> Any:
        """Return the files that setuptools or hatch is told to take the dependencies from."""
        of_setuptools = self._tools.get("setuptools", {}).get("dynamic", {}).get("dependencies", {})
        of_hatch = (
            self._tools.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
        )
        return of_setuptools.get("file") or of_hatch.get("files")

    def _in_files(self, names: str | list[str], depth: int = 0) -> list[str]:
        names = names.split(",") if isinstance(names, str) else names
        inside = [name.strip() for name in names if ".." not in name and not name.strip().startswith("/")]
        return [line for name in inside for line in self._lines(_text(self._folder / name), depth + 1)]

    def _lines(self, value: Any, depth: int = 0) -> list[str]:
        found = []
        for line in value.splitlines() if isinstance(value, str) else value or ():
            text = re.split(r"(?:^|\s)#", line)[0].strip()
            if included := re.match(r"(?:file:|-r) *(.*)", text):
                found += self._in_files(included[1], depth) if depth < 4 else []
            elif text and not text.startswith("-"):
                found.append(text)
        return found


def _text(path: Path) -> str:
    return decode_pasted(read_bytes(path, 2**24)) if path.is_file() else ""


def _normalised(version: str | None) -> str | None:
    with suppress(InvalidVersion):
        return str(Version(version or ""))
    return None


def _flattened(sections: Sections) -> list[str]:
    """Return the requirements of all sections, each with its marker.

    A section's name is `extra`, `:marker` or `extra:marker`, as in setuptools.
    """
    lines = []
    for section, requirements in sections.items():
        extra, _, shared = section.partition(":")
        for requirement in requirements:
            wanted, _, own = requirement.partition(";")
            markers = [f"({marker.strip()})" for marker in (own, shared) if marker.strip()]
            markers += [f'extra == "{canonical_name(extra)}"'] if extra else []
            lines.append(f"{wanted.strip()} ; {' and '.join(markers)}" if markers else wanted.strip())
    return lines


def _from_requires_txt(text: str) -> Iterator[str]:
    section = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            section = line.strip("[]")
        else:
            yield from _flattened({section: [line]})


def readable_requirements(requirements: Iterable[str]) -> Iterator[str]:
    """Yield the requirements in their one spelling."""
    for text in requirements:
        try:
            # PDM writes a path from the project's folder in this way.
            text = text.replace("file:///${PROJECT_ROOT}/", "./")
            yield parse_package(without_stray_wildcards(text.strip()))
        except InputError:
            if "extra" not in text:
                raise


def _setup_cfg(text: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    sections = (parser[name] for name in ("metadata", "options") if name in parser)
    found: dict[str, Any] = {key: value for section in sections for key, value in section.items()}
    if "options.extras_require" in parser:
        found["extras_require"] = dict(parser["options.extras_require"])
    return found
