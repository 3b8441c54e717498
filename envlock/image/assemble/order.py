"""What the assembler is asked to make, and where it gets its material."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from envlock.image.assemble.base import BaseImage
from envlock.model.bases import Base
from envlock.model.extensions import Extension
from envlock.model.facts import Facts
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.spec import Spec
from envlock.model.spec.layers import Copy


class Supplies(Protocol):
    """Each is asked for only when a layer has to be made, and from several threads at once."""

    def base(self, base: Base) -> BaseImage:
        """Return a locked image's config and layers."""

    def wheel(self, name: str, package: LockedPackage) -> Path:
        """Return a wheel on this disk, with its hash checked."""

    def inputs(self) -> Mapping[str, Path]:
        """Return uv, Python and the apt packages, by their paths in a bundle."""

    def place_source(self, source: Extension, target: Path) -> None:
        """Write a source's locked files as a new folder."""

    def secret_variables(self) -> Mapping[str, str]:
        """Return the values of build.env that no image or key may hold."""

    def copied(self, copy: Copy) -> tuple[Path, Sequence[str]]:
        """Return the file or folder of a copy, and the names in a folder that go into the image."""

    def check_unchanged(self) -> None:
        """Raise an error if the team's files no longer have the hashes that the order gives them."""


class Order(NamedTuple):
    """`own_files` has a hash for each path of the team's own that goes into the image."""

    spec: Spec
    lock: Lock
    facts: Facts
    own_files: Mapping[str, str]
    supplies: Supplies
