"""Read pip's requirements files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envlock.model.direct import parse_direct
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.requirement import parse_requirement
from envlock.model.secrets import redact
from envlock.model.spec.python import parse_package
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.options import logical_lines, options, split_line
from envlock.requirements.places import links_place, rebased
from envlock.requirements.remarks import refused, unknown, unused
from envlock.requirements.stated import ALL_PACKAGES, Hashed, Stated, joined
from envlock.system.files import decode_pasted, read_bytes

_LARGEST = 2**24
_MOST_DEPTH = 50
_ALWAYS_DONE = ("--require-hashes", "--prefer-binary", "--upgrade", "--no-cache-dir")
_ABOUT_BUILDS = re.compile(r"--(?:config-settings?|(?:global|install|build)-option|no-build-isolation)|-C")
_REFUSED = {
    "--no-deps": "remove it; to leave one dependency out, override it as \"NAME ; os_name == 'never'\"",
    "--only-final": "remove it, or limit the versions in python.constraints",
    "--resolution": "remove it, or limit the versions in python.constraints",
    "--override": "list the overrides in python.overrides",
    "--torch-backend": "set torch.suffix instead",
}


def read_requirements(file: Path, home: Path) -> Stated:
    """Read a file and those that it includes. Paths come back as from `home`, the lock file's folder."""
    return joined(_Reader(home).read(file, as_constraints=False))


def stated_by_option(option: str, value: str, origin: str) -> Stated:
    """Return what one of pip's options states. Those that name files or folders are the caller's."""
    names = [canonical_name(name.strip()) for name in value.split(",") if name.strip() not in ("", ":none:")]

    if option in ("--index-url", "--extra-index-url"):
        return Stated(indexes=(NamedIndex(value, origin, replaces_pypi=option == "--index-url"),))
    if option == "--no-index":
        return Stated(indexes=(NamedIndex("", origin, replaces_pypi=True),))
    if option == "--no-binary" and ALL_PACKAGES in names:
        return refused(origin, "--no-binary :all:", "name the packages to compile, as in --no-binary=NAME")
    if option == "--no-binary":
        return Stated(from_source=tuple(names))
    if option == "--only-binary":
        return Stated(wheels_only=tuple(names))
    if option == "--pre" or (option == "--all-releases" and ALL_PACKAGES in names):
        return Stated(uv_options=("--prerelease=allow",))
    if option == "--all-releases":
        return Stated(uv_options=tuple(f"--prerelease-package={name}=allow" for name in names))
    if option in ("--uploaded-prior-to", "--exclude-newer"):
        return Stated(cutoffs=(value,))

    if option in _REFUSED:
        return refused(origin, option, _REFUSED[option])
    if option in _ALWAYS_DONE:
        return Stated()
    if _ABOUT_BUILDS.fullmatch(option):
        return unused(origin, option, "a build takes its settings from build.env")
    if option in ("--trusted-host", "--use-feature"):
        return unused(origin, option)
    return unknown(origin, option or redact(value))


class _Reader:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._seen: set[tuple[Path, bool]] = set()
        self._depth = 0

    def read(self, file: Path, as_constraints: bool) -> Iterator[Stated]:
        if (file.resolve(), as_constraints) in self._seen:
            return
        self._seen.add((file.resolve(), as_constraints))
        yield Stated(requirement_files=(os.path.relpath(file, self._home),))

        for number, line in logical_lines(decode_pasted(read_bytes(file, _LARGEST))):
            try:
                yield from self._read_line(line, file, as_constraints)
            except InputError as problem:
                if problem.line:
                    raise
                raise InputError(str(problem), problem.fix, file=str(file), line=number) from None

    def _read_line(self, line: str, file: Path, as_constraints: bool) -> Iterator[Stated]:
        text, words = split_line(line)
        pairs = list(options(words))

        if text:
            if as_constraints:
                requirement = parse_requirement(text)
                yield Stated(constraints=(requirement,))
            else:
                requirement = self._package(text, file)
                yield Stated(packages=(requirement,))
            yield _hashes(requirement, [value for option, value in pairs if option == "--hash"], file)

        for option, value in pairs:
            if option in ("--requirement", "--constraint"):
                yield from self._include(value, file, as_constraints or option == "--constraint")
            elif option == "--find-links":
                yield Stated(find_links=(links_place(value, file.parent, self._home),))
            elif not (option == "--hash" and text):
                yield stated_by_option(option, value, file.name)

    def _include(self, name: str, file: Path, as_constraints: bool) -> Iterator[Stated]:
        if "://" in name:
            raise InputError("envlock reads only requirements files on this disk", "save it beside this one")
        if self._depth >= _MOST_DEPTH:
            raise InputError("the files include each other too deeply", "list them in python.requirements")
        self._depth += 1
        yield from self.read(file.parent / name, as_constraints)
        self._depth -= 1

    def _package(self, text: str, file: Path) -> str:
        # pip counts a path from where it runs, which is taken to be the lock file's folder.
        package = parse_package(text)
        nearby = rebased(package, file.parent, self._home)
        if nearby != package and not (self._home / parse_direct(package).location).exists():
            return nearby
        return package


def _hashes(requirement: str, values: list[str], file: Path) -> Stated:
    if not values:
        return Stated()
    sha256s = tuple(value.removeprefix("sha256:").lower() for value in values if value.startswith("sha256:"))
    if not sha256s:
        setting = f"a --hash for {redact(requirement)} that is not SHA-256"
        return refused(file.name, setting, "write the hash as --hash=sha256:...")
    return Stated(hashes=(Hashed(requirement, sha256s, file.name),))
