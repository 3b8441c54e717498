"""The default resolver. uv resolves for another Python and platform, and reads only metadata."""

import hashlib
import json
import re
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envlock.model.errors import EnvlockError, InputError
from envlock.model.packages import canonical_name
from envlock.packages.cache import remembered
from envlock.packages.index.client import Indexes, IndexUnreachable
from envlock.packages.index.pages import IndexFile, file_name, write_index
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.resolvers.resolution import Pin, Request, Resolution, Resolved, Unresolvable, parse_pins
from envlock.packages.resolvers.uv_command import compile_with_uv
from envlock.system.process import Ran
from envlock.system.redact import redact


class Graph(NamedTuple):
    """Who requires each package, and which of the team's indexes has it. uv's pylock.toml says neither."""

    via: Mapping[str, tuple[str, ...]]
    homes: Mapping[str, str]


def resolve_with_uv(request: Request, indexes: Indexes) -> Resolution:
    with tempfile.TemporaryDirectory(prefix="envlock-") as folder:
        session = _Session(request, indexes, Path(folder))
        done = session.compile(_preferences(request.preferences), "pylock.toml")
        entries = tomllib.loads(done.out).get("packages", [])
        versions = {entry["name"]: entry["version"] for entry in entries}
        key = json.dumps(
            [request.requirements, request.target, request.excluded, list(indexes.extras), entries],
            default=str,
        )
        graph = remembered(Graph, key, lambda: session.graph(versions))
    packages = {entry["name"]: _resolved(entry, graph, request, indexes) for entry in entries}
    missing = re.findall(r"`([\w.-]+)[^`]*` does not have an extra named `([^`]+)`", done.err)
    return Resolution(packages, tuple((canonical_name(name), extra) for name, extra in missing))


