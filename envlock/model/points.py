"""Rollback points and the ledger of promotions, as `.envlock/` stores them."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.findings import Finding
from envlock.model.hardware import Host
from envlock.model.validation import ValidationRecord, Workload
from envlock.model.versions import Dotted

FORMAT = 1
NAME = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,79}"

Kind = Literal["named", "baseline", "golden", "replaced"]
Lack = Literal["lock", "packages", "rendering", "image", "validation"]
Stage = Literal["canary", "pool", "fleet"]
STAGES: tuple[Stage, ...] = ("canary", "pool", "fleet")
GateName = Literal["rules", "order", "validation", "workload", "numbers", "time"]
GateStatus = Literal["passed", "failed", "waiting", "undecided", "skipped"]
Lines = Annotated[tuple[str, ...], Key("A text, a line an item, with its line endings.")]


def parse_point_name(text: str) -> str:
    if not re.fullmatch(NAME, text) or ".." in text:
        raise InputError(
            f"{text[:100]!r} cannot name a point",
            "use up to 80 letters, digits and . _ + -, starting with a letter or digit",
        )
    return text


def lines_of(text: str) -> tuple[str, ...]:
    return tuple(text.splitlines(keepends=True))


class Origin(NamedTuple):
    who: str
    when: Annotated[str, Key("UTC, as 2026-01-31T12:00:00.000Z.")]
    commit: Annotated[str | None, Key("The git commit that was checked out.")] = None
    ci_run: str | None = None


class ImageRef(NamedTuple):
    tag: str
    id: Annotated[str | None, Key("The engine's id.")] = None
    pushed: Annotated[str | None, Key("Its name and digest in a registry.")] = None
    files: Annotated[Mapping[str, str], Key("A hash of each path of the team's own that is in it.")] = EMPTY
    digest: Annotated[str | None, Key("The digest of its manifest, the same on every engine.")] = None

    @property
    def digests(self) -> set[str]:
        """The hashes that name this image.

        Its id is the digest of its config in Docker's classic store, and of its manifest in containerd's.
        """
        pushed = (self.pushed or "").partition("@")[2]
        return set(filter(None, [self.id, self.digest, pushed]))

    def is_same(self, other: "ImageRef") -> bool:
        return bool(self.digests & other.digests)


class Coordinate(NamedTuple):
    """The lock at a glance."""

    lock_id: str
    base_image: str
    driver_floor: Dotted
    torch: str | None = None
    python: Dotted | None = None
    arch_list: str | None = None
    hosts: tuple[Host, ...] = ()


class Point(NamedTuple):
    """All that is needed to return to a state. `replaced` points are saved by `solve` and `rollback`."""

    format: int
    number: Annotated[int, Key("One more than any point that existed when it was stored.")]
    name: Annotated[str, Key("Its name.", parse_point_name)]
    kind: Kind
    file: Annotated[str, Key("The lock file's name, without its folder.")]
    origin: Origin
    content: Lines
    coordinate: Coordinate | None = None
    requirement_files: Annotated[Mapping[str, Lines], Key("Those that the lock was solved from.")] = EMPTY
    project_files: Annotated[Mapping[str, Lines], Key("The same, of python.project; never restored.")] = EMPTY
    rendered: Mapping[str, Lines] = EMPTY
    image: ImageRef | None = None
    validations: tuple[ValidationRecord, ...] = ()
    workloads: Annotated[tuple[Workload, ...], Key("What later images are compared with.")] = ()
    lacks: tuple[Lack, ...] = ()
    note: str | None = None
    returned_to: Annotated[int | None, Key("For what a rollback overwrote: the number of its target.")] = None

    @property
    def text(self) -> str:
        return "".join(self.content)


class Gate(NamedTuple):
    """`failed`: evidence against. `waiting`: no evidence yet. `undecided`: evidence that decides nothing."""

    name: GateName
    status: GateStatus
    detail: str
    pool: str | None = None
    findings: tuple[Finding, ...] = ()


class Attempt(NamedTuple):
    """One run of `promote`, passed or not, with what it measured."""

    format: int
    number: int
    name: Stage
    file: str
    origin: Origin
    lock_id: str
    inputs: Annotated[str, Key("The lock's `inputs`, which also covers the pools and their drivers.")]
    image: ImageRef
    passed: bool
    gates: tuple[Gate, ...] = ()
    baseline: Annotated[str | None, Key("The id of the point that it was compared with.")] = None
    workload: Workload | None = None
