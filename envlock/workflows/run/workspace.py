"""The team's files in a container: mounted over their copies, so that edits and outputs need no build."""

import json
import posixpath
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from envlock.containers.entry import PROJECT
from envlock.containers.labels import VENV
from envlock.containers.mounts import Mount, on_host
from envlock.model.direct import source_kind
from envlock.model.spec.layers import Copy
from envlock.project import LockedProject, Project
from envlock.system.files import shipped, write_atomically

# A mount on one of these, or on a folder above one, would hide the image's own files.
_SYSTEM_FOLDERS = (
    *("/bin", "/sbin", "/lib", "/etc", "/tmp", "/var/lib", "/run/envlock", "/home/envlock", "/opt/envlock"),
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/include", "/usr/share", "/opt/python"),
    *("/usr/local/bin", "/usr/local/lib", "/usr/local/include", "/usr/local/share", "/usr/local/cuda"),
    *(f"{VENV}/bin", f"{VENV}/lib"),
)


class Workspace(NamedTuple):
    """A command sees edits to the `live` paths, and to the `live_packages`' sources, with no build."""

    mounts: tuple[Mount, ...]
    workdir: str
    env: Mapping[str, str]
    live: frozenset[str]
    live_packages: frozenset[str] = frozenset()


def workspace_of(project: LockedProject) -> Workspace:
    """Return the mounts under which a command sees today's code, and keeps what it writes where it starts."""
    spec = project.spec
    folder = (project.folder / (spec.python.project or ".")).resolve()
    mounts: dict[str, Path] = {}

    copies = [copy for copy in spec.image.copy if _can_mount(project, copy)]
    for copy in copies:
        _add(mounts, (project.folder / copy.from_).resolve(), _target_of(project, copy))
    live = {copy.from_ for copy in copies} - {copy.from_ for copy in spec.image.copy if copy not in copies}

    # The working folder is always one of the host's.
    workdir = posixpath.normpath(spec.image.workdir or "/workspace")
    if _hides_the_system(workdir):
        workdir = _place(mounts, folder, PROJECT)
    elif on_host(mounts, workdir) is None:
        mounts[workdir] = folder

    inside = _place(mounts, folder, PROJECT)
    env = {"ENVLOCK_PROJECT": inside}
    if own := project.lock.extensions.project:
        key = spec.python.project or "."
        if own.language != "python":
            live.discard(key)
        elif all(copy in copies for copy in spec.image.copy if copy.from_ == key):
            live.add(key)

        # For modules that are newer than the image.
        if own.language == "python":
            source = f"{inside}/src" if (folder / "src").is_dir() else inside
            env["PYTHONPATH"] = ":".join(filter(None, (source, spec.image.env.get("PYTHONPATH"))))

    finder = []
    if packages := _mount_packages(project, mounts):
        env["ENVLOCK_SOURCES"] = json.dumps(packages)
        finder = _finder_mounts(project)

    needed = [Mount(mounts[target], target) for target in sorted(mounts) if not _is_redundant(mounts, target)]
    plain = frozenset(name for name, sources in packages.items() if not sources["compiled"])
    return Workspace((*needed, *finder), workdir, env, frozenset(live), plain)


def _target_of(project: Project, copy: Copy) -> str:
    source = project.folder / copy.from_
    if source.is_file() and copy.to.endswith("/"):
        return posixpath.normpath(copy.to + source.name)
    return posixpath.normpath(copy.to)


def _can_mount(project: Project, copy: Copy) -> bool:
    source = project.folder / copy.from_
    target = _target_of(project, copy)
    # A folder that is copied over an installed package patches it, and a mount would hide the rest.
    if source.is_dir() and PurePosixPath(target).is_relative_to(VENV):
        return False
    return source.exists() and not _hides_the_system(target)


def _hides_the_system(target: str) -> bool:
    return any(PurePosixPath(folder).is_relative_to(target) for folder in _SYSTEM_FOLDERS)


def _add(mounts: dict[str, Path], source: Path, target: str) -> None:
    """Mount a copy. As in the image, a folder merges with one that is there, and a file replaces one."""
    present = on_host(mounts, target)
    if present == source:
        return
    if present and present.is_dir() and source.is_dir():
        for entry in sorted(source.iterdir()):
            if entry.exists():
                _add(mounts, entry.resolve(), f"{target}/{entry.name}")
    else:
        mounts[target] = source


def _is_redundant(mounts: Mapping[str, Path], target: str) -> bool:
    """Say whether the mount of a folder above shows the same file there already."""
    others = {other: source for other, source in mounts.items() if other != target}
    return on_host(others, target) == mounts[target]


def _place(mounts: dict[str, Path], folder: Path, otherwise: str) -> str:
    """Return where a host's folder is in the container. If it is nowhere yet, mount it at `otherwise`."""
    for target, source in mounts.items():
        if folder.is_relative_to(source):
            return str(PurePosixPath(target, folder.relative_to(source)))
    mounts[otherwise] = folder
    return otherwise


def _mount_packages(project: LockedProject, mounts: dict[str, Path]) -> dict[str, dict[str, object]]:
    """Mount the sources of the project and of each path package, and return what the finder needs of them."""
    packages: dict[str, dict[str, object]] = {}
    for package in project.lock.extensions.all:
        folder = (project.folder / package.source).resolve()
        if source_kind(package.source) == "path" and folder.is_dir():
            inside = _place(mounts, folder, f"/run/envlock/sources/{package.name}")
            packages[package.name] = {"folder": inside, "compiled": package.language != "python"}
    return packages


def _finder_mounts(project: LockedProject) -> list[Mount]:
    """Return the mounts that put templates/live into the image's site-packages.

    The files go through the state folder, since a confined engine or another node may not see envlock's own.
    """
    site = f"{VENV}/lib/python{project.lock.python}/site-packages"
    folder = project.state_dir.resolve() / "live"
    _write_if_changed(folder / ".gitignore", b"*\n")

    mounts = []
    for name in ("envlock_live.py", "envlock_live.pth"):
        _write_if_changed(folder / name, (shipped("templates") / "live" / name).read_bytes())
        mounts.append(Mount(folder / name, f"{site}/{name}", writable=False))
    return mounts


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)
