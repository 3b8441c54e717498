"""The catalog as the rules read it. Each table is loaded when first used."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from envlock.catalog import records
from envlock.catalog.cells import read_row
from envlock.catalog.files import SHIPPED, Row, read_table
from envlock.model.archs import Arch
from envlock.model.bases import Base
from envlock.model.errors import InputError
from envlock.model.facts import (
    ArchParser,
    CudaFloor,
    Distro,
    DriverBranch,
    ForwardCompat,
    Generation,
    Toolkit,
)
from envlock.model.hardware import Gpu, Platform
from envlock.model.tables import TABLE_NAMES
from envlock.model.tables.packages import PackageWheel
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.system.settings import data_dir

T = TypeVar("T")
GATE_PLATFORMS: dict[Platform, str] = {"linux/amd64": "x86_64", "linux/arm64": "sbsa"}


class Catalog:
    """`folders` hold CSV tables, each overlaying those before it. What was `learned` replaces their rows."""

    def __init__(
        self, folders: Sequence[Path] = (SHIPPED,), learned: Sequence[TorchBuild | Base] = ()
    ) -> None:
        self.folders = tuple(folders)
        self._learned = tuple(learned)
        self._rows: dict[tuple[str, str], list[Row]] = {}
        self._typed: dict[tuple[type, str | None], Sequence[Any]] = {}
        self._torch_builds: dict[Dotted, Sequence[TorchBuild]] = {}
        self._gpus: dict[str, Sequence[Gpu]] = {}
        self._bases: dict[tuple[Platform, Dotted | None], list[Base]] = {}
        self._supported: dict[tuple[Platform, Dotted], dict[str, Dotted]] = {}

    @classmethod
    def load(cls, state_dir: Path | None = None) -> "Catalog":
        """Return the shipped facts, under the user's and then the project's."""
        return cls((SHIPPED, data_dir() / "catalog", *([state_dir / "catalog"] if state_dir else [])))

    def knowing(self, facts: Sequence[TorchBuild | Base]) -> "Catalog":
        """Return a catalog that also has these torch builds and images, as they were read from the real
        things.
        """
        return Catalog(self.folders, (*self._learned, *facts))

    def with_wheels(self, listed: Sequence[PackageWheel]) -> "Catalog":
        """Return a catalog that also has the wheels that an index lists."""
        more = self.knowing(())
        more._rows["package_wheels", ""] = [*self.rows("package_wheels"), *(row._asdict() for row in listed)]
        return more

    def rows(self, table: str, holding: str = "") -> Sequence[Row]:
        """Return a table's rows, or at least those whose key holds a text in lower case."""
        if (table, holding) not in self._rows:
            self._rows[table, holding] = read_table(table, self.folders, holding)
        return self._rows[table, holding]

    def table(self, kind: type[T]) -> Sequence[T]:
        if (kind, None) not in self._typed:
            self._typed[kind, None] = self._each(TABLE_NAMES[kind], partial(read_row, kind))
        return self._typed[kind, None]

    def about(self, package: str, kind: type[T]) -> Sequence[T]:
        if (kind, package) not in self._typed:
            table = TABLE_NAMES[kind]
            own = [row for row in self.rows(table) if package in row["package"].split()]
            self._typed[kind, package] = self._each(table, partial(read_row, kind), own)
        return self._typed[kind, package]

    def _each(self, table: str, convert: Callable[[Row], T], rows: Sequence[Row] | None = None) -> list[T]:
        values = []
        for row in self.rows(table) if rows is None else rows:
            try:
                values.append(convert(row))
            except (InputError, ValueError, KeyError) as problem:
                files = [path for folder in self.folders if (path := folder / f"{table}.csv").exists()]
                message = f"the row for {next(iter(row.values()))!r} cannot be read: {problem}"
                raise InputError(message, "correct or remove that row", file=str(files[-1])) from None
        return values

    def _by_version(self, table: str, column: str, convert: Callable[[Row], T]) -> dict[Dotted, T]:
        pairs = self._each(table, lambda row: (Dotted(row[column]), convert(row)))
        return dict(sorted(pairs, key=lambda pair: pair[0]))

    @cached_property
    def torch_builds(self) -> Sequence[TorchBuild]:
        return self.torch_builds_after(Dotted("0"))

    def torch_builds_after(self, version: Dotted) -> Sequence[TorchBuild]:
        if version not in self._torch_builds:
            versioned = self._each("torch_builds", lambda row: (Dotted(row["torch"]), row))
            listed = self._listed_torch_builds([row for own, row in versioned if own > version])
            learned = [b for b in self._learned if isinstance(b, TorchBuild) and (b.version or ()) > version]
            builds = {(build.version, build.suffix, build.platform): build for build in (*listed, *learned)}
            self._torch_builds[version] = sorted(
                builds.values(), key=lambda b: (b.version or (), b.cuda or ()), reverse=True
            )
        return self._torch_builds[version]

    def _listed_torch_builds(self, rows: Sequence[Row]) -> list[TorchBuild]:
        if not rows:
            return []
        releases = {(row["torch"], row["platform"]): row for row in self.rows("torch_pypi")}
        return self._each(
            "torch_builds",
            lambda row: records.torch_build(row, releases.get((row["torch"], row["platform"]), {})),
            rows,
        )

    @cached_property
    def arch_parsers(self) -> Mapping[Dotted, ArchParser]:
        return self._by_version("torch_arch_parser", "torch", records.arch_parser)

    @cached_property
    def driver_branches(self) -> Sequence[DriverBranch]:
        return sorted(self._each("driver_branches", records.driver_branch))

    @cached_property
    def cuda_floors(self) -> Mapping[int, CudaFloor]:
        floors = self._by_version("cuda_minor_compat", "cuda_major", records.cuda_floor)
        return {cuda.major: floor for cuda, floor in floors.items()}

    @cached_property
    def toolkits(self) -> Mapping[Dotted, Toolkit]:
        first = {".".join(row["cuda"].split(".")[:2]): row for row in reversed(self.rows("cuda_driver"))}
        return self._by_version("nvcc", "cuda", lambda row: records.toolkit(row, first[row["cuda"]]))

    @cached_property
    def toolkit_drivers(self) -> Mapping[Dotted, Dotted | None]:
        return self._by_version("cuda_driver", "cuda", records.toolkit_driver)

    @cached_property
    def forward_compat(self) -> Mapping[Dotted, ForwardCompat]:
        return self._by_version("forward_compat", "cuda", records.forward_compat)

    @cached_property
    def generations(self) -> Mapping[Arch, Generation]:
        rows = self._each("gpu_generations", records.generations)
        return {arch: generation for row in rows for arch, generation in row.items()}

    @cached_property
    def distros(self) -> Mapping[str, Distro]:
        return dict(self._each("distros", lambda row: (row["distro"], records.distro(row))))

    @cached_property
    def gpus(self) -> Sequence[Gpu]:
        return self.gpus_named("")

    def gpus_named(self, part: str) -> Sequence[Gpu]:
        if part not in self._gpus:
            platforms = dict(self._each("gpu_platforms", records.gpu_platform))
            rows = [row for row in self.rows("gpus", part) if part in row["name"].lower()]
            self._gpus[part] = self._each("gpus", lambda row: records.gpu(row, platforms), rows)
        return self._gpus[part]

    def bases(self, platform: Platform, cuda: Dotted | None = None) -> Sequence[Base]:
        if (platform, cuda) not in self._bases:
            gates = {
                (row["cuda"], distro.replace(".", "")): row["expression"]
                for row in self.rows("image_require_cuda", _major_of(cuda))
                if row["platform"] == GATE_PLATFORMS[platform]
                for distro in row["distros"].split()
            }
            self._bases[platform, cuda] = self._listed_bases(platform, cuda, gates)
        return self._bases[platform, cuda]

    def gates(self, platform: Platform, cuda: Dotted) -> Sequence[str]:
        by_release: dict[Dotted, list[str]] = {}
        for row in self.rows("image_require_cuda", _major_of(cuda)):
            release = Dotted(row["cuda"])
            if row["platform"] == GATE_PLATFORMS[platform] and release.starts_with(cuda):
                by_release.setdefault(release, []).append(row["expression"])
        if not by_release:
            return []
        return by_release[max(by_release)]

    def supported_images(self, platform: Platform, cuda: Dotted) -> Mapping[str, Dotted]:
        if (platform, cuda) not in self._supported:
            # The gates are the longest table, and have no bearing on this.
            bases = self._listed_bases(platform, cuda, gates={})
            self._supported[platform, cuda] = {
                base.image: base.cuda for base in bases if base.cuda and base.status == "supported"
            }
        return self._supported[platform, cuda]

    def _listed_bases(
        self, platform: Platform, cuda: Dotted | None, gates: Mapping[tuple[str, str], str]
    ) -> list[Base]:
        def tags(row: Row) -> list[Base]:
            gate = gates.get((row["cuda"], row["distro"].replace(".", "")))
            distro = self.distros.get(row["distro"])
            return list(records.bases(row, platform, gate, distro.glibc if distro else None))

        start = f"{cuda}." if cuda else ""
        rows = [row for row in self.rows("images", _major_of(cuda)) if f"{row['cuda']}.".startswith(start)]
        real = {base.image: base for base in self._learned if isinstance(base, Base)}
        return [real.get(base.image, base) for row in self._each("images", tags, rows) for base in row]


def _major_of(cuda: Dotted | None) -> str:
    return f"{cuda.major}." if cuda else ""
