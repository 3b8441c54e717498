"""Known vulnerabilities of Python packages, from `uv audit`, which asks OSV."""

import json
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

import tomlkit
from uv import find_uv_bin

from envlock.model.errors import SurroundingsError
from envlock.model.secrets import redact
from envlock.packages.resolvers.uv_command import run_resolver, uv_variables
from envlock.system.settings import Settings

# A package's name and version.
Release = tuple[str, str]

_ROOT = {"name": "envlock-audit", "version": "0"}
_FIX = "check the network, or set ENVLOCK_OSV_URL to a mirror of OSV's API"


class Advisory(NamedTuple):
    """One vulnerability of one release. `fixed_in` may have a version for each of several branches."""

    package: str
    version: str
    id: str
    aliases: tuple[str, ...]
    summary: str
    link: str | None
    fixed_in: tuple[str, ...]
    severity: str | None = None

    @property
    def ids(self) -> set[str]:
        return {each.upper() for each in (self.id, *self.aliases)}

    def is_same_as(self, other: "Advisory") -> bool:
        """Say whether two advisories are about one flaw in one package, at whatever version."""
        return self.package == other.package and bool(self.ids & other.ids)


class OsvService:
    """Asks about each release once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[Release, list[Advisory]] = {}

    def advisories_of(self, releases: Collection[Release]) -> list[Advisory]:
        # Advisories list torch 2.5.1, and not each of its builds, such as 2.5.1+cu124.
        public = {(name, version.partition("+")[0]) for name, version in releases}

        if unknown := sorted(public - self._known.keys()):
            found = _run_uv_audit(unknown, self._settings)
            self._known |= {release: [] for release in unknown}
            for advisory in found:
                self._known[advisory.package, advisory.version].append(advisory)

        return [
            advisory._replace(version=version)
            for name, version in sorted(releases)
            for advisory in self._known[name, version.partition("+")[0]]
        ]


def _run_uv_audit(releases: list[Release], settings: Settings) -> list[Advisory]:
    command = [find_uv_bin(), "audit", "--frozen", "--no-config", "--no-cache", "--no-python-downloads"]
    command += ["--output-format=json", "--preview-features=audit-command,json-output", "--color=never"]
    variables = uv_variables(settings)

    with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
        _write_project(Path(scratch), releases)
        if settings.osv_url:
            url = urlsplit(settings.osv_url.rstrip("/") + "/")
            command += ["--service-url", url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()]
            if url.password:
                variables["NETRC"] = _write_login(Path(scratch), url)
        ran = run_resolver("uv audit", command, Path(scratch), variables, settings)

    if ran.code not in (0, 1) or not ran.out.strip():
        said = redact(" ".join(ran.err.split()).rpartition("error: ")[2])
        raise SurroundingsError(f"the vulnerability service cannot be asked: {said}", _FIX)

    # uv calls this format a preview. A report that has changed must never pass for a clean one.
    try:
        report = json.loads(ran.out)
        advisories = list(map(_advisory, report["vulnerabilities"]))
        is_whole = report["summary"]["audited_packages"] == len(releases)
    except (ValueError, KeyError, TypeError):
        is_whole = False
    if not (is_whole and all((each.package, each.version) in releases for each in advisories)):
        raise SurroundingsError("the report of `uv audit` is incomplete or in an unknown format")
    return advisories


def _write_login(folder: Path, url: SplitResult) -> str:
    """Write a URL's login as a .netrc, which keeps it out of uv's command line. Return the file's path."""
    user, password = (json.dumps(unquote(word or "")) for word in (url.username, url.password))
    path = folder / "netrc"
    path.write_text(f"machine {url.hostname} login {user} password {password}\n")
    return str(path)


def _write_project(folder: Path, releases: list[Release]) -> None:
    """Write a uv project that locks these releases, since `uv audit` reads nothing else.

    Its index is a folder, so that uv asks only the vulnerability service.
    """
    source = {"registry": str(folder)}
    packages = [{"name": name, "version": version, "source": source} for name, version in releases]
    root = {**_ROOT, "source": {"virtual": "."}, "dependencies": packages}

    (folder / "pyproject.toml").write_text(tomlkit.dumps({"project": {**_ROOT, "requires-python": ">=3"}}))
    lock = {"version": 1, "requires-python": ">=3", "package": [root, *packages]}
    (folder / "uv.lock").write_text(tomlkit.dumps(lock))


def _advisory(entry: dict[str, Any]) -> Advisory:
    return Advisory(
        package=entry["dependency"]["name"],
        version=entry["dependency"]["version"],
        id=entry["id"],
        aliases=tuple(entry["aliases"]),
        summary=entry["summary"] or entry["description"] or "",
        link=entry["link"],
        fixed_in=tuple(entry["fix_versions"]),
    )
