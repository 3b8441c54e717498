"""The apt packages and the variables that the locked packages need."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from envlock.binaries.host_code import is_cuda_library
from envlock.image.base.contents import BaseContents
from envlock.image.inputs.stages import COMPILER
from envlock.locking.completion.wheels import (
    FIRST_WITH_NVCC_WHEELS,
    NVCC_WHEELS,
    Versions,
    cuda_of,
    header_wheels,
    known_needs,
    needing_nvcc,
)
from envlock.model.assignments import assignments
from envlock.model.facts import Facts
from envlock.model.findings import Finding, gap, note, warning
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.system import Addition, Runtime
from envlock.model.tables.image import SystemLibrary
from envlock.model.wording import listed
from envlock.packages.fit.footprint import Footprint
from envlock.rules.capabilities.check import needing_cuda_headers, required_capabilities

# The C library and what apt itself links; what comes with the driver, with torch or with Python; CUDA's own.
_PROVIDED = re.compile(
    r"ld-linux.*|lib(?:c|m|mvec|dl|rt|pthread|util|resolv|nsl|anl|gcc_s|stdc\+\+|z)\.so.*"
    r"|lib(?:cu|nv|npp|nccl|torch|c10|shm|caffe2|python3).*"
)
_RDMA = ("libibverbs1", "ibverbs-providers")
_FIRST_WITH_T64 = {"debian": (13,), "ubuntu": (24, 4)}


class Completed(NamedTuple):
    lock: Lock
    findings: list[Finding]


def complete_system(
    spec: Spec,
    lock: Lock,
    versions: Versions,
    footprints: Mapping[str, Footprint],
    contents: BaseContents,
    facts: Facts,
) -> Completed:
    """Return the lock with `system` and `runtime` filled in.

    `versions` are of all packages in the image, with the team's own. `contents` are those of its base.
    """
    needs = _Needs(spec, lock, versions, contents, facts)
    needs.add_libraries(footprints)
    needs.add_known()
    needs.add_rdma()
    nvcc = needs.add_nvcc()
    has_cuda_headers = needs.add_cuda_headers()
    has_compiler = needs.add_compiler(for_nvcc=nvcc is not None)

    lacking = needs.lacking()
    if lacking and (spec.image.system == "manual" or "apt" not in contents.marks):
        for name, users in lacking.items():
            needs.leave_out(name, users)
        has_compiler = has_compiler and (
            needs.compiler_is_asked_for or not lacking.keys() & COMPILER.values()
        )
        lacking = {}
    elif lacking:
        needs.findings.append(_added(lacking))

    if "triton" in lock.packages and not has_compiler:
        # Otherwise torch sends some eager operators to Triton, which then fails for want of a compiler.
        needs.env["TORCH_DISABLE_NATIVE_JIT"] = "1"
    runtime = Runtime(
        compiler=has_compiler,
        nvcc=nvcc,
        env=needs.env,
        writable=tuple(needs.writable),
        libraries={soname: tuple(sorted(users)) for soname, users in sorted(needs.libraries.items())},
        lacking=(*lock.runtime.lacking, *needs.left_out),
        cuda_headers=has_cuda_headers,
    )
    system = {**lock.system, **{name: Addition(users) for name, users in lacking.items()}}
    return Completed(lock._replace(system=dict(sorted(system.items())), runtime=runtime), needs.findings)


class _Needs:
    def __init__(
        self, spec: Spec, lock: Lock, versions: Versions, contents: BaseContents, facts: Facts
    ) -> None:
        self._spec = spec
        self._lock = lock
        self._contents = contents
        self._facts = facts
        self._versions = versions
        self._known = list(known_needs(versions, facts))
        self._essential: set[str] = set()
        self.left_out: list[str] = []
        self._apt: dict[str, set[str]] = {}
        self.libraries: dict[str, set[str]] = {}
        self.env: dict[str, str] = {}
        self.writable: list[str] = []
        self.findings: list[Finding] = []
        self._compiling = {each.name for each in required_capabilities(spec, facts) if each.needs_compiler}
        if spec.build.torch_compile:
            self._compiling.add("torch.compile")
        self.compiler_is_asked_for = bool(self._compiling)

    def _need(self, packages: Iterable[str], users: Iterable[str], *, essential: bool = True) -> None:
        """Note that some apt packages are needed. Without one that is not `essential`, all still runs."""
        for name in packages:
            self._apt.setdefault(name, set()).update(users)
            if essential:
                self._essential.add(name)

    def leave_out(self, name: str, users: tuple[str, ...]) -> None:
        """Report a needed apt package that is not added."""
        message = f"the image lacks {name}, which {listed(users)} needs"
        fix = "the base has no apt: use one that holds it"
        if self._spec.image.system == "manual":
            fix = "add it to image.apt"

        if name in self._essential:
            # The team's own steps may still bring it, so this is no refusal.
            self.findings.append(gap("system-missing", "image", message, fix))
            self.left_out.append(name)
        else:
            self.findings.append(warning("system-missing", "image", message, fix))

    def add_libraries(self, footprints: Mapping[str, Footprint]) -> None:
        """Add the package of each library that a wheel links, and that no wheel lends it."""
        anywhere = {soname for footprint in footprints.values() for soname in footprint.holds}
        of_the_distro = {row.soname for row in self._facts.table(SystemLibrary)}
        for name, footprint in footprints.items():
            # A stranger's private copy of a distro's library is on no path that the loader searches.
            kin = [footprints[other] for other in self._kin_of(name) if other in footprints]
            held = (anywhere - of_the_distro).union(*(each.holds for each in kin))
            optional = [pattern for row in self._known if row.package == name for pattern in row.optional]
            outside = [each for each in footprint.links if each not in held and not _is_provided(each)]
            wanted = [each for each in outside if not any(fnmatchcase(each, pattern) for pattern in optional)]
            if unknown := [soname for soname in wanted if not self._add_library(soname, name)]:
                message = f"{name} links {listed(unknown)}, and no package is known to provide that"
                fix = "if `envlock validate --no-gpu` cannot import it, add what it needs to image.apt"
                self.findings.append(warning("system-library-unknown", "libraries", message, fix))

    def _kin_of(self, name: str) -> list[str]:
        """Return the package, those that it requires, and those that require it."""
        packages = self._lock.packages
        required = [other for other, package in packages.items() if name in package.via]
        return [name, *required, *(packages[name].via if name in packages else ())]

    def _add_library(self, soname: str, user: str) -> bool:
        package = apt_package_of(soname, self._contents.distro or self._lock.base.distro, self._facts)
        if package:
            self._need([package], [user])
            self.libraries.setdefault(soname, set()).add(user)
        return bool(package)

    def add_known(self) -> None:
        for row in self._known:
            self._need(row.apt, [row.package])
            for soname in row.libraries:
                self._add_library(soname, row.package)
            self.env |= assignments(row.env)
            self.writable += row.writable

    def add_rdma(self) -> None:
        nccl = [name for name in self._lock.packages if name.startswith("nvidia-nccl-")]
        if self._spec.image.rdma or (nccl and self._spec.image.rdma is None):
            self._need(_RDMA, nccl or ["image.rdma"], essential=bool(self._spec.image.rdma))

    def add_nvcc(self) -> Literal["wheels", "toolkit"] | None:
        """Return where nvcc comes from, if the image is to have one."""
        lock = self._lock
        users = needing_nvcc(self._spec, self._versions, self._facts)
        cuda = cuda_of(lock.stack(self._spec))
        if not (users and cuda):
            return None
        if lock.base.variant == "devel" or "nvcc" in self._contents.marks:
            return "toolkit"
        if cuda.major >= FIRST_WITH_NVCC_WHEELS and lock.packages.keys() >= set(NVCC_WHEELS):
            return "wheels"
        if any("nvidia" in archive for archive in self._contents.archives):
            self._need(["cuda-nvcc-{}-{}".format(*cuda)], users)
            return "toolkit"

        message = f"{listed(users)} needs nvcc, and none for CUDA {cuda} can be added to this base"
        fix = "use a base that has nvcc or NVIDIA's apt repository, or a torch for CUDA 13"
        self.findings.append(gap("system-missing", "toolkit", message, fix))
        self.left_out.append("nvcc")
        return None

    def add_cuda_headers(self) -> bool:
        """Return whether the image is to have a CUDA_HOME with headers, for a required capability."""
        lock = self._lock
        users = needing_cuda_headers(self._spec, self._facts)
        cuda = cuda_of(lock.stack(self._spec))
        if not (users and cuda):
            return False

        # From 2.8 on, torch hashes its precompiled header by running this program.
        self._need(["openssl"], users)
        return lock.base.variant == "devel" or lock.packages.keys() >= set(header_wheels(cuda))

    def add_compiler(self, *, for_nvcc: bool) -> bool:
        """Return whether the image is to have a compiler."""
        users = ["nvcc"] if for_nvcc else []
        if "triton" in self._lock.packages and self._spec.build.torch_compile is None:
            users.append("triton")
        users += self._compiling
        if users:
            absent = [package for mark, package in COMPILER.items() if mark not in self._contents.marks]
            self._need(absent, users, essential=for_nvcc or self.compiler_is_asked_for)
        return bool(users)

    def lacking(self) -> dict[str, tuple[str, ...]]:
        """Return what neither the base nor `image.apt` has, with who needs each."""
        present = {package.name for package in self._contents.packages}
        present |= {name.partition("=")[0] for name in self._spec.image.apt}
        return {
            name: tuple(sorted(users)) for name, users in sorted(self._apt.items()) if name not in present
        }


def apt_package_of(soname: str, distro: str | None, facts: Facts) -> str | None:
    """Return the package that holds a library, as a distro such as ubuntu24.04 names it."""
    row = next((row for row in facts.table(SystemLibrary) if row.soname == soname), None)
    if row is None:
        return None
    if _has_t64(distro):
        return row.since_t64 or None
    return row.package or None


def _has_t64(distro: str | None) -> bool:
    found = re.fullmatch(r"([a-z]+)([0-9.]+)", distro or "")
    first = found and _FIRST_WITH_T64.get(found[1])
    return bool(found and first and tuple(map(int, found[2].split("."))) >= first)


def _is_provided(soname: str) -> bool:
    return not soname.startswith(("libcurl", "libcups")) and bool(
        _PROVIDED.fullmatch(soname) or is_cuda_library(soname)
    )


def _added(lacking: Mapping[str, tuple[str, ...]]) -> Finding:
    by_users: dict[tuple[str, ...], list[str]] = {}
    for name, users in lacking.items():
        by_users.setdefault(users, []).append(name)
    parts = [f"{listed(names, 6)} for {listed(users)}" for users, names in by_users.items()]
    return note("system-added", "image", f"the image gets {'; '.join(parts)}")
