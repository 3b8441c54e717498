"""Learning torch's builds from the indexes: rows for what the catalog lacks, or now has wrong."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from envlock.binaries.archives import open_wheel
from envlock.catalog.files import Row
from envlock.catalog.tables import Catalog
from envlock.catalog.update.torch_wheels import (
    TorchRows,
    listing_cells,
    own_cells,
    read_torch_wheel,
    requirements_of,
)
from envlock.catalog.update.writing import Learned
from envlock.model.errors import InputError
from envlock.model.findings import Finding, warning
from envlock.model.hardware import DEFAULT_PLATFORM, MACHINES, Platform
from envlock.model.spec.python import parse_torch_version
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, suffix_of_cuda
from envlock.packages.index.client import Indexes, IndexUnreachable
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.releases import wheel_for, wheels_by_release
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings

_COMPANIONS = ("torchvision", "torchaudio")


class Offer(NamedTuple):
    """One build on an index, with its wheels for each Python."""

    version: str
    platform: Platform
    files: list[IndexFile]

    @property
    def listed(self) -> Row:
        return listing_cells(file.name for file in self.files)

    @property
    def uploaded(self) -> str:
        return _first_upload(self.files)

    def read(self, indexes: Indexes, progress: Progress = silent) -> TorchRows:
        wheel = wheel_for(self.files, self.platform) or self.files[0]
        progress(f"reading {wheel.name}")
        return read_torch_wheel(wheel.url, indexes.http, (file.name for file in self.files))


def _first_upload(files: list[IndexFile]) -> str:
    dates = (file.uploaded or "" for file in files)
    return min((day for day in dates if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", day)), default="")


def _with_known_pythons(cells: Row, known: Mapping[str, str]) -> Row:
    """Add the Pythons that are already known to a listing's cells.

    A mirror may hold the wheels of only some Pythons, so a listing can add one and never removes one.
    """
    pythons = {*cells["pythons"].split(), *known.get("pythons", "").split()}
    ordered = sorted(pythons, key=lambda python: (Dotted(python.removesuffix("t")), python))
    return cells | {"pythons": " ".join(ordered)}


def offers(indexes: Indexes, suffix: str | None, wanted: SpecifierSet) -> Iterator[Offer]:
    """Yield final releases, newest first: PyPI's builds, or with `suffix` those on PyTorch's index."""
    files = indexes.for_suffix(suffix).files("torch", PYTORCH if suffix else PYPI)
    for text, wheels in wheels_by_release(files).items():
        version = Version(text)
        if version.local == suffix and version.public == version.base_version and version.public in wanted:
            for platform, machine in MACHINES.items():
                if own := [w for w in wheels if "linux" in w.name and w.name.endswith(f"_{machine}.whl")]:
                    yield Offer(version.public, platform, own)


class TorchRefresh:
    """Each source yields rows as it reads them, so that an interrupted run keeps what it has."""

    def __init__(
        self, indexes: Indexes, facts: Catalog, wanted: SpecifierSet, *, again: bool, progress: Progress
    ) -> None:
        self._indexes = indexes
        self._facts = facts
        self._wanted = wanted
        self._again = again
        self._progress = progress
        self._builds = {(r["torch"], r["suffix"], r["platform"]): r for r in facts.rows("torch_builds")}
        self._releases = {(row["torch"], row["platform"]): row for row in facts.rows("torch_pypi")}
        self._parsers = {row["torch"] for row in facts.rows("torch_arch_parser")}
        self._torch_wanted_by = cache(self._read_torch_requirement)

    def from_pypi(self) -> Iterator[Learned | Finding]:
        if not self._indexes.files("torch"):
            raise IndexUnreachable(PYPI, "it has no torch")
        for offer in offers(self._indexes, None, self._wanted):
            key = {"torch": offer.version, "platform": MACHINES[offer.platform]}
            known = self._releases.get((offer.version, key["platform"]), {})
            variant = known.get("pypi_variant", "")
            build = self._builds.get((offer.version, variant, key["platform"]), {})
            if not self._again and (variant == "cpu" or build.get("sass")):
                yield Learned("torch_pypi", key | _with_known_pythons(offer.listed, known))
            else:
                yield from self._learn(offer, known)

    def from_pytorch(self) -> Iterator[Learned | Finding]:
        answered = False
        for suffix in self._suffixes():
            try:
                found = list(offers(self._indexes, suffix, self._wanted))
                answered |= bool(self._indexes.for_suffix(suffix).files("torch", PYTORCH))
            except IndexUnreachable as problem:
                # The index is a bucket, which answers 403 for a suffix that it does not have.
                if problem.status != 403:
                    raise
                continue
            for offer in found:
                yield from self._from_pytorch(offer, suffix)
        if not answered:
            raise IndexUnreachable(PYTORCH, "it lists torch for no suffix")

    def _from_pytorch(self, offer: Offer, suffix: str) -> Iterator[Learned | Finding]:
        key = {"torch": offer.version, "suffix": suffix, "platform": MACHINES[offer.platform]}
        known = self._builds.get((offer.version, suffix, key["platform"]), {})
        if known.get("pypi_default") == "yes":
            return
        if self._again or not (known.get("sass") and known.get("ptx")) or known["published"] != "yes":
            yield from self._learn(offer, None)
        else:
            yield Learned("torch_builds", key | _with_known_pythons(own_cells(offer.listed), known))

    def _learn(self, offer: Offer, release: Mapping[str, str] | None) -> Iterator[Learned | Finding]:
        """Read one offered build, and yield its rows.

        `release` is what is known of a build on PyPI, and None for any other.
        """
        try:
            rows = offer.read(self._indexes, self._progress)
        except InputError as problem:
            yield warning("catalog-wheel-unreadable", "framework", f"a wheel was passed over: {problem}")
            return

        build = rows.build
        if release is not None:
            companions = {name: release.get(name) or self._companion(name, offer) for name in _COMPANIONS}
            yield Learned("torch_pypi", rows.release | companions | {"uploaded": offer.uploaded})
        if build["suffix"] != "cpu":
            self._builds[build["torch"], build["suffix"], build["platform"]] = build
            yield Learned("torch_builds", build)
            if not build["sass"]:
                message = f"torch {rows.torch_build.label} does not state its archs where earlier builds do"
                fix = "run `envlock inspect` on its wheel, and add the archs to the torch_builds table"
                yield warning("catalog-wheel-unreadable", "framework", message, fix)
        if rows.parser and (offer.version not in self._parsers or (self._again and release is not None)):
            self._parsers.add(offer.version)
            yield Learned("torch_arch_parser", rows.parser)

    def _suffixes(self) -> list[str]:
        """Return the suffixes to ask PyTorch's index for.

        PyTorch's index has no list of them: the known ones, and every CUDA that a new one may name.
        """
        known = {suffix for _, suffix, _ in self._builds if suffix != "cpu"}
        served = [build.cuda for build in self._facts.torch_builds if build.on_pypi and build.cuda]
        major, minor = max([*self._facts.toolkits, *served]).series
        later = [Dotted(f"{major}.{n}") for n in range(min(minor + 3, 10))] + [Dotted(f"{major + 1}.0")]
        return sorted(known | set(map(suffix_of_cuda, later)), reverse=True)

    def _companion(self, name: str, offer: Offer) -> str:
        """Return the release that pins this torch, else the newest that accepts it, up to torch's
        own month.
        """
        torch = Version(offer.version)
        accepting = ""
        for text, files in wheels_by_release(self._indexes.files(name)).items():
            version = Version(text)
            wheel = wheel_for(files, DEFAULT_PLATFORM)
            if not wheel or version.is_prerelease or version.local:
                continue
            wanted = self._torch_wanted_by(wheel.url)
            if wanted is None:
                continue
            pins = [Version(c.version) for c in wanted if c.operator == "==" and "*" not in c.version]
            if pins and torch in wanted:
                return str(version)
            if pins and pins[0] < torch:
                break
            if not accepting and torch in wanted and _first_upload(files)[:7] <= (offer.uploaded[:7] or "~"):
                accepting = str(version)
        return accepting

    def _read_torch_requirement(self, url: str) -> SpecifierSet | None:
        try:
            with open_wheel(url, self._indexes.http) as wheel:
                return SpecifierSet(requirements_of(wheel.metadata()).get("torch", ""))
        except (InputError, InvalidSpecifier):
            return None


def learn_torch(
    version_specifier: str,
    suffix: str | None,
    platform: Platform,
    settings: Settings,
    *,
    pypi_only: bool = False,
    progress: Progress = silent,
) -> tuple[TorchBuild, ...]:
    """Return the newest release that fits, read from its wheel; none if the indexes have none.

    Nothing is stored.

    Without a suffix it is PyPI's build. PyTorch's index is asked only for a suffix that PyPI does not serve.
    """
    indexes = Indexes(settings)
    wanted = torch_specifier(version_specifier)
    for index in dict.fromkeys((None, None if pypi_only else suffix)):
        if offer := next((o for o in offers(indexes, index, wanted) if o.platform == platform), None):
            build = offer.read(indexes, progress).torch_build
            if suffix in (None, build.suffix):
                return (build,)
    return ()


def torch_specifier(text: str) -> SpecifierSet:
    return SpecifierSet(parse_torch_version(text).partition("+")[0])