class _Session:
    def __init__(self, request: Request, indexes: Indexes, folder: Path) -> None:
        self._indexes, self._folder = indexes, folder
        self._arguments = ["requirements.in", "--no-build", "--python-version", str(request.target.python)]
        self._arguments += ["--python-platform", request.target.uv_platform]
        self._write("requirements.in", request.requirements)
        for option, lines in (("constraints", request.constraints), ("excludes", request.excluded)):
            self._arguments += [f"--{option}", self._write(f"{option}.txt", lines)] if lines else []
        # URLs go in the environment, where other users cannot read their passwords. uv takes a package from
        # the first index that lists it, which is what confines torch's family to `pages`.
        if indexes.wheelhouse is not None:
            pages = {**indexes.wheelhouse, **request.pages}
            stamped = {name: map(_stamped, files) for name, files in pages.items()}
            self._variables = {"UV_DEFAULT_INDEX": write_index(folder / "index", stamped)}
            self._arguments += ["--offline", "--no-cache"]
        else:
            first = [write_index(folder / "index", request.pages)] if request.pages else []
            self._variables = {"UV_DEFAULT_INDEX": indexes.url_of(PYPI)}
            if others := [*first, *indexes.extras.values()]:
                self._variables["UV_INDEX"] = " ".join(others)

    def _write(self, name: str, lines: Iterable[str]) -> str:
        (self._folder / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def compile(self, preferences: Iterable[str], output: str, *options: str) -> Ran:
        """uv reads its preferences from the file that it is about to write."""
        options = (*self._arguments, "--output-file", self._write(output, preferences), *options)
        done = compile_with_uv(list(options), self._folder, self._indexes.settings, self._variables)
        if done.code:
            raise _failure(done.err, self._indexes)
        return done

    def graph(self, versions: Mapping[str, str]) -> Graph:
        pins = [f"{name}=={version}" for name, version in versions.items()]
        options = ["--emit-index-annotation", "--constraints", self._write("pins.txt", pins)]
        try:
            cached = [] if "--offline" in self._arguments else ["--offline"]
            done = self.compile(pins, "requirements.txt", *options, *cached)
        except EnvlockError:
            done = self.compile(pins, "requirements.txt", *options)
        found = parse_pins(done.out)
        homes = {name: home for name, pin in found.items() if (home := self._home(pin))}
        return Graph({name: pin.via for name, pin in found.items()}, homes)

    def _home(self, pin: Pin) -> str | None:
        origin = _bare(pin.origin or "")
        return next((name for name, url in self._indexes.extras.items() if _bare(url) == origin), None)


def _stamped(file: IndexFile) -> IndexFile:
    """uv unpacks every wheel that lacks a hash, so it gets a stand-in. The lock gets the real hash."""
    stamp = f"{file.url} {file.size} {Path(file.url).stat().st_mtime_ns}"
    return file._replace(sha256=hashlib.sha256(stamp.encode()).hexdigest())


def _bare(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url).rstrip("/").lower()


def _preferences(versions: Mapping[str, str]) -> list[str]:
    lines = ['lock-version = "1.0"', 'created-by = "envlock"', "packages = ["]
    lines += [
        f"{{ name = {json.dumps(name)}, version = {json.dumps(version)} }},"
        for name, version in versions.items()
    ]
    return [*lines, "]"]


def _resolved(entry: Mapping[str, Any], graph: Graph, request: Request, indexes: Indexes) -> Resolved:
    name, version, wheels = entry["name"], entry["version"], entry.get("wheels", [])
    via = graph.via.get(name, ())
    listed = request.pages.get(name) or (indexes.files(name) if indexes.wheelhouse is not None else None)
    if listed:
        seen = {file_name(wheel.get("url") or wheel["path"]) for wheel in wheels}
        files = tuple(file for file in listed if file.name in seen)
        return Resolved(version, PYTORCH if name in request.pages else PYPI, files, via)
    index = graph.homes.get(name, PYPI)
    return Resolved(version, index, tuple(indexes.authorised(_file(wheel), index) for wheel in wheels), via)


def _file(wheel: Mapping[str, Any]) -> IndexFile:
    url = wheel.get("url") or wheel["path"]
    return IndexFile(
        wheel.get("name") or file_name(url), url, wheel.get("hashes", {}).get("sha256"), wheel.get("size")
    )


def _failure(log: str, indexes: Indexes) -> EnvlockError:
    text = re.sub(r"(?m)^warning: .*\n", "", redact(log))
    causes, _, hints = text.partition("hint:")
    parts = [" ".join(part.split()) for part in re.split(r"(?m)^\s*(?:error|cause):", causes) if part.strip()]
    denied = re.search(r"An index URL \((\S+)\).*?\b(40[13])\b", " ".join(hints.split()))
    if denied:
        cause = f"{denied[1]}: HTTP {denied[2]}, credentials are needed or wrong"
        return IndexUnreachable(_index_in(cause, indexes), cause, int(denied[2]))
    if "No solution found" not in causes or re.search("invalid package format|invalid metadata", causes):
        cause = ": ".join(dict.fromkeys(parts[:1] + parts[-1:]))[:600] or "uv failed and did not say why"
        if indexes.wheelhouse is not None:
            return InputError(cause, "replace that wheel", file=indexes.settings.wheelhouse)
        return IndexUnreachable(_index_in(text, indexes), cause)
    if indexes.wheelhouse is None and "network was disabled" in hints:
        return IndexUnreachable(PYPI, "uv is offline (UV_OFFLINE), and its cache lacks a package")
    cause = re.sub(r"\{[^}]*\}", "", " ".join(parts[1:]))
    if indexes.wheelhouse is not None:
        for name in re.findall(r"(?:depends? on|you require) ([\w.-]+)", cause):
            if not indexes.files(name):
                return Unresolvable(f"the wheelhouse has no {name}, which the set needs", missing=name)
    where = "the wheelhouse" if indexes.wheelhouse is not None else "the index"
    missing = re.search(r"([\w.-]+) was not found in the", cause)
    cause = re.sub(r"the (?:package registry|cache|provided package locations)", where, cause)
    source_only = re.findall(r"Wheels are required for `([\w.-]+)`", hints)
    return Unresolvable(_shortened(cause), source_only, missing[1] if missing else None)


def _shortened(proof: str, limit: int = 900) -> str:
    """uv's proof can run to pages; its start and its conclusion say what clashes."""
    return proof if len(proof) <= limit else f"{proof[: limit // 2]} [...] {proof[-limit // 2 :]}"


def _index_in(text: str, indexes: Indexes) -> str:
    known = dict(indexes.extras)
    if indexes.suffix and f"/{indexes.suffix}/" in text:
        return PYTORCH
    return next((name for name, url in known.items() if _bare(url) in _bare(text)), PYPI)
