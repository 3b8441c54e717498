"""The default resolver. uv resolves for another Python and platform, and reads only metadata."""

import hashlib
import re
import tempfile
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from envlock.model.packages import DIRECT, admits, canonical_name
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile, file_name, write_index
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.resolvers.old_wheels import OldWheels
from envlock.packages.resolvers.resolution import Pin, Request, Resolution, Resolved, parse_pins
from envlock.packages.resolvers.sdists import Sdists, guarded_python
from envlock.packages.resolvers.stubs import write_stub
from envlock.packages.resolvers.uv_command import compile_with_uv
from envlock.packages.resolvers.uv_errors import bare_url, failure_in
from envlock.packages.resolvers.uv_logins import logins_for, without_login
from envlock.system.parallel import in_parallel
from envlock.system.process import Ran

_BUILD_FAILED = r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`"
_NO_DATE = r"`([\w.-]+?)-[0-9][^`]*` is missing an upload date"


def resolve_with_uv(request: Request, indexes: Indexes) -> Resolution:
    with tempfile.TemporaryDirectory(prefix="envlock-") as folder:
        return _Session(request, indexes, Path(folder)).resolve()


class _Session:
    def __init__(self, request: Request, indexes: Indexes, folder: Path) -> None:
        self._request = request
        self._indexes = indexes
        self._folder = folder
        self._sdists = Sdists(request.target, indexes)
        self._old_wheels = OldWheels(request.target, indexes)
        self._variables: dict[str, str] = {}
        self._undated: set[str] = set()
        self._logins = logins_for(file for files in request.pages.values() for file in files)

    def resolve(self) -> Resolution:
        self._variables = self._index_variables() | dict(self._logins.variables)
        while True:
            done = self._choose_versions()
            packages = self._with_files(parse_pins(done.out))
            replaced = [
                self._sdists.forget_if_replaced(name, release.version, release.files)
                for name, release in packages.items()
            ]
            if not any(replaced):
                break

        missing = re.findall(r"`([\w.-]+)[^`]*` does not have an extra named `([^`]+)`", done.err)
        missing_extras = tuple((canonical_name(name), extra) for name, extra in missing)
        return Resolution(
            packages=packages,
            missing_extras=missing_extras,
            unreadable=tuple(self._unreadable.values()),
            undated=tuple(sorted(self._undated & packages.keys())),
        )

    @property
    def _unreadable(self) -> dict[str, str]:
        """The constraints that keep out the releases which cannot be read, each with its reason."""
        return self._sdists.unreadable | self._old_wheels.unreadable

    def _choose_versions(self) -> Ran:
        """Resolve, reading each release that uv would build or cannot read, until it needs no more."""
        request = self._request
        preferences = [f"{name}=={version}" for name, version in request.preferences.items()]
        while True:
            # uv reads its preferences from the file that it is about to write.
            arguments = (
                self._write("requirements.in", request.requirements),
                *("--output-file", self._write("requirements.txt", preferences)),
                *(
                    "--constraints",
                    self._write("constraints.txt", [*request.constraints, *self._unreadable]),
                ),
                *("--overrides", self._write("overrides.txt", request.overrides)),
                *("--excludes", self._write("excludes.txt", request.excluded)),
                "--emit-index-annotation",
            )
            done = self._compile(*arguments)
            if self._exempt_undated(done.err, arguments):
                continue
            if not done.code:
                return done
            if self._old_wheels.learn_from(done.err):
                continue
            unbuilt = re.search(_BUILD_FAILED, done.err)
            if not (unbuilt and self._sdists.learn(canonical_name(unbuilt[1]), unbuilt[2])):
                raise failure_in(done.err, self._indexes, self._unreadable.values())

    def _exempt_undated(self, log: str, arguments: Sequence[str]) -> bool:
        """Exempt from the date the packages whose index gives none. Return whether there were new ones.

        uv would drop all their files, and then say that no release exists.
        """
        names = set(map(canonical_name, re.findall(_NO_DATE, log))) - self._undated
        if not any(map(self._is_undated, names)):
            return False

        # uv stops at the first such package. A resolution with no date names the others at once.
        names.update(parse_pins(self._compile(*arguments, with_date=False).out))
        found = in_parallel(self._is_undated, sorted(names))
        self._undated.update(name for name in names if found[name])
        return True

    def _is_undated(self, name: str) -> bool:
        if name in self._request.pages or any(stub.name == name for stub in self._request.stubs):
            return False
        return not any(file.uploaded for file in self._indexes.files(name, self._indexes.home_of(name)))

    def _with_files(self, pins: Mapping[str, Pin]) -> dict[str, Resolved]:
        request = self._request
        indexes = self._indexes
        stubs = {stub.name for stub in request.stubs}
        on_an_index = {
            name: pin for name, pin in pins.items() if name not in stubs and name not in request.pages
        }
        cached = {} if indexes.wheelhouse is not None else self._files_in_uvs_cache(on_an_index)

        def resolved(name: str) -> Resolved:
            pin = pins[name]
            if name in stubs:
                return Resolved(version=pin.version, index=DIRECT, files=(), via=pin.via)
            if name in request.pages:
                return Resolved(
                    version=pin.version,
                    index=PYTORCH,
                    files=_of_release(request.pages[name], pin),
                    via=pin.via,
                )

            index = self._home(pin)
            if name in cached:
                files = tuple(indexes.authorised(file, index) for file in cached[name])
                return Resolved(version=pin.version, index=index, files=files, via=pin.via)

            return Resolved(
                version=pin.version,
                index=index,
                files=_of_release(indexes.files(name, index), pin),
                via=pin.via,
            )

        return {name: resolved(name) for name in pins} if cached else in_parallel(resolved, list(pins))

    def _files_in_uvs_cache(self, pins: Mapping[str, Pin]) -> dict[str, list[IndexFile]]:
        """Return the files of these releases, from the pages that uv has just read.

        Online, uv would download every file that an index gives no hash for. Offline it fails, and the
        pages are read again instead.
        """
        exact = self._write_pins("pins.txt", {name: pin.version for name, pin in pins.items()})
        done = self._compile(exact, "--no-deps", "--offline", "--format=pylock.toml")
        entries = [] if done.code else tomllib.loads(done.out).get("packages", [])
        return {
            entry["name"]: [_file(file) for file in (*entry.get("wheels", ()), entry.get("sdist")) if file]
            for entry in entries
        }

    def _compile(self, *arguments: str, with_date: bool = True) -> Ran:
        request = self._request
        told = [*self._sdists.as_settings(), *self._old_wheels.as_settings()]
        options = [
            "--config-file",
            self._write("uv.toml", [*told, *self._logins.settings]),
            "--no-build-isolation",
        ]
        options += ["--python-version", str(request.target.python)]
        options += ["--python-platform", request.target.uv_platform]
        options += [f"--no-binary={name}" for name in request.from_source]
        options += [f"--only-binary={name}" for name in request.wheels_only]
        options += request.uv_options
        if with_date and (moment := request.exclude_newer):
            # uv would take a day as ending in this machine's time zone.
            options.append(f"--exclude-newer={moment if 'T' in moment else f'{moment}T23:59:59Z'}")
            options += [f"--exclude-newer-package={name}=false" for name in sorted(self._undated)]
        if self._indexes.wheelhouse is not None:
            options += ["--offline", "--no-cache"]
        elif self._logins.signed:
            # uv's cache would keep the links, secrets and all.
            options.append("--no-cache")

        settings = self._indexes.settings
        python = str(guarded_python())
        return compile_with_uv([*arguments, *options], self._folder, settings, self._variables, python=python)

    def _index_variables(self) -> dict[str, str]:
        """Return the variables that tell uv of the indexes.

        URLs go in the environment, where other users cannot read their passwords.

        uv takes a package from the first index that lists it, which is what confines a package to its page.
        """
        request = self._request
        indexes = self._indexes
        stubs = {stub.name: [write_stub(stub, self._folder)] for stub in request.stubs}
        pages = {**(indexes.wheelhouse or {}), **request.pages, **stubs}
        links = {name: [_stamped(without_login(file)) for file in files] for name, files in pages.items()}
        own = write_index(self._folder / "index", links)
        if indexes.wheelhouse is not None:
            return {"UV_DEFAULT_INDEX": own}
        others = [own, *indexes.extras.values()] if pages else list(indexes.extras.values())
        return {"UV_DEFAULT_INDEX": indexes.url_of(PYPI)} | ({"UV_INDEX": " ".join(others)} if others else {})

    def _write_pins(self, file: str, versions: Mapping[str, str]) -> str:
        return self._write(file, (f"{name}==={version}" for name, version in versions.items()))

    def _write(self, name: str, lines: Iterable[str]) -> str:
        (self._folder / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def _home(self, pin: Pin) -> str:
        origin = bare_url(pin.origin or "")
        return next((name for name, url in self._indexes.extras.items() if bare_url(url) == origin), PYPI)


def _stamped(file: IndexFile) -> IndexFile:
    """Return the file with a hash for uv.

    uv unpacks a wheel on disk that lacks a hash, so it gets a stand-in. The lock gets the real hash.
    """
    if file.sha256 or "://" in file.url or not file.is_wheel:
        return file
    stamp = f"{file.url} {file.size} {Path(file.url).stat().st_mtime_ns}"
    return file._replace(sha256=hashlib.sha256(stamp.encode()).hexdigest())


def _of_release(files: Sequence[IndexFile], pin: Pin) -> tuple[IndexFile, ...]:
    label = pin.version.partition("+")[2]
    own = [file for file in files if file.version.partition("+")[2].replace("_", ".") == label]
    exact = [file for file in own if file.version == pin.version]
    found = exact or [file for file in own if admits(pin.version, file.version)]
    return tuple([file for file in found if not file.yanked] or found)


def _file(entry: Mapping[str, Any]) -> IndexFile:
    url = entry.get("url") or entry["path"]
    sha256 = entry.get("hashes", {}).get("sha256")
    return IndexFile(name=entry.get("name") or file_name(url), url=url, sha256=sha256, size=entry.get("size"))
