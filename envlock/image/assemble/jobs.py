"""What each part of a build runs in its container. These are the scripts that the Dockerfile runs too."""

import posixpath
import shlex
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from envlock.containers.labels import VENV
from envlock.image.assemble.tar import Member, from_archive, from_bytes, from_disk, from_tree
from envlock.image.assemble.wheel_files import site_packages
from envlock.image.assemble.workshop import STEP, Job
from envlock.image.render import steps
from envlock.image.render.files import EPOCH
from envlock.model.build_inputs import UV_PATH, Stage
from envlock.model.extensions import Extension
from envlock.model.lock import Lock

Variables = Mapping[str, str]
# The files that a lock pins besides wheels, by their paths in a bundle.
Inputs = Mapping[str, Path]

_VENV_PYTHON = f"{VENV}/bin/python"
# The listing that changes.py takes itself, for a base that has no Python until apt has run.
_LIST_FILES = rf"find / -xdev -printf '%p\0%m %U %G %s %T@ %C@\0' >/{STEP}/before 2>/dev/null"


def python_job(lock: Lock, stage: Stage, inputs: Inputs, variables: Variables) -> Job:
    """Make the venv, and prepare a standalone Python if the stage has one."""
    assert lock.build.uv
    members: Iterable[Member] = [from_disk(f"{STEP}/uv", inputs[UV_PATH])]
    if stage.python:
        members = chain(members, _standalone_python(inputs[stage.python_path]))

    python = _python_of(lock, stage)
    command = [python, "-B", f"/{STEP}/install.py", "python", lock.build.uv.version, lock.build.uv.sha256]
    return Job(_recorded(python, "/out", command), members, _steady(variables))


def apt_job(lock: Lock, stage: Stage, inputs: Inputs) -> Job:
    members = [from_bytes(f"{STEP}/debs.txt", steps.debs_text(stage).encode())]
    members += [from_disk(f"{STEP}/{each.name}.deb", inputs[stage.deb_path(each)]) for each in stage.apt]

    install = f"SOURCE_DATE_EPOCH={EPOCH} sh /{STEP}/apt.sh </dev/null"
    record = shlex.join(_recorded(_python_of(lock, stage), "/", []))
    script = f"umask 022; {_LIST_FILES}; {install} && exec {record}"
    return Job(["/bin/sh", "-c", script], members, uses_network=True)


def bytecode_job(python: str, sources: Path, variables: Variables) -> Job:
    """Compile the Python files in the tar `sources`, which has them below out/."""
    command = [_VENV_PYTHON, "-B", f"/{STEP}/bytecode.py", f"/out/{site_packages(python)}"]
    return Job(_recorded(_VENV_PYTHON, "/out", command), from_archive(sources), _steady(variables))


def source_job(
    lock: Lock,
    source: Extension,
    tree: Path,
    wheels: Mapping[str, Path],
    inputs: Inputs,
    variables: Variables,
) -> Job:
    """Build the source in `tree` with the given wheels, and install it."""
    tools = lock.extensions.tools_of(source)
    uv, contents = from_disk("opt/envlock/uv", inputs[UV_PATH])
    members = [
        (uv._replace(mode=0o755), contents),
        from_bytes(f"{STEP}/{steps.WHEELS_FILE}", steps.wheels_text(tools).encode()),
    ]
    members += [from_disk(f"{STEP}/{tools[name].file}", path) for name, path in wheels.items()]
    members += from_tree(f"{STEP}/source", tree, files_below(tree))

    command = [_VENV_PYTHON, "-B", f"/{STEP}/install.py", "source", *steps.source_arguments(source, lock)]
    recorded = _recorded(_VENV_PYTHON, "/out", command)
    # A setup script is a stranger's code. It gets a network only where `build.env` has settled its proxies.
    may_download = "http_proxy" in variables or "https_proxy" in variables
    return Job(recorded, members, _steady(variables), uses_network=may_download)


def finish_job(arguments: Sequence[str], stand_ins: Iterable[Member], variables: Variables) -> Job:
    command = [_VENV_PYTHON, "-B", f"/{STEP}/finish.py", *arguments]
    return Job(_recorded(_VENV_PYTHON, "/", command), stand_ins, _steady(variables))


def shell_job(script: str, workdir: str, variables: Variables, *, uses_network: bool) -> Job:
    command = _recorded(_VENV_PYTHON, "/", ["/bin/sh", "-ec", script], workdir)
    return Job(command, (), _steady(variables), uses_network)


def listing_job() -> Job:
    return Job([_VENV_PYTHON, "-IBS", f"/{STEP}/list_folders.py"])


def files_below(tree: Path) -> list[str]:
    """Return the names of all files and links in a folder."""
    paths = (path for path in tree.rglob("*") if path.is_symlink() or path.is_file())
    return sorted(path.relative_to(tree).as_posix() for path in paths)


def _recorded(python: str, root: str, command: Sequence[str], workdir: str = "/") -> list[str]:
    """Return the command line that runs `command`, and packs what it changes below `root`."""
    return [python, "-IBS", f"/{STEP}/changes.py", root, workdir, *command]


def _python_of(lock: Lock, stage: Stage) -> str:
    assert lock.python
    if stage.python:
        return "/opt/python/bin/python3"
    return f"python{lock.python.series}"


def _steady(variables: Variables) -> dict[str, str]:
    return {"SOURCE_DATE_EPOCH": str(EPOCH), **variables}


def _standalone_python(archive: Path) -> Iterator[Member]:
    for entry, chunks in from_archive(archive):
        link = entry.link
        if entry.type == tarfile.LNKTYPE:
            link = posixpath.join("opt", link)
        yield entry._replace(path=f"opt/{entry.path}", link=link, uid=0, gid=0), chunks
