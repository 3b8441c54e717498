"""The tables about what goes into an image besides wheels."""

from typing import NamedTuple

from envlock.model.extensions import Language
from envlock.model.tables import Words, row_of
from envlock.model.versions import Dotted


@row_of("source_builds")
class SourceBuild(NamedTuple):
    """What a source's build really compiles, where its files suggest more."""

    package: str
    language: Language


@row_of("package_needs")
class PackageNeed(NamedTuple):
    """What a package needs from the image, and no binary of its own shows.

    `wheels` are added where torch's CUDA major meets `wheels_cuda`. `optional` are patterns for libraries
    that it links and can do without, or that `apt` brings.
    """

    package: str
    versions: str
    apt: Words
    libraries: Words
    wheels: Words
    wheels_cuda: str
    nvcc: bool
    writable: Words
    env: Words
    optional: Words
    reason: str


@row_of("package_substitutes")
class Substitute(NamedTuple):
    """A package that installs the same files as others, and can take their place."""

    package: str
    stands_for: Words


@row_of("system_libraries")
class SystemLibrary(NamedTuple):
    """The apt package of a library, before and since Debian's change to a 64-bit time_t renamed many."""

    soname: str
    package: str
    since_t64: str


@row_of("system_programs")
class SystemProgram(NamedTuple):
    """The apt package of a program."""

    program: str
    package: str


@row_of("module_homes")
class ModuleHome(NamedTuple):
    """The requirement that brings a module, as read from that package's own files."""

    module: str
    requirement: str


@row_of("pythons")
class PythonBuild(NamedTuple):
    version: Dotted
    platform: str
    release: str
    file: str
    sha256: str


@row_of("apt_snapshots")
class AptSnapshot(NamedTuple):
    owner: str
    archive: str
    snapshot: str
