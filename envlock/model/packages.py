"""Python packages: the files that are locked, and what is known of their GPU needs."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import Annotated, NamedTuple, Protocol, TypeVar

from envlock.model.archs import GpuCode
from envlock.model.codec import Key
from envlock.model.errors import InputError
from envlock.model.versions import Dotted

_RELEASE = r"[0-9]{1,9}(?:\.[0-9]{1,9})*"
_SIGNS = {"==": eq, "!=": ne, ">=": ge, "<=": le, ">": gt, "<": lt}


def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def matching(pattern: str, what: str) -> Key:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise InputError(
                f"{text!r} is not {what}", "restore the [lock] table, or delete it and solve again"
            )
        return text

    return Key(f"{what[0].upper()}{what[1:]}.", parse)


PackageName = Annotated[str, matching(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?", "a normalised package name")]
PackageVersion = Annotated[str, matching(r"[0-9][0-9A-Za-z.+!]*", "a package version")]
FileName = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9._+!~%-]*", "a file name")]
IndexName = Annotated[str, matching(r"[a-z0-9][a-z0-9._-]*", "the name of an index")]
Sha256 = Annotated[str, matching(r"[0-9a-f]{64}", "a SHA-256 hash")]
Commit = Annotated[str, matching(r"[0-9a-f]{40}|[0-9a-f]{64}", "a git commit")]
Location = Annotated[str, matching(r"""(?:\.|[a-z+]+://)[^"'\\\n\r]*""", "a URL or a relative path")]
# In a lock, these stand where an index's name would.
DIRECT = "direct"
LINKS = "find-links"


class LockedPackage(NamedTuple):
    """One wheel or source.

    `index` is `pypi`, `pytorch` (the index of the lock's suffix), one that the settings name, `find-links`,
    or `direct` for what comes from `url`.
    """

    version: PackageVersion
    index: IndexName  # type: ignore[assignment]
    file: FileName
    sha256: Sha256
    size: Annotated[int | None, Key("Bytes, where the index says.")] = None
    via_torch: Annotated[bool, Key("Torch itself, a companion, or something that torch requires.")] = False
    via: Annotated[tuple[str, ...], Key("The locked packages that require it.", canonical_name)] = ()
    url: Annotated[Location | None, Key("The URL or path that the file gives, less credentials.")] = None
    commit: Commit | None = None

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")


def is_torch_binary(name: str, package: LockedPackage) -> bool:
    """Say whether a package is torch, or one of the compiled packages that it is built with."""
    if not package.via_torch:
        return name == "torch"
    is_compiled = package.is_wheel and not package.file.endswith("-none-any.whl")
    is_kin = name.startswith(("pytorch-triton", "triton", "nvidia-"))
    return name == "torch" or (is_kin and is_compiled)


class _Required(Protocol):
    @property
    def via(self) -> tuple[str, ...]: ...


P = TypeVar("P", bound=_Required)


def required_by(roots: Iterable[str], packages: Mapping[str, P]) -> dict[str, P]:
    """Return some of the packages, with all that they bring in."""
    children: dict[str, list[str]] = {}
    for name, package in packages.items():
        for parent in package.via:
            children.setdefault(parent, []).append(name)

    found: dict[str, P] = {}
    pending = [root for root in roots if root in packages]
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = packages[name]
            pending += children.get(name, ())
    return found


class PackageFacts(NamedTuple):
    """What is known of one package beside torch. Libraries are named by soname, such as libcudnn.so.9."""

    name: str
    version: Annotated[str | None, Key("As locked, or as given: it may end in .* or be a specifier.")] = None
    cuda: Annotated[Dotted | None, Key("The CUDA that it was built with and that the driver must run.")] = (
        None
    )
    torch: Annotated[str | None, Key("The torch releases that it works with, as a specifier.")] = None
    links_torch: Annotated[bool, Key("Whether its binaries link torch's libraries.")] = False
    cxx11_abi: Annotated[bool | None, Key("The C++ ABI through which it calls torch.")] = None
    cuda_builds: Annotated[
        tuple[Dotted, ...], Key("It holds a build for each of these, and loads torch's.")
    ] = ()
    code: Annotated[GpuCode | None, Key("The targets that its kernels are compiled for, where known.")] = None
    needs: Annotated[
        tuple[str, ...], Key("CUDA libraries that it loads and that no wheel here installs.")
    ] = ()
    brings: Annotated[tuple[str, ...], Key("Its own cuDNN or NCCL, installed beside torch's.")] = ()
    measured: Annotated[bool, Key("Read from its wheel, not taken from its name and the catalog.")] = False

    @property
    def label(self) -> str:
        return f"{self.name} {self.version or ''}".strip()


def release_of(version: str) -> tuple[int, ...]:
    """Return the numbers of a version, without trailing zeros: (2,) for 2.0.0rc1 and for 2.0+cu118."""
    found = re.match(r"(?:[0-9]+!)?([0-9]+(?:\.[0-9]+)*)", version)
    numbers = [int(part) for part in found[1].split(".")] if found else []
    while numbers and not numbers[-1]:
        numbers.pop()
    return tuple(numbers)


@lru_cache(maxsize=4096)
def admits(specifier: str, version: str) -> bool:
    """Say whether a version, its local part aside, meets a specifier.

    A bare version means exactly that one.
    """
    bare = re.sub(r"\+[^,]*", "", specifier)
    public = version.partition("+")[0]
    bare = f"=={bare}" if bare[:1].isdigit() else bare
    # Plain releases are compared here, because importing packaging takes a tenth of an offline command.
    clauses = [re.fullmatch(rf"([<>!=]=|[<>])({_RELEASE})", clause) for clause in bare.split(",") if clause]
    if all(clauses) and re.fullmatch(_RELEASE, public):
        return all(_SIGNS[each[1]](release_of(public), release_of(each[2])) for each in clauses if each)
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(bare).contains(public, prereleases=True)
