"""Judging a resolved set: each GPU package against torch, the pools and the other wheels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, note, warning
from envlock.model.packages import LockedPackage, PackageFacts, required_by
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.packages.fit.contents import WheelContents, contents_of, soname_of
from envlock.packages.fit.facts import facts_of_wheel, measured
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.files import Chosen
from envlock.packages.targets import InstallTarget
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.bundled import bundled_library
from envlock.rules.packages.check import check_packages
from envlock.rules.packages.fit import BETWEEN_PACKAGES, OLD_NUMPY
from envlock.rules.packages.known import COMPANIONS, limits_of
from envlock.rules.packages.labels import from_labels
from envlock.system.parallel import in_parallel

_SHARED = ("libcudnn.so", "libnccl.so")


class JudgedWheels(NamedTuple):
    """`faults` are the errors, by the package that has to change. `findings` are those no rule repeats."""

    packages: tuple[PackageFacts, ...]
    faults: Mapping[str, tuple[Finding, ...]]
    findings: tuple[Finding, ...]


class _Survey(NamedTuple):
    """`added` are NVIDIA's library wheels that torch did not ask for."""

    packages: Mapping[str, PackageFacts]
    contents: Mapping[str, WheelContents]
    added: list[str]


def brought_by_torch(files: Mapping[str, Chosen]) -> set[str]:
    return set(required_by(["torch"], {name: file.locked for name, file in files.items()}))


def judge_wheels(
    wheels: Mapping[str, Chosen],
    requested: Collection[str],
    stack: Stack,
    target: InstallTarget,
    indexes: Indexes,
    facts: Facts,
) -> JudgedWheels:
    own, contents, added = _survey(wheels, requested, target, indexes, facts)
    installed = {soname_of(path) for held in contents.values() for path in held.shipped}
    known = {name for name, package in own.items() if name in COMPANIONS or limits_of(package, facts)}
    packages = [measured(p, installed, facts) for p in own.values() if p.name in known or _concerns_gpu(p)]
    for name in filter(bundled_library, wheels):
        library = from_labels(PackageFacts(name, wheels[name].locked.version, measured=True))
        if name in requested or (name in added and _stands_alone(library, stack, facts)):
            packages.append(library)

    parts = {name for name in own for parent in wheels[name].locked.via if name.startswith(f"{parent}-cu")}
    result = _judged(packages, {*known, *requested, *added, *parts}, stack, facts)
    faults = dict(result.faults)
    for culprit, finding in _collisions(contents, added, wheels):
        faults.setdefault(culprit, (finding,))

    findings = [*result.findings, *_unread(result.packages, requested)]
    for name in sorted(own.keys() & contents.keys() & set(requested)):
        findings += _unmet(own[name], contents[name], installed)
    return JudgedWheels(result.packages, faults, tuple(findings))


def _survey(
    wheels: Mapping[str, Chosen],
    requested: Collection[str],
    target: InstallTarget,
    indexes: Indexes,
    facts: Facts,
) -> _Survey:
    """Open the wheels that may bear on the GPU.

    What torch brings is taken on trust, and opened only to see which libraries it installs.
    """
    torchs = brought_by_torch(wheels)
    libraries = [name for name in wheels if bundled_library(name) and wheels[name].locked.is_wheel]
    added = [name for name in libraries if name not in torchs]
    names = [n for n in wheels if n != "torch" and n not in libraries and (n not in torchs or n in requested)]
    native = [name for name in names if _is_native(wheels[name].locked)]
    contents = _read(native, wheels, indexes, binaries=True)
    own = {}
    for name in names:
        held = contents.get(name, WheelContents())
        own[name] = facts_of_wheel(name, wheels[name].locked.version, held, target)

    if added or any(measured(package, (), facts).needs for package in own.values()):
        contents |= _read([*libraries, *({"torch"} & torchs)], wheels, indexes, binaries=False)
    for library in added:
        for parent in set(wheels[library].locked.via) & own.keys():
            own[parent] = _bringing(own[parent], library, contents[library])
    return _Survey(own, contents, added)


def _is_native(package: LockedPackage) -> bool:
    return package.is_wheel and not package.file.endswith("-any.whl")


