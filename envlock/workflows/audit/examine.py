"""Ask the tools about a lock, and keep account of what they cannot be asked about."""

from collections.abc import Iterator, Sequence

from envlock.image.base.contents import OsPackage
from envlock.image.base.fetch import contents_of
from envlock.image.scanners import can_scan, find_scanner, scan, system_packages
from envlock.locking.options import SolveOptions
from envlock.model.direct import source_kind
from envlock.model.errors import SurroundingsError
from envlock.model.lock import Lock
from envlock.model.wording import all_of, count_of
from envlock.packages.vulnerabilities import Advisory, OsvService, Release


def python_releases(lock: Lock) -> dict[str, str]:
    """Return the versions to ask about. The team's own code is left out: a namesake on PyPI is not it."""
    sources = [each for each in lock.extensions.sources if source_kind(each.source) != "path"]
    releases = {each.name: each.version for each in sources if each.version}

    from_source = {each.name for each in lock.extensions.sources}
    releases |= {name: each.version for name, each in lock.packages.items() if name not in from_source}
    return releases


class Examiner:
    """Examines one lock, and the locks that upgrades would make of it.

    `checked` and `not_checked` say in words how far that goes.
    """

    def __init__(self, lock: Lock, options: SolveOptions) -> None:
        self._lock = lock
        self._options = options
        self._osv = OsvService(options.settings)
        self._scanner = find_scanner()
        self._distro = lock.base.distro
        self._in_base: tuple[OsPackage, ...] = ()
        self.checked = [f"{count_of(len(python_releases(lock)), 'Python package')}, by uv audit"]
        self.not_checked = list(_beyond_osv(lock))

        if self._scanner is None:
            self.not_checked.append("the apt packages, because neither grype nor Trivy is installed")
        else:
            self._prepare_scan()

    def _prepare_scan(self) -> None:
        lock = self._lock
        options = self._options
        base = lock.base_facts
        try:
            contents = contents_of(
                base, lock.platform, options.settings, options.progress, no_registry=options.no_registry
            )
            self._in_base = contents.packages
            self._distro = contents.distro or self._distro
        except SurroundingsError as problem:
            could_be_read = bool(base.digest or base.local_id) and not options.no_registry
            if could_be_read:
                raise
            self.not_checked.append(f"the base's own packages, because {problem.message}")

        if not can_scan(self._distro):
            self._scanner = None
            self.not_checked.append("the system's packages, because the base is not Debian or Ubuntu")
            return
        if lock.build.pending:
            self.not_checked.append("the apt packages that `envlock build` has yet to pin")
        if packages := system_packages(lock, self._in_base):
            self.checked.append(f"{count_of(len(packages), 'apt package')}, by {self._scanner}")

    def of_releases(self, releases: Sequence[Release]) -> list[Advisory]:
        return self._osv.advisories_of(releases)

    def of_python(self, lock: Lock) -> list[Advisory]:
        return self.of_releases(list(python_releases(lock).items()))

    def of_system(self, lock: Lock) -> list[Advisory]:
        packages = system_packages(lock, self._in_base)
        if not (self._scanner and self._distro and packages):
            return []
        self._options.progress(f"asking {self._scanner} about {count_of(len(packages), 'apt package')}")
        return scan(self._scanner, self._distro, packages)


def _beyond_osv(lock: Lock) -> Iterator[str]:
    asked = python_releases(lock)
    if unasked := sorted(each.name for each in lock.extensions.all if each.name not in asked):
        yield f"{all_of(unasked)} (your own code, or a source that states no version)"

    direct = {name for name, each in lock.packages.items() if each.url}
    direct |= {each.name for each in lock.extensions.sources if not each.file}
    if by_name_only := sorted(direct & asked.keys()):
        yield f"how {all_of(by_name_only)}, from a URL or a file, differs from PyPI's release of that version"

    if python := lock.build.python:
        yield f"the standalone Python {python.version}"
    yield "CUDA, libraries that lie inside wheels, and whatever the base or your steps install without apt"
