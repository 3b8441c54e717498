"""The values that were read from one source, each with its file and line."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from envlock.fleet.pasted.values import one_line
from envlock.model.direct import ARCHIVES
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.hardware import Platform
from envlock.model.secrets import redact
from envlock.model.snapshot import Snapshot
from envlock.model.versions import Dotted
from envlock.requirements.markers import applies
from envlock.system.files import decode_pasted, read_bytes

MAX_BYTES = 32 * 2**20
MAX_FILES = 500

# When sources differ, the heavier wins: what is installed beats what is asked for.
UNTOLD, INFERRED, STATED, SEEN = range(4)


class Clue(NamedTuple):
    """A value and where it was read. If the value is None, `remark` says why it is not known."""

    value: str | None
    origin: str
    remark: str | None = None
    weight: int = STATED


def untold(origin: str, why: str) -> Clue:
    return Clue(value=None, origin=origin, remark=why, weight=UNTOLD)


def shown(text: str) -> str:
    """Return a piece of a source, fit for a message or a comment."""
    line = one_line(redact(text))
    return line if len(line) <= 120 else line[:117] + "..."


@dataclass
class Carried:
    """A Dockerfile's own instructions, as keys of [image]. Each value comes with its origin."""

    env: dict[str, tuple[str, str]] = field(default_factory=dict)
    labels: dict[str, tuple[str, str]] = field(default_factory=dict)
    copies: list[tuple[str, str, str]] = field(default_factory=list)
    keys: dict[str, tuple[object, str]] = field(default_factory=dict)


@dataclass
class Reading:
    """`clues` are by key: base, platform, python, torch, suffix, arch_list, cuda and glibc.

    `unread` holds steps that may install or replace torch and that only running them would explain.
    """

    clues: dict[str, Clue] = field(default_factory=dict)
    packages: dict[str, Clue] = field(default_factory=dict)
    apt: dict[str, Clue] = field(default_factory=dict)
    extensions: dict[str, Clue] = field(default_factory=dict)
    # Lists for [python] by their keys: constraints, overrides, find_links and indexes.
    python_lists: dict[str, dict[str, Clue]] = field(default_factory=dict)
    # The folder of the team's own project, on this disk.
    project: Clue | None = None
    extras: list[str] = field(default_factory=list)
    carried: Carried = field(default_factory=Carried)
    left_out: list[Clue] = field(default_factory=list)
    unread: list[Clue] = field(default_factory=list)
    hosts: list[tuple[str, Snapshot]] = field(default_factory=list)
    image_config: Mapping[str, Any] | None = None
    # The files that the source led to.
    files: set[str] = field(default_factory=set)

    def value(self, key: str) -> str | None:
        return self.clues[key].value if key in self.clues else None

    def add_to(self, key: str, text: str, origin: str, remark: str | None = None) -> None:
        self.python_lists.setdefault(key, {}).setdefault(text, Clue(text, origin, remark))

    def leave_out(self, what: str, origin: str, why: str) -> None:
        self.left_out.append(Clue(shown(what), origin, why))

    def leave_out_work(self, step: str, programs: list[str], origin: str) -> None:
        """Note what a step does other than install. Only programs are named, as arguments may be secret."""
        if programs:
            why = "only its installs are carried over; anything else that it does belongs in image.steps"
            self.leave_out(f"{step} ({', '.join(programs)})", origin, why)

    def cannot_read(self, what: str, origin: str, why: str) -> None:
        self.unread.append(Clue(shown(what), origin, why))


class Text(NamedTuple):
    name: str
    text: str


def text_on_disk(path: str | Path) -> Text | None:
    try:
        exists = Path(path).is_file()
    except (OSError, ValueError):
        return None
    return Text(str(path), decode_pasted(read_bytes(Path(path), MAX_BYTES))) if exists else None


@dataclass
class Scope:
    """Where commands and files are read: a folder on this machine, or a stage of a Dockerfile."""

    facts: Facts
    platform: Platform
    reading: Reading = field(default_factory=Reading)
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    opener: Callable[[str], Text | None] = text_on_disk
    opened: list[str] = field(default_factory=list)
    # Files that a command writes or edits, and what `pip config` sets, as variables.
    changed: list[str] = field(default_factory=list)
    configured: dict[str, str] = field(default_factory=dict)
    # The folders of the Python environments that were made, and whether the newest still lacks torch.
    environments: list[str] = field(default_factory=list)
    fresh: bool = True
    # The variables whose values came from --build-arg or may be secrets.
    private: set[str] = field(default_factory=set)
    distro_python: Dotted | None = None

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def open(self, name: str) -> Text | None:
        self.opened.append(name)
        if len(self.opened) > MAX_FILES:
            raise InputError(
                f"it leads to more than {MAX_FILES} files", "check for files that include each other"
            )
        path = self.path(name)
        if "$" in name or "://" in name or path in self.changed:
            return None
        file = self.opener(path)
        if file:
            self.reading.files.add(file.name)
        return file

    def on_disk(self, path: str) -> str | None:
        """Return where a project, or a file, that a command names is on this disk."""
        if path.endswith((".whl", *ARCHIVES)):
            return self.path(path) if self.opener is text_on_disk else None
        files = (
            self.open(posixpath.join(path, name)) for name in ("pyproject.toml", "setup.py", "setup.cfg")
        )
        found = next(
            (
                file
                for file in files
                if file and posixpath.basename(file.name).startswith(("pyproject", "setup"))
            ),
            None,
        )
        return (posixpath.dirname(found.name) or ".") if found else None

    def applies(self, marker: str | None) -> bool | None:
        """Evaluate a PEP 508 marker on the image's platform.

        None if it hangs on an unknown Python version.
        """
        return applies(marker, [self.platform], self.reading.value("python"))
