"""The binaries in a file, a wheel, a folder or a tar stream.

A damaged file that was asked for, or a damaged wheel, is an `InputError`. In a folder or a tar it is one
`Binary` of kind "unreadable" among the rest, and files that have nothing to do with CUDA are left out.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING
from zipfile import ZipInfo

from envlock.binaries.archives import Wheel, open_wheel
from envlock.binaries.contents import Binary
from envlock.binaries.files import may_hold_code, read_binary
from envlock.binaries.host_code import printable
from envlock.binaries.owners import RECORD_LIMIT, Owners, distribution_of, is_candidate, is_record
from envlock.binaries.tars import open_tar_file, tar_files
from envlock.binaries.window import Corrupt, Window
from envlock.model.errors import InputError
from envlock.system.progress import Progress, silent

if TYPE_CHECKING:
    from envlock.system.http import Http

KINDS = "an ELF file, a static library, a fatbin, a cubin, PTX, a wheel or a tar archive"
_LINKED_ELSEWHERE = "it is a hard link to a file outside the folders that were scanned"
_WORTH_SAYING = 32 * 2**20


def scan_file(path: str | Path, progress: Progress = silent) -> tuple[Binary, ...]:
    """Read the binaries in a file of any kind, which is told by its content."""
    path = Path(path)
    try:
        if not path.is_file():
            raise InputError("not a regular file" if path.exists() else "no such file", file=str(path))
        with path.open("rb") as stream:
            if binary := read_binary(_window(stream), str(path)):
                return (binary,)
            start = stream.read(512)
            if start.startswith(b"PK") or path.suffix == ".whl":
                return scan_wheel(path, progress=progress)

            if unpacked := open_tar_file(stream, start):
                return scan_tar(unpacked, str(path), progress=progress)
    except Corrupt as problem:
        raise _damaged(str(path), problem) from None
    except OSError as problem:
        raise InputError(f"cannot be read: {problem.strerror}", file=str(path)) from None
    raise InputError(f"not {KINDS}" if start else "the file is empty", file=str(path))


def scan_wheel(
    location: str | Path, http: "Http | None" = None, progress: Progress = silent
) -> tuple[Binary, ...]:
    """Return every binary in a wheel, with GPU code or not. Of a remote wheel, only those are transferred."""
    with open_wheel(location, http) as wheel:
        return binaries_in(wheel, candidates_in(wheel), progress)


def candidates_in(wheel: Wheel) -> list[ZipInfo]:
    """Return the members of a wheel that may be binaries, by their names."""
    return [info for info in wheel.infolist() if info.file_size and is_candidate(info.filename)]


def binaries_in(wheel: Wheel, members: list[ZipInfo], progress: Progress = silent) -> tuple[Binary, ...]:
    """Return the binaries among some members of an open wheel."""
    folders = (name.partition("/")[0] for name in wheel.namelist())
    package = next((distribution_of(name) for name in folders if name.endswith(".dist-info")), None)
    wheel.check_expansion(members)

    found = []
    for info in members:
        _announce(info.filename, info.file_size, progress)
        try:
            binary = _read_stream(wheel.chunks(info.filename), info.filename)
        except Corrupt as problem:
            raise _damaged(f"{wheel.name}: {printable(info.filename)}", problem) from None
        if binary:
            found.append(binary._replace(package=package))
    return tuple(sorted(found, key=lambda binary: binary.path))


def scan_folder(folder: str | Path, progress: Progress = silent) -> tuple[Binary, ...]:
    """Read the binaries in an environment or any other folder.

    Paths are relative to it; a file with several names counts once.
    """
    root = Path(folder)
    owners = Owners()
    found: list[Binary] = []
    for name, status in _distinct_files(root, found):
        try:
            if is_record(name):
                with (root / name).open("rb") as stream:
                    owners.add(name, stream.read(RECORD_LIMIT))
            elif is_candidate(name, bool(status.st_mode & stat.S_IXUSR)):
                _announce(name, status.st_size, progress)
                with (root / name).open("rb") as stream:
                    window = _window(stream)
                    binary = read_binary(window, name) if may_hold_code(name, window.head(8)) else None
                found += [binary] if binary and binary.concerns_cuda else []
        except (Corrupt, OSError) as problem:
            found.append(_unreadable(name, status.st_size, problem))
    return owners.assign(found)


def scan_tar(
    stream: IO[bytes], name: str, *, under: tuple[str, ...] = (), progress: Progress = silent
) -> tuple[Binary, ...]:
    """Read the binaries in an uncompressed tar, such as an engine's export, in one pass.

    `under` limits it to folders.
    """
    owners = Owners()
    found = []
    prefixes = tuple(folder.strip("/") + "/" for folder in under) or ("",)
    for member, content in tar_files(stream, name):
        if not member.name.startswith(prefixes):
            continue
        if member.islnk():
            # Its bytes came under its first name, and are gone if that was passed over.
            if not member.linkname.startswith(prefixes) and re.search(r"\.so\b", member.name):
                found.append(Binary(printable(member.name), "unreadable", 0, problem=_LINKED_ELSEWHERE))
        elif is_record(member.name) and member.size <= RECORD_LIMIT:
            owners.add(member.name, b"".join(content))
        elif is_candidate(member.name, bool(member.mode & stat.S_IXUSR)):
            _announce(member.name, member.size, progress)
            try:
                binary = _read_stream(content, member.name)
            except Corrupt as problem:
                binary = _unreadable(member.name, member.size, problem)
            found += [binary] if binary and binary.concerns_cuda else []
    return owners.assign(found)


def _window(stream: IO[bytes]) -> Window:
    return Window(stream.fileno(), 0, os.fstat(stream.fileno()).st_size)


def _read_stream(chunks: Iterable[bytes], name: str) -> Binary | None:
    """Read a binary that arrives as a stream.

    An ELF file says where its parts are only at its end, so a stream goes through a scratch file.
    """
    chunks = iter(chunks)
    first = next(chunks, b"")
    if not may_hold_code(name, first):
        return None
    with TemporaryFile() as scratch:
        scratch.write(first)
        scratch.writelines(chunks)
        scratch.flush()
        return read_binary(_window(scratch), name)


def _distinct_files(root: Path, problems: list[Binary]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file below a folder once, however many links it has.

    Links to files come last, so that a library goes by its real name. Linked folders are left.
    """

    def unlisted(problem: OSError) -> None:
        problems.append(_unreadable(os.path.relpath(problem.filename, root), 0, problem))

    files = []
    for folder, subfolders, names in os.walk(root, onerror=unlisted):
        if os.path.realpath(folder) == "/":
            subfolders[:] = set(subfolders) - {"dev", "proc", "sys"}
        inside = os.path.relpath(folder, root)
        for name in names:
            if not name.endswith((".py", ".pyc", ".pyi", ".h")):
                path = Path(folder, name)
                with suppress(OSError):
                    files.append((path.is_symlink(), f"{inside}/{name}".removeprefix("./"), path.stat()))

    seen = set()
    for _, name, status in sorted(files):
        if stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            yield name, status


def _announce(name: str, size: int, progress: Progress) -> None:
    if size >= _WORTH_SAYING:
        progress(f"reading {printable(name)} ({size // 2**20} MiB)")


def _unreadable(name: str, size: int, problem: Corrupt | OSError) -> Binary:
    cause = problem.strerror if isinstance(problem, OSError) else f"truncated or corrupt: {problem}"
    return Binary(printable(name), "unreadable", size, problem=cause)


def _damaged(name: str, problem: Corrupt) -> InputError:
    return InputError(f"truncated or corrupt: {problem}", "download or build it again", file=name)
