"""From a table's row to the model's value. An empty cell is an unknown fact, and stays one."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import get_args

from envlock.model.archs import Arch
from envlock.model.bases import NVIDIA_CUDA, VARIANTS, Base, ImageStatus, Variant
from envlock.model.errors import InputError, suggest
from envlock.model.facts import (
    ArchParser,
    CudaFloor,
    Distro,
    DriverBranch,
    ForwardCompat,
    Generation,
    Toolkit,
)
from envlock.model.hardware import Gpu, Platform, parse_platform
from envlock.model.torch_builds import Published, TorchBuild
from envlock.model.versions import Dotted, parse_suffix

Row = Mapping[str, str]
_GRADES = get_args(Published)
_VARIANTS: dict[str, Variant] = {variant: variant for variant in VARIANTS}
_LEGACY_MANYLINUX = Dotted("2.17")


def version(cell: str) -> Dotted | None:
    return Dotted(cell) if cell else None


@cache
def archs(cell: str) -> tuple[Arch, ...] | None:
    if cell == "none":
        return ()
    return tuple(map(Arch.parse, cell.split())) if cell else None


@cache
def _pythons(cell: str) -> tuple[Dotted, ...] | None:
    return tuple(Dotted(word) for word in cell.split() if not word.endswith("t")) or None


@cache
def _glibc_of_tags(tags: str) -> Dotted | None:
    """Return the oldest glibc that a wheel's platform tags allow.

    torch's manylinux1 wheels understate their need: PyTorch documents 2.17, as for manylinux2014.
    """
    found = re.findall(r"manylinux_(\d+)_(\d+)", tags)
    if found:
        return min(Dotted(f"{major}.{minor}") for major, minor in found)
    return _LEGACY_MANYLINUX if tags else None


def torch_build(row: Row, release: Row) -> TorchBuild:
    """Read a row of the torch builds.

    `release` is the same version's row for PyPI, whose Pythons and glibc stand in for unknown ones.
    """
    published = row["published"] or "reported"
    if published not in _GRADES:
        raise InputError(f"{published!r} is not a grade", suggest(published, _GRADES))
    return TorchBuild(
        version=Dotted(row["torch"]),
        suffix=parse_suffix(row["suffix"]),
        platform=parse_platform(row["platform"]),
        published=published,  # type: ignore[arg-type]
        on_pypi=row["pypi_default"] == "yes",
        sass=archs(row["sass"]),
        ptx=archs(row["ptx"]),
        evidence=row["arch_evidence"] or None,
        cudnn=row["cudnn"] or None,
        nccl=row["nccl"] or None,
        pythons=_pythons(row["pythons"] or release.get("pythons", "")),
        glibc=version(row["glibc"]) or _glibc_of_tags(release.get("platform_tags", "")),
        torchvision=release.get("torchvision") or None,
        torchaudio=release.get("torchaudio") or None,
    )


def arch_parser(row: Row) -> ArchParser:
    values = frozenset(row["accepted_values"].split())
    return ArchParser(values, _named_archs(row["named_archs"]), row["accepts_native"] == "yes")


@cache
def _named_archs(cell: str) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in (pair.split("=") for pair in cell.split()))


def driver_branch(row: Row) -> DriverBranch:
    end_of_life = row["eol_nvidia"] or row["eol_endoflife_date"] or None
    return DriverBranch(int(row["branch"]), Dotted(row["max_cuda"]), end_of_life)


def cuda_floor(row: Row) -> CudaFloor:
    return CudaFloor(Dotted(row["floor_exact"] or row["floor_branch"]), row["exact"] == "yes")


def toolkit(row: Row, release: Row) -> Toolkit:
    driver = Dotted(release["driver_release_notes"] or release["driver_shipped"] or release["driver_branch"])
    targets = frozenset(archs(row["targets"]) or ())
    return Toolkit(
        cuda=Dotted(row["cuda"]),
        driver=driver,
        targets=targets,
        ptx_isa=Dotted(row["ptx_isa"]),
        max_gcc=int(row["max_gcc"]),
    )


def toolkit_driver(row: Row) -> Dotted | None:
    driver = row["driver_shipped"] or row["driver_release_notes"]
    return Dotted(driver) if driver else None


def forward_compat(row: Row) -> ForwardCompat:
    branches = frozenset(map(int, row["host_driver_branches"].split()))
    brands = frozenset(row["device_ids_read_as_nvml_brands"].split())
    return ForwardCompat(Dotted(row["compat_driver"]), branches, brands)


def generations(row: Row) -> dict[Arch, Generation]:
    cells = row["first_driver_branch_inferred"], row["last_driver_branch"]
    first, last = (int(cell) if cell else None for cell in cells)
    generation = Generation(
        name=row["generation"],
        first_branch=first,
        last_branch=last,
        first_toolkit=version(row["first_toolkit"]),
    )
    return dict.fromkeys(archs(row["compute_capabilities"]) or (), generation)


def distro(row: Row) -> Distro:
    cells = row["glibc"], row["default_python"], row["default_gcc"]
    glibc, python, gcc = map(version, cells)
    return Distro(glibc=glibc, python=python, gcc=gcc, codename=row["codename"])


def gpu_platform(row: Row) -> tuple[str, Platform]:
    return row["word"], parse_platform(row["platform"])


def gpu(row: Row, platforms: Mapping[str, Platform]) -> Gpu:
    capabilities = archs(row["compute_capability"]) or ()
    platform = next((platforms[word] for word in row["name"].split() if word in platforms), None)
    return Gpu(
        name=row["name"],
        capability=capabilities[0] if len(capabilities) == 1 else None,
        brands=_brands(row),
        platform=platform,
    )


_DATA_CENTER = re.compile(r"(?:NVIDIA )?(?:HGX )?(?:[ABHL]\d|(?:AX|G[HB]|PG)\d{3})")


def _brands(row: Row) -> tuple[str, ...]:
    """Return the observed brand, else all that the name allows: data-center cards report NVIDIA or Tesla."""
    word = row["brand_word_in_name"]
    if row["brand_observed"]:
        return (row["brand_observed"],)
    if word == "tesla" or (not word and _DATA_CENTER.match(row["name"])):
        return ("nvidia", "tesla")
    return (word,) if word else ()


def bases(row: Row, platform: Platform, gate: str | None, glibc: Dotted | None) -> Iterator[Base]:
    """Yield each tag of one (CUDA version, distro)."""
    status = _status(row, platform)
    gates = (gate,) if gate else None
    # An Arm image whose gate lets no older driver in has no compat driver to offer it.
    compat = platform == "linux/amd64" or gate is None or "driver" in gate
    for flavour in row["variants"].split():
        extra, _, kind = flavour.rpartition("-")
        yield Base(
            image=f"{NVIDIA_CUDA}:{row['cuda']}-{flavour}-{row['distro']}",
            cuda=version(row["cuda"]),
            variant=_VARIANTS.get(kind),
            cudnn=bool(extra),
            distro=row["distro"],
            glibc=glibc,
            gates=gates,
            compat=compat,
            status=status,
            origin="catalog",
        )


def _status(row: Row, platform: Platform) -> ImageStatus:
    listed = platform.removeprefix("linux/") in row["platforms"].split()
    if "deleted" in row["status"] or (row["platforms"] and not listed):
        return "missing"
    if not listed and platform != "linux/amd64":
        return "unknown"
    if row["status"] == "eol":
        return "eol"
    return "supported" if row["status"] == "supported" else "unknown"
