"""`check --online`: the kernels in the packages' wheels, judged on the GPUs as `inspect` judges them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from envlock.binaries.archives import Wheel
from envlock.binaries.contents import Binary
from envlock.binaries.coverage import is_optional, judge_binaries
from envlock.binaries.scan import binaries_in, candidates_in
from envlock.model.facts import Facts
from envlock.model.findings import Finding, verdict_of
from envlock.model.hardware import Host
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.model.tables.capabilities import KernelDispatch
from envlock.packages.fit.contents import learn_from
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.files import Chosen
from envlock.rules.forward import working_driver
from envlock.rules.packages.known import limits_of
from envlock.system.parallel import in_parallel


class WheelKernels(NamedTuple):
    """The binaries of a wheel that have to do with CUDA."""

    binaries: tuple[Binary, ...]


def judge_kernels(
    wheels: Mapping[str, Chosen], named: Collection[str], stack: Stack, facts: Facts, indexes: Indexes
) -> Iterator[Finding]:
    """Read the wheels' kernels, and judge them on each host. `named` are those that the user asked for."""

    # What is kept of a wheel depends on the record's fields, and on which files the catalog lets us skip.
    how = Binary._fields, facts.table(KernelDispatch)

    def read(name: str) -> WheelKernels:
        return learn_from(wheels[name].file, indexes, WheelKernels, partial(_kernels_in, facts=facts), how)

    hosts = [host._replace(driver=working_driver(stack, host, facts)) for host in stack.hosts]
    for name, kernels in in_parallel(read, list(wheels)).items():
        package = PackageFacts(name, wheels[name].locked.version)
        binaries = list(kernels.binaries)
        if name not in named:
            # Such a file may be all that a dependency holds, and its parent knows when to do without it.
            binaries = [binary for binary in binaries if not is_optional(binary.path, facts)]

        for host in hosts:
            for finding in judge_binaries(binaries, [host], facts):
                if verdict_of([finding]) != "works":
                    about_package = _about_package(finding, package, binaries, host)
                    yield _weighed(about_package, package, name in named, facts)


def _kernels_in(wheel: Wheel, facts: Facts) -> WheelKernels:
    """Read a wheel's binaries. An optional one among others decides nothing, so it is not fetched."""
    members = candidates_in(wheel)
    if len(members) > 1:
        members = [member for member in members if not is_optional(member.filename, facts)]
    return WheelKernels(tuple(binary for binary in binaries_in(wheel, members) if binary.concerns_cuda))


def _about_package(
    finding: Finding, package: PackageFacts, binaries: Sequence[Binary], host: Host
) -> Finding:
    """Give a finding about a file the code and the fix that `check` has for a package."""
    finding = finding._replace(subject=package.name)
    gpu = host.gpu.capability if host.gpu else None
    if finding.code != "extension-arch-not-covered" or gpu is None:
        return finding

    targets = [target.arch for binary in binaries for target in binary.targets]
    code = "gpu-too-new"
    if gpu.major < max(target.major for target in targets) or gpu < min(targets):
        code = "package-needs-newer-gpu"
    fix = f"use a release of {package.name} that has code for {gpu.sm}, or compile it under build.extensions"
    return finding._replace(code=code, layer="libraries", fix=fix)


def _weighed(finding: Finding, package: PackageFacts, is_named: bool, facts: Facts) -> Finding:
    """Lower a finding about kernels that may never be loaded."""
    if any(row.optional for row in limits_of(package, facts)):
        return finding._replace(severity="warning", undecided=False)
    if is_named or finding.severity != "error":
        return finding

    message = f"{finding.message}; it is only a dependency, and nothing shows whether it is loaded"
    return finding._replace(code="dependency-mismatch", severity="warning", undecided=True, message=message)
