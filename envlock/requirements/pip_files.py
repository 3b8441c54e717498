"""Reading pip's requirements files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envlock.model.direct import is_direct, parse_direct, source_kind, without_credentials
from envlock.model.errors import InputError
from envlock.model.findings import Finding, note, warning
from envlock.model.packages import canonical_name
from envlock.model.requirement import parse_requirement
from envlock.model.spec.python import parse_links, parse_package
from envlock.requirements.stated import Stated
from envlock.system.files import decode_pasted, read_bytes

_LONG_NAMES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_LARGEST = 2**24


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, without comments, and with continued lines joined."""
    joined = ""
    first = 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first = first if joined else number
        line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
        joined += line.removesuffix("\\") + (" " if line.endswith(" \\") else "")
        if not line.endswith("\\"):
            yield first, joined.strip()
            joined = ""


def read_requirements(file: Path, home: Path) -> Stated:
    """Read a file and those that it includes. Paths come back as from `home`, the lock file's folder."""
    reader = _Reader(home)
    reader.read(file, "packages")
    return Stated(**{key: tuple(lines) for key, lines in reader.lines.items()}, remarks=tuple(reader.remarks))


def rebased(package: str, folder: Path, home: Path) -> str:
    """Return a requirement that was written in `folder` as it would be written in `home`."""
    if not is_direct(package) or source_kind((direct := parse_direct(package)).location) != "path":
        return package
    path = os.path.relpath(folder / direct.location, home)
    return str(direct._replace(location=path if path.split("/")[0] in (".", "..") else f"./{path}"))


class _Reader:
    def __init__(self, home: Path) -> None:
        self.lines: dict[str, list[str]] = defaultdict(list)
        self.remarks: list[Finding] = []
        self._home = home
        self._seen: set[tuple[Path, str]] = set()

    def read(self, file: Path, role: str) -> None:
        if (file.resolve(), role) in self._seen:
            return
        self._seen.add((file.resolve(), role))
        self.lines["requirement_files"].append(os.path.relpath(file, self._home))
        for number, line in logical_lines(decode_pasted(read_bytes(file, _LARGEST))):
            try:
                self._read_line(line, file, role)
            except InputError as problem:
                if problem.line:
                    raise
                raise InputError(str(problem), problem.fix, file=str(file), line=number) from None

    def _read_line(self, line: str, file: Path, role: str) -> None:
        if found := re.fullmatch(r"(--[\w-]+|-\w)[\s=]*(.*)", line):
            self._read_option(_LONG_NAMES.get(found[1], found[1]), found[2].strip("'\""), file, role)
        elif line:
            requirement, *options = re.split(r"\s+(?=--)", line)
            self._add(requirement, file, role)
            for option in options:
                self._ignore(re.split(r"[\s=]", option)[0], file)

    def _read_option(self, option: str, value: str, file: Path, role: str) -> None:
        if option in ("--requirement", "--constraint"):
            if "://" in value:
                raise InputError(
                    "envlock reads only requirements files on this disk", "save it beside this one"
                )
            self.read(file.parent / value, role if option == "--requirement" else "constraints")
        elif option == "--editable":
            self._add(value if is_direct(value) else f"./{value}", file, role)
        elif option == "--find-links":
            place = value if "://" in value else os.path.relpath(file.parent / value, self._home)
            self.lines["find_links"].append(parse_links(place))
        elif option == "--no-binary" and not value.startswith(":"):
            self.lines["from_source"] += [canonical_name(name.strip()) for name in value.split(",")]
        elif option in ("--index-url", "--extra-index-url"):
            self._ignore_index(value, file)
        else:
            self._ignore(option, file)

    def _add(self, requirement: str, file: Path, role: str) -> None:
        if role == "constraints":
            self.lines[role].append(parse_requirement(requirement))
            return
        # pip counts a path from where it runs, which is taken to be the lock file's folder.
        package = parse_package(requirement)
        nearby = rebased(package, file.parent, self._home)
        is_elsewhere = nearby != package and not (self._home / parse_direct(package).location).exists()
        self.lines[role].append(nearby if is_elsewhere else package)

    def _ignore(self, option: str, file: Path) -> None:
        self.remarks.append(
            note("requirement-ignored", "python", f"{file.name} has {option}, which is ignored")
        )

    def _ignore_index(self, url: str, file: Path) -> None:
        message = f"{file.name} names the index {without_credentials(url)}, which is not used"
        if re.search(r"/whl(?:/(?:cu[0-9]+|cpu))?/?$", url):
            message += ": the pools decide torch's build"
            self.remarks.append(
                note("requirement-ignored", "python", message, "set torch.suffix to choose one")
            )
        else:
            fix = "indexes are a site's settings: name it in ENVLOCK_INDEX_URL or ENVLOCK_EXTRA_INDEXES"
            self.remarks.append(warning("requirement-ignored", "python", message, fix))
