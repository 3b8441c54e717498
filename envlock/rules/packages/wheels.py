"""Which of a package's releases have a wheel for the stack."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap
from envlock.model.hardware import MACHINES, Platform
from envlock.model.packages import PackageFacts, admits
from envlock.model.stack import Stack
from envlock.model.tables.packages import PackageDownload, PackageWheel
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.rules.names.torch import find_build
from envlock.rules.packages.known import COMPANIONS, admitted_rows, is_exact, limits_of


class Wheels(NamedTuple):
    """One release's wheels for one machine. The last Python may stand for all later ones."""

    glibc: Dotted
    pythons: tuple[Dotted, ...]
    and_later: bool

    @classmethod
    def parse(cls, cell: str) -> "Wheels":
        return _wheels_in(cell)

    def __str__(self) -> str:
        later = "+" if self.and_later else ""
        return f"{self.glibc}: {' '.join(map(str, self.pythons))}{later}"

    def serve(self, python: Dotted) -> bool:
        return python.series in self.pythons or (self.and_later and python.series > self.pythons[-1])


@lru_cache(maxsize=512)
def _wheels_in(cell: str) -> Wheels:
    glibc, *pythons = cell.removesuffix("+").replace(":", " ").split()
    return Wheels(Dotted(glibc), tuple(map(Dotted, pythons)), cell.endswith("+"))


def from_torchs_index(package: PackageFacts, torch: TorchBuild | None, facts: Facts) -> bool:
    """Say whether a package comes from PyTorch's index.

    A companion comes from the index of torch's suffix, if the torch that it was released with is there.
    Beside a torch that is spelt with +cpu, one that is not is PyPI's, which has CUDA on x86-64.
    """
    if package.name not in COMPANIONS or not torch or torch.on_pypi:
        return False
    if torch.suffix == "cpu" and torch.platform == "linux/amd64":
        return "+" in (package.version or "") or not is_exact(package)
    return not _never_built(package, torch.suffix, torch.platform, facts)


@lru_cache(maxsize=4096)
def _never_built(companion: PackageFacts, suffix: str | None, platform: Platform, facts: Facts) -> bool:
    release = (companion.version or "").partition("+")[0]
    own = [build.version for build in facts.torch_builds if getattr(build, companion.name) == release]
    return bool(own) and find_build(own[-1], suffix, platform, facts).published == "no"


@lru_cache(maxsize=1024)
def wheel_rows_of(package: PackageFacts, facts: Facts) -> Sequence[PackageWheel]:
    """Return the wheel tags of a package's releases, newest first.

    What was read from the index just now replaces the shipped row of its release.
    """
    rows = admitted_rows(package, facts.about(package.name, PackageWheel))
    return list({row.version: row for row in rows}.values())


def obstacle(package: PackageFacts, row: PackageWheel, stack: Stack, facts: Facts) -> str | None:
    """Return why no wheel of a release installs.

    Of builds elsewhere, only the companions' Pythons are PyPI's.
    """
    release = package._replace(version=row.version)
    elsewhere = "+" in (package.version or "") or from_torchs_index(release, stack.torch, facts)
    cell = getattr(row, MACHINES[stack.platform])
    python = stack.python_in_use
    glibc = stack.glibc_in_use
    if elsewhere and not (cell and package.name in COMPANIONS):
        return None
    if not cell:
        return f"has no wheel for {stack.platform}"

    wheels = Wheels.parse(cell)
    if python and not wheels.serve(python):
        last = "and later" if wheels.and_later else f"to {wheels.pythons[-1]}"
        return f"has wheels for Python {wheels.pythons[0]} {last}, not {python.series}"
    if glibc and wheels.glibc > glibc and not elsewhere:
        return f"needs glibc {wheels.glibc}, and the image has {glibc}"
    return None


def check_wheels(package: PackageFacts, stack: Stack, facts: Facts) -> Iterator[Finding]:
    """Judge whether a release has a wheel for the stack.

    A wheel that the solver chose does install, and may come from a team's own index.
    """
    chosen = package.measured and not stack.takes_newest
    rows = wheel_rows_of(package, facts) if is_exact(package) and not chosen else []
    suffix = re.search(r"\+(cu[0-9]{2,3})$", package.version or "")
    if (
        package.name in COMPANIONS
        and suffix
        and not chosen
        and _never_built(package, suffix[1], stack.platform, facts)
    ):
        yield error("no-wheel", "python", f"{package.label} was never published", "use another release")
    elif _lacks_cpu_suffix(package, stack, facts):
        message = f"{package.label} was published for {stack.platform} only without the +cpu"
        yield error("no-wheel", "python", message, "leave the suffix out")
    elif rows and (reason := obstacle(package, rows[0], stack, facts)):
        # A stack that compiles may build it from its source.
        kind = gap if stack.builds_extension else error
        yield kind("no-wheel", "python", f"{package.label} {reason}", "use another release, or compile it")


def _lacks_cpu_suffix(package: PackageFacts, stack: Stack, facts: Facts) -> bool:
    if not (package.version or "").endswith("+cpu"):
        return False
    return any(row.no_cpu_suffix_on == stack.platform for row in limits_of(package, facts))


def has_download(package: PackageFacts, stack: Stack, facts: Facts) -> bool:
    """Say whether its source release fetches a wheel that its makers built for this stack, as flash-attn's
    do.
    """
    torch = stack.torch
    base = stack.base
    python = stack.python_in_use
    glibc = stack.glibc_in_use
    if not (is_exact(package) and torch and torch.version and torch.cuda) or stack.platform != "linux/amd64":
        return False
    # Its setup script asks for nvcc before it downloads.
    if base and base.image and base.variant != "devel" and not stack.toolkit:
        return False

    return any(
        admits(row.versions, package.version or "")
        and admits(row.torch, str(torch.version))
        and admits(row.cuda, str(torch.cuda))
        and (not python or admits(row.python, str(python.series)))
        and (not glibc or glibc >= row.glibc)
        for row in facts.about(package.name, PackageDownload)
    )
