"""Where each file of a wheel goes in the venv, and what is generated beside them, as uv installs it."""

import base64
import configparser
import csv
import hashlib
import io
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from zipfile import ZipFile, ZipInfo

from envlock.containers.labels import VENV
from envlock.model.packages import canonical_name

PREFIX = VENV.lstrip("/")
_BIN = f"{PREFIX}/bin"
_SHEBANG = f"#!{VENV}/bin/python\n".encode()
_LAUNCHER = """\
# -*- coding: utf-8 -*-
import sys
from {module} import {name}
if __name__ == "__main__":
    if sys.argv[0].endswith("-script.pyw"):
        sys.argv[0] = sys.argv[0][:-11]
    elif sys.argv[0].endswith(".exe"):
        sys.argv[0] = sys.argv[0][:-4]
    sys.exit({function}())
"""
_ENTRY_POINT = re.compile(r"([\w.-]+)\s*:\s*([\w.-]+)\s*(?:\[.*\])?")
# The venv's own files. A layer's file or folder would take the place of any of them.
_RESERVED = re.compile(rf"{PREFIX}/(?:(?:bin/python(?:3(?:\.[0-9]+)?)?|lib64|pyvenv\.cfg)(?:/.*)?|bin|lib)")
_LARGEST_READ = 64 * 2**20


class BadWheel(Exception):
    """A wheel cannot be installed. The message says why, and follows the wheel's name and a colon."""


class WheelFile(NamedTuple):
    """A file in the image. Its contents are a member of the wheel, or generated."""

    path: str
    mode: int
    contents: ZipInfo | bytes


class _Row(NamedTuple):
    """A line of RECORD."""

    path: str
    hash: str
    size: str


def site_packages(python: str) -> str:
    """Return the venv's folder of packages for a Python such as 3.12, from the image's root."""
    return f"{PREFIX}/lib/python{python}/site-packages"


def files_of(wheel: ZipFile, python: str) -> list[WheelFile]:
    """Return all that installing a wheel writes, sorted by path. Raise `BadWheel` if any of it is unsafe."""
    members = _members(wheel)
    info = _dist_info(members)
    site = site_packages(python)
    recorded = _read_record(wheel, members, info)
    launchers = _launchers(wheel, members.get(f"{info}/entry_points.txt"), python)

    files = {}
    rows = []
    for name, source in launchers.items():
        path = f"{_BIN}/{_checked_name(name)}"
        files[path] = WheelFile(path, 0o755, source)
        rows.append(_row_of_generated(files[path], site))

    for name, member in members.items():
        path = _destination(name, info, python)
        is_script = name.startswith(f"{info.removesuffix('.dist-info')}.data/scripts/")
        row = recorded.get(name, _Row(name, "", str(member.file_size)))
        if is_script and re.sub(r"(?:\.exe|-script\.py|\.pya)$", "", posixpath.basename(name)) in launchers:
            # The launcher takes the place of a script that was built for it, which uv still lists.
            rows.append(row)
            continue

        file = WheelFile(path, _mode_of(member), member)
        if is_script:
            file = WheelFile(path, 0o755, _script(wheel, member))
        files[path] = file

        if isinstance(file.contents, bytes):
            rows.append(_row_of_generated(file, site))
        elif path == f"{site}/{name}":
            rows.append(row)
        else:
            rows.append(row._replace(path=posixpath.relpath(f"/{path}", f"/{site}")))

    record = f"{site}/{info}/RECORD"
    files[record] = WheelFile(record, 0o644, _record_text(rows))
    for path in files:
        if _RESERVED.fullmatch(path):
            raise BadWheel(f"it would replace /{path}, which is part of the venv")
    return sorted(files.values(), key=lambda file: file.path)


def _members(wheel: ZipFile) -> dict[str, ZipInfo]:
    members: dict[str, ZipInfo] = {}
    for member in wheel.infolist():
        if member.is_dir():
            continue
        name = _checked_name(member.orig_filename)
        # Some tools write a file twice. Only two different files of one name are in doubt.
        if name in members and (members[name].CRC, members[name].file_size) != (member.CRC, member.file_size):
            raise BadWheel(f"it has two different files named {name}")
        members[name] = member
    return members


def _checked_name(name: str) -> str:
    """Return a path in its plain form, if it stays below the folder that it is given from."""
    parts = name.split("/")
    path = posixpath.normpath(name)
    if name.startswith("/") or ".." in parts or "\\" in name or "\0" in name or path == ".":
        raise BadWheel(f"the path {name!r} leads out of its folder")
    if any(part.startswith(".wh.") for part in parts):
        raise BadWheel(f"in an image, the name {name!r} would delete another file")
    return path


