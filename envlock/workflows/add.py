"""`add` and `remove`: edit `python.packages`, and solve."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from envlock.lockfile.disk import DEFAULT_FILE
from envlock.lockfile.editor import with_packages
from envlock.locking.options import SolveOptions
from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError, suggest
from envlock.model.packages import canonical_name
from envlock.model.requirement import requirement_name
from envlock.model.secrets import without_credentials
from envlock.model.spec.python import parse_package
from envlock.project import File, Project
from envlock.project.stated import read_stated
from envlock.requirements.places import rebased
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.workflows.solve import Solved, solve_and_write


class SolveFlags(TypedDict, total=False):
    """As for `solve`."""

    upgrade: Collection[str]
    stack_only: bool
    no_registry: bool
    dry_run: bool
    strict: bool
    resolver: str
    settings: Settings | None
    progress: Progress


def add(file: File = DEFAULT_FILE, *, requirements: Sequence[str], **flags: Unpack[SolveFlags]) -> Solved:
    """Add packages and solve. A path counts from the working folder. On a refusal the file is untouched."""
    project = Project(file)
    added = [rebased(parse_package(text.strip()), Path(), project.folder) for text in requirements]
    return _edit_and_solve(project, added, (), flags)


def remove(file: File = DEFAULT_FILE, *, names: Sequence[str], **flags: Unpack[SolveFlags]) -> Solved:
    """Remove packages, with all that only they required, and solve."""
    project = Project(file)
    return _edit_and_solve(project, (), {_entry_for(name.strip(), project) for name in names}, flags)


def _entry_for(name: str, project: Project) -> str:
    """Return the name under which the file's own list has a package."""
    parent = project.document.parent
    inherited = set(map(requirement_name, parent.spec.python.packages)) if parent else set()
    own = {requirement_name(text): text for text in project.spec.python.packages}
    wanted = requirement_name(parse_package(name))
    locked = project.document.lock.packages.get(canonical_name(name)) if project.document.lock else None
    for entry, text in own.items():
        is_its_place = (
            locked and is_direct(text) and without_credentials(parse_direct(text).location) == locked.url
        )
        if (entry == wanted or is_its_place) and entry not in inherited:
            return entry

    message = f"{name} is not in the python.packages of {project.document.name}"
    if wanted in inherited:
        raise InputError(message, f"it comes from {parent.name}: remove it there")
    if wanted in map(requirement_name, read_stated(project).packages):
        raise InputError(
            message, "it comes from python.requirements or python.project: remove it there, and solve"
        )
    if locked:
        raise InputError(message, f"another package requires it: see `envlock why {wanted}`")
    raise InputError(message, suggest(wanted, own) if own else None)


def _edit_and_solve(
    project: Project, added: Sequence[str], removed: Collection[str], flags: SolveFlags
) -> Solved:
    options = SolveOptions(
        settings=flags.get("settings") or load_settings(),
        upgrade=frozenset(flags.get("upgrade", ())),
        stack_only=flags.get("stack_only", False),
        no_registry=flags.get("no_registry", False),
        resolver=flags.get("resolver", "uv"),
        progress=flags.get("progress", silent),
    )
    old = project.document
    edited = Project(project.path, with_packages(old, added, removed))
    dry_run = flags.get("dry_run", False)
    strict = flags.get("strict", False)
    return solve_and_write(edited, old, old.text, options, dry_run=dry_run, strict=strict)
