"""Packages that are built from source: how `build.extensions` names them, and how the lock pins them."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError
from envlock.model.packages import (
    Commit,
    FileName,
    IndexName,
    LockedPackage,
    PackageName,
    PackageVersion,
    Sha256,
)
from envlock.model.requirement import parse_requirement

Language = Literal["python", "c", "cuda"]


def parse_extension(text: str) -> str:
    """Return a path that starts with a dot, a URL or a requirement, each in one spelling."""
    if not is_direct(text):
        return parse_requirement(text)
    direct = parse_direct(text)
    location = direct.location
    if direct.marker:
        raise InputError("an extension's path or URL takes no marker", "list it under python.packages")
    if location.endswith(".whl"):
        raise InputError("a wheel is compiled already", "list it under python.packages")
    return location


class Extension(NamedTuple):
    """One project to build. `sha256` is of its archive, or of the names and contents of its files.

    The team's own project has none, since its code is not locked.
    """

    name: PackageName
    source: Annotated[str, Key("Its path or URL, or the requirement that it meets.", parse_extension)]
    sha256: Sha256 = ""
    version: Annotated[PackageVersion | None, Key("Where the source states it.")] = None
    file: Annotated[FileName | None, Key("The sdist, for a source on an index.")] = None
    index_name: Annotated[IndexName | None, Key("The index that has the sdist.")] = None
    commit: Commit | None = None
    language: Annotated[Language, Key("c gets a compiler; cuda gets nvcc as well.")] = "cuda"
    imports_torch: Annotated[bool, Key("Its build needs the locked torch.")] = True
    tools: Annotated[
        tuple[PackageName, ...] | None, Key("Which of the build requirements it gets; all, if absent.")
    ] = None
    own_tools: Annotated[
        Mapping[PackageName, LockedPackage], Key("Those that it needs at another version than the rest.")
    ] = EMPTY

    @property
    def is_plain_sdist(self) -> bool:
        """Whether it comes from an index, and its build needs neither a compiler nor torch."""
        return self.file is not None and self.language == "python" and not self.imports_torch


class Extensions(NamedTuple):
    sources: Annotated[tuple[Extension, ...], Key("In the order in which they are built.")] = ()
    requested: Annotated[tuple[str, ...], Key("The build requirements that were resolved.")] = ()
    requires: Annotated[Mapping[PackageName, LockedPackage], Key("The build requirements' wheels.")] = EMPTY

    project: Annotated[Extension | None, Key("How python.project is built.")] = None

    @property
    def all(self) -> tuple[Extension, ...]:
        return (*self.sources, self.project) if self.project else self.sources

    def tools_of(self, source: Extension) -> dict[str, LockedPackage]:
        names = self.requires if source.tools is None else source.tools
        return {name: self.requires[name] for name in names if name in self.requires} | dict(source.own_tools)