def _dist_info(members: dict[str, ZipInfo]) -> str:
    found = {name.partition("/")[0] for name in members if re.match(r"[^/]+\.dist-info/", name)}
    if len(found) != 1:
        raise BadWheel(f"it has {len(found)} .dist-info folders, and a wheel has one")
    info = found.pop()
    for name in ("METADATA", "WHEEL", "RECORD"):
        if f"{info}/{name}" not in members:
            raise BadWheel(f"it has no {info}/{name}")
    return info


def _destination(name: str, info: str, python: str) -> str:
    stem = info.removesuffix(".dist-info")
    site = site_packages(python)
    if not name.startswith(f"{stem}.data/"):
        return f"{site}/{name}"

    package = canonical_name(stem.rpartition("-")[0])
    folders = {
        "purelib": site,
        "platlib": site,
        "scripts": _BIN,
        "data": PREFIX,
        "headers": f"{PREFIX}/include/site/python{python}/{package}",
    }
    scheme, _, below = name.removeprefix(f"{stem}.data/").partition("/")
    if scheme not in folders or not below:
        raise BadWheel(f"{name} is in no folder that a wheel's .data may have")
    return f"{folders[scheme]}/{below}"


def _mode_of(member: ZipInfo) -> int:
    is_executable = member.external_attr >> 16 & 0o111
    return 0o755 if is_executable else 0o644


def _read(wheel: ZipFile, member: ZipInfo) -> bytes:
    if member.file_size > _LARGEST_READ:
        raise BadWheel(f"{member.filename} is too large for a file of its kind")
    with wheel.open(member) as stream:
        return stream.read(member.file_size + 1)


def _script(wheel: ZipFile, member: ZipInfo) -> ZipInfo | bytes:
    """Return a script with the venv's Python in its first line, or the member itself if it asks for none."""
    with wheel.open(member) as stream:
        if stream.read(len(b"#!python")) != b"#!python":
            return member
    return _SHEBANG + re.sub(rb"\A[^\r\n]*\r?\n?", b"", _read(wheel, member))


def _launchers(wheel: ZipFile, entry_points: ZipInfo | None, python: str) -> dict[str, bytes]:
    """Return the text of a program for each console and GUI entry point, by its name."""
    if entry_points is None:
        return {}

    launchers = {}
    for name, target in _scripts_in(_read(wheel, entry_points).decode(errors="replace")):
        found = _ENTRY_POINT.fullmatch(target)
        if not found:
            raise BadWheel(f"the entry point {name} is {target!r}, which is not MODULE:FUNCTION")
        module, function = found.groups()
        text = _LAUNCHER.format(module=module, name=function.partition(".")[0], function=function)
        # pip's wheel names a launcher after the Python that built it.
        if not re.fullmatch(r"pip3\.[0-9]+", name):
            launchers[name] = _SHEBANG + text.encode()

    if "pip3" in launchers:
        launchers[f"pip{python}"] = launchers["pip3"]
    return launchers


def _scripts_in(text: str) -> Iterator[tuple[str, str]]:
    parser = configparser.RawConfigParser(delimiters=["="], strict=False, allow_no_value=True)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        # Old wheels indent these lines, which would make each continue the one before.
        parser.read_file(line.strip() for line in text.splitlines())
    except configparser.Error:
        raise BadWheel("its entry_points.txt cannot be read") from None

    for section in ("console_scripts", "gui_scripts"):
        if parser.has_section(section):
            for name, target in parser.items(section):
                yield name, re.split(r"[#;]", target or "")[0].strip()


def _read_record(wheel: ZipFile, members: dict[str, ZipInfo], info: str) -> dict[str, _Row]:
    text = _read(wheel, members[f"{info}/RECORD"]).decode(errors="replace")
    rows = {}
    try:
        for fields in filter(None, csv.reader(io.StringIO(text, newline=""))):
            path, digest, size, *_ = [*fields, "", ""]
            rows[posixpath.normpath(path.lstrip("/"))] = _Row(path.lstrip("/"), digest, size)
    except csv.Error:
        raise BadWheel("its RECORD cannot be read") from None
    return rows


def _row_of_generated(file: WheelFile, site: str) -> _Row:
    assert isinstance(file.contents, bytes)
    digest = base64.urlsafe_b64encode(hashlib.sha256(file.contents).digest()).rstrip(b"=").decode()
    return _Row(posixpath.relpath(f"/{file.path}", f"/{site}"), f"sha256={digest}", str(len(file.contents)))


def _record_text(rows: list[_Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(sorted(rows))
    return text.getvalue().encode()
