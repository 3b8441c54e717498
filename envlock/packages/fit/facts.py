"""From what a wheel holds to the facts that the rules judge."""

import re
from collections.abc import Iterable

from packaging.markers import Marker

from envlock.model.facts import Facts
from envlock.model.packages import PackageFacts
from envlock.model.versions import Dotted
from envlock.packages.fit.contents import WheelContents, soname_of
from envlock.packages.targets import InstallTarget
from envlock.rules.packages.known import with_limits
from envlock.rules.packages.labels import from_labels

# The libraries that torch's wheels and a runtime base both have. Others are plugins, or come with the driver.
_OF_CUDA = re.compile(
    r"lib(?:cudart|cublas(?:Lt)?|cufft|curand|cusolver|cusparse|nvrtc|nvJitLink|cudnn|nccl)\.so\.[0-9]+"
)
_NUMBERED_AS_CUDA = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc)\.so\.([0-9]{1,2})")


def facts_of_wheel(name: str, version: str, contents: WheelContents, target: InstallTarget) -> PackageFacts:
    """Return what the wheel alone says. `needs` is not yet reduced by what other wheels install."""
    shipped = {soname_of(path) for path in contents.shipped}
    links_torch = any(library.startswith(("libtorch", "libc10")) for library in contents.linked)
    cuda = contents.stated_cuda or _cuda_major(contents, shipped)
    needs = [library for library in contents.linked if _OF_CUDA.fullmatch(library) and library not in shipped]
    package = PackageFacts(
        name=name,
        version=version,
        cuda=cuda,
        torch=_torch_specifier(contents.requires, target),
        links_torch=links_torch,
        cxx11_abi=contents.cxx11_abi if links_torch else None,
        cuda_builds=contents.cuda_builds,
        code=contents.stated_code,
        needs=tuple(needs) if cuda and not links_torch else (),
    )
    return from_labels(package)


def measured(package: PackageFacts, installed: Iterable[str], facts: Facts) -> PackageFacts:
    """Return the package with the catalog's limits, and without the needs that `installed` libraries meet."""
    full = with_limits(package._replace(brings=()), facts)
    lacking = set(full.needs) - set(installed)
    return full._replace(
        needs=tuple(sorted(lacking)), brings=package.brings, cxx11_abi=package.cxx11_abi, measured=True
    )


def _cuda_major(contents: WheelContents, shipped: set[str]) -> Dotted | None:
    """Return the CUDA major that a wheel's libraries name.

    A wheel that names two majors picks one at run time.
    """
    linked = {
        found[1] for name in (*contents.linked, *shipped) if (found := _NUMBERED_AS_CUDA.fullmatch(name))
    }
    requires = " ".join(contents.requires)
    has_runtime = re.search(r"nvidia[-_]cuda[-_]runtime[-_]cu[0-9]", requires)
    majors = linked or set(re.findall(r"cu(?:da)?(1[1-9])", requires) if has_runtime else ())
    return Dotted(majors.pop()) if len(majors) == 1 and not contents.cuda_builds else None


def _torch_specifier(requires: Iterable[str], target: InstallTarget) -> str | None:
    clauses: list[str] = []
    for text in requires:
        wanted, _, marker = text.partition(";")
        if re.match(r"(?i)torch(?![\w.-])", wanted) and (not marker or _applies(marker, target)):
            clauses += sorted(re.findall(r"(?:[=!~<>]=|[<>])[0-9][\w.*+]*", wanted.replace(" ", "")))
    return ",".join(clauses) or None


def _applies(marker: str, target: InstallTarget) -> bool:
    if re.fullmatch(r"\s*extra *== *\S+\s*", marker):
        return False

    try:
        return Marker(marker).evaluate(target.markers)
    except ValueError:
        return False