def _read(
    names: list[str], wheels: Mapping[str, Chosen], indexes: Indexes, *, binaries: bool
) -> dict[str, WheelContents]:
    return in_parallel(lambda name: contents_of(wheels[name].file, indexes, binaries=binaries), names)


def _stands_alone(library: PackageFacts, stack: Stack, facts: Facts) -> bool:
    """Say whether a library that was pulled in has limits of its own.

    A clash with torch's is the parent's.
    """
    torch = stack.torch.cuda if stack.torch else None
    return bool(limits_of(library, facts)) and not (torch and library.cuda and library.cuda[0] != torch[0])


def _concerns_gpu(package: PackageFacts) -> bool:
    return bool(package.cuda or package.cuda_builds or package.links_torch or package.brings)


def _bringing(package: PackageFacts, library: str, contents: WheelContents) -> PackageFacts:
    shared = {soname for path in contents.shipped if (soname := soname_of(path)).startswith(_SHARED)}
    if not shared:
        return package
    cuda = package.cuda or from_labels(PackageFacts(library)).cuda
    return package._replace(cuda=cuda, brings=tuple(sorted({*package.brings, *shared})))


def _judged(packages: list[PackageFacts], essential: set[str], stack: Stack, facts: Facts) -> JudgedWheels:
    """Judge one audited package.

    A dependency that neither links torch nor is known to matter may never be loaded, so it only warns.
    """
    kept = []
    faults = {}
    findings = []
    for package in packages:
        errors = errors_of(package, stack, facts)
        matters = package.name in essential or package.links_torch or package.brings
        if matters or not (errors or package.needs):
            kept.append(package)
            faults.update({package.name: errors} if errors else {})
        elif errors:
            message = f"{errors[0].message}; it is only a dependency, and may never be loaded"
            findings.append(warning("dependency-mismatch", "libraries", message))

    together = check_packages(stack._replace(packages=tuple(kept)), facts)
    for clash in (finding for finding in together if finding.code in BETWEEN_PACKAGES):
        if clash.code == "numpy-too-new":
            faults["numpy"] = (clash._replace(proposes=OLD_NUMPY),)
        elif clash.proposes:
            faults[requirement_name(clash.proposes)] = (clash,)
    return JudgedWheels(tuple(kept), faults, tuple(findings))


def _collisions(
    contents: Mapping[str, WheelContents], suspects: list[str], wheels: Mapping[str, Chosen]
) -> Iterator[tuple[str, Finding]]:
    owners = defaultdict(list)
    for name, held in contents.items():
        for path in held.shipped:
            owners[path].append(name)

    for path, names in owners.items():
        if len(names) > 1 and (added := next((name for name in reversed(names) if name in suspects), None)):
            culprit = next(iter(wheels[added].locked.via), added)
            kind = bundled_library(added)
            code = f"{kind}-conflict" if kind in ("cudnn", "nccl") else "library-conflict"
            message = f"{' and '.join(names)} both install {path}, and one overwrites the other"
            yield (
                culprit,
                error(code, "libraries", message, f"use a build of {culprit} for the same CUDA as the rest"),
            )


def _unread(packages: Iterable[PackageFacts], requested: Collection[str]) -> Iterator[Finding]:
    """Name the packages whose GPU code was not read.

    Kernels lie deep in a binary, and reading them means fetching all of it.
    """
    names = [
        p.name
        for p in packages
        if p.name in requested and p.name not in COMPANIONS and (p.cuda or p.cuda_builds) and not p.code
    ]
    if names:
        message = f"which GPUs the kernels of {', '.join(names)} are compiled for was not read"
        yield note(
            "package-code-unread", "libraries", message, "`envlock validate` reads them, for every pool"
        )


def _unmet(package: PackageFacts, contents: WheelContents, installed: set[str]) -> Iterator[Finding]:
    """Warn of libraries that a package links and nothing installs.

    TensorRT's libraries are in no base image.
    """
    lacking = [
        name for name in contents.linked_by_largest if name.startswith("libnvinfer") and name not in installed
    ]
    if lacking:
        message = (
            f"{package.name} {package.version} loads {', '.join(lacking)}, which no locked wheel installs"
        )
        fix = "add its libs wheel from NVIDIA's index (extra_indexes), or use a base that has it"
        yield warning("package-library-missing", "libraries", message, fix)
