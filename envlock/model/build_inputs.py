"""The `[lock.build]` table: what a build needs besides the base and wheels, and where a context holds it.

    inputs/uv                       the installer, executable
    inputs/final/python.tar.gz      a standalone Python, which unpacks to python/bin/python3
    inputs/final/apt/NAME.deb       every package that the base lacks, so that apt installs them offline
    inputs/builder/...              the same two, for the stage that compiles extensions

A stage with no standalone Python has `python3.X` on its PATH once its apt packages are installed.
"""

from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import Key
from envlock.model.packages import FileName, PackageVersion, Sha256, matching
from envlock.model.spec.image import parse_apt_package
from envlock.model.versions import Dotted

INPUTS_FOLDER = "inputs"
UV_PATH = f"{INPUTS_FOLDER}/uv"

StageName = Literal["final", "builder"]
AptName = Annotated[str, matching(r"[a-z0-9][a-z0-9+.-]+", "the name of an apt package")]
AptVersion = Annotated[str, matching(r"[0-9][A-Za-z0-9.+:~-]*", "the version of an apt package")]
ArchivePath = Annotated[str, matching(r"(?:\w[\w.+~:-]*/)*\w[\w.+~:%-]*", "a path in an apt archive")]
Day = Annotated[str, matching(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", "a date")]
Release = Annotated[str, matching(r"[0-9]{8}", "a release of python-build-standalone")]


class Installer(NamedTuple):
    """The uv that installs into the image, by the hash of its executable."""

    version: PackageVersion
    sha256: Sha256


class StandalonePython(NamedTuple):
    """A python-build-standalone archive, at RELEASE/FILE under its mirror."""

    version: Dotted
    release: Release
    file: FileName
    sha256: Annotated[Sha256 | None, Key("Absent until `build` pins it, if the catalog lacks it.")] = None


class AptPackage(NamedTuple):
    """One .deb. `file` is its path below the root of an archive."""

    name: AptName
    version: AptVersion
    file: ArchivePath
    sha256: Sha256
    size: int


class Stage(NamedTuple):
    """One stage's share of the inputs. While the inputs are pending, `apt` may be empty for `apt_wanted`."""

    name: StageName
    python: StandalonePython | None = None
    apt_wanted: tuple[str, ...] = ()
    apt: tuple[AptPackage, ...] = ()
    apt_fixes: tuple[str, ...] = ()

    @property
    def python_path(self) -> str:
        return f"{INPUTS_FOLDER}/{self.name}/python.tar.gz"

    @property
    def apt_folder(self) -> str:
        return f"{INPUTS_FOLDER}/{self.name}/apt"

    def deb_path(self, package: AptPackage) -> str:
        return f"{self.apt_folder}/{package.name}.deb"

    @property
    def files(self) -> dict[str, str]:
        """The hash of each pinned file, by its path in a build context."""
        python = {self.python_path: self.python.sha256} if self.python and self.python.sha256 else {}
        return python | {self.deb_path(package): package.sha256 for package in self.apt}


class BuildInputs(NamedTuple):
    uv: Annotated[Installer | None, Key("The installer.")] = None
    chosen_for: Annotated[
        str, Key("A hash of the images, Python and wishes that the rest was chosen for.")
    ] = ""
    pending: Annotated[bool, Key("Something here is left for `build` to pin.")] = False
    python: Annotated[StandalonePython | None, Key("Absent where the base or apt provides Python.")] = None
    apt_wanted: Annotated[tuple[str, ...], Key("What apt was asked for.", parse_apt_package)] = ()
    apt: Annotated[tuple[AptPackage, ...], Key("Those and their dependencies, less what the base has.")] = ()
    builder_python: Annotated[StandalonePython | None, Key("The same, for the build stage.")] = None
    builder_apt_wanted: Annotated[
        tuple[str, ...], Key("The same, for the build stage.", parse_apt_package)
    ] = ()
    builder_apt: Annotated[tuple[AptPackage, ...], Key("The same, for the build stage.")] = ()
    apt_snapshot: Annotated[Day | None, Key("A day on which the archive held these packages.")] = None
    apt_earlier_snapshots: Annotated[
        tuple[Day, ...], Key("The same, for those that stayed when others were upgraded.")
    ] = ()
    apt_fixes: Annotated[tuple[AptName, ...], Key("The base's own packages that were upgraded.")] = ()

    @property
    def apt_days(self) -> tuple[str, ...]:
        """The days whose snapshots together hold all locked packages, the latest first."""
        return (self.apt_snapshot, *self.apt_earlier_snapshots) if self.apt_snapshot else ()

    @property
    def final(self) -> Stage:
        return Stage(
            name="final",
            python=self.python,
            apt_wanted=self.apt_wanted,
            apt=self.apt,
            apt_fixes=self.apt_fixes,
        )

    @property
    def builder(self) -> Stage:
        return Stage(
            name="builder",
            python=self.builder_python,
            apt_wanted=self.builder_apt_wanted,
            apt=self.builder_apt,
        )

    @property
    def files(self) -> dict[str, str]:
        """The hash of each pinned file, by its path in a build context."""
        return ({UV_PATH: self.uv.sha256} if self.uv else {}) | self.final.files | self.builder.files
