"""The four questions about a capability: hardware, driver, libraries, build."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from envlock.model.archs import Arch
from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.packages import canonical_name
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.arch_list import expand
from envlock.rules.capabilities.table import Capability, find_capability, last_python, library_paths
from envlock.rules.code import how_it_runs
from envlock.rules.driver_reach import max_cuda
from envlock.rules.forward import working_driver

Question = Literal["hardware", "driver", "libraries", "build"]
Reply = Literal["yes", "no", "unknown", "unchecked"]
GRAVITY: tuple[Reply, ...] = ("no", "unknown", "unchecked", "yes")


class Link(NamedTuple):
    """`unknown`: something given is unknown to the catalog. `unchecked`: it was not given."""

    question: Question
    reply: Reply
    reason: str
    fix: str | None = None


class ImageExtras(NamedTuple):
    """What the image holds beyond the stack. None means that it is not known yet."""

    compiler: bool | None = None
    packages: Mapping[str, str] | None = None
    without_torch: bool = False
    cuda_headers: bool | None = None


class Case(NamedTuple):
    capability: Capability
    stack: Stack
    host: Host
    facts: Facts
    contents: ImageExtras

    @property
    def gpu(self) -> Arch | None:
        return self.host.gpu.capability if self.host.gpu else None

    @property
    def torch(self) -> Dotted | None:
        return self.stack.torch.version if self.stack.torch else None


def links_of(case: Case) -> tuple[Link, ...]:
    """Return each question's gravest reply."""
    cases = [case]
    if name := case.capability.builds_on:
        cases.append(case._replace(capability=find_capability(name, case.facts, {})))

    links = []
    for question in (_hardware, _driver, _libraries, _build):
        replies = [link for each in cases for link in question(each)]
        links.append(min(replies, key=lambda link: GRAVITY.index(link.reply)))
    return tuple(links)


def _hardware(case: Case) -> Iterator[Link]:
    gpu = case.host.gpu
    needed = case.capability.min_gpu
    if needed is None:
        yield Link("hardware", "yes", "any GPU will do")
    elif gpu is None:
        yield Link("hardware", "unchecked", f"needs compute capability {needed}; no GPU is given")
    elif gpu.capability is None:
        reason = f"the compute capability of {gpu.name} is not known"
        yield Link(
            question="hardware",
            reply="unknown",
            reason=reason,
            fix='name the GPU exactly, or give a capability such as "8.0"',
        )
    elif gpu.capability < needed.capability:
        reason = f"it needs compute capability {needed}, and {gpu.name} has {gpu.capability}"
        yield Link(
            question="hardware",
            reply="no",
            reason=reason,
            fix=f"use a GPU of compute capability {needed} or higher",
        )
    else:
        yield Link("hardware", "yes", f"compute capability {gpu.capability} reaches {needed}")


def _driver(case: Case) -> Iterator[Link]:
    driver = case.host.driver
    floor = case.capability.own.min_driver
    if driver is None:
        yield Link("driver", "unchecked", (f"needs driver {floor}; " if floor else "") + "no driver is given")
        return
    if floor and not driver.reaches(floor):
        yield Link(
            question="driver",
            reply="no",
            reason=f"it needs driver {floor}, not {driver}",
            fix=f"upgrade the driver to {floor}",
        )

    paths = library_paths(case.capability, case.gpu, case.facts) if case.gpu else []
    path = next((p for p in reversed(paths) if case.torch and case.torch >= p.min_torch), None)
    path = path or next(iter(paths), None)
    cuda = (path.driver_cuda or path.min_cuda) if path else None
    major = cuda.major if cuda else None
    reach = max_cuda(working_driver(case.stack, case.host, case.facts) or driver, case.facts)
    if major and reach and reach.major < major:
        wanted = case.facts.cuda_floors.get(major)
        reason = f"it loads CUDA {major} code, and driver {driver} stops at CUDA {reach}"
        yield Link(
            question="driver",
            reply="no",
            reason=reason,
            fix=f"upgrade the driver to {wanted.driver}" if wanted else None,
        )
    yield Link("driver", "yes", f"driver {driver} allows it")


def _libraries(case: Case) -> Iterator[Link]:
    own = case.capability.own
    build = case.stack.torch
    yield from _packages(case)
    if not (case.capability.built_in or own.min_torch or own.min_cuda):
        yield Link("libraries", "yes", "it asks nothing of torch")
    elif case.contents.without_torch:
        yield _without_torch(case)
    elif build is None:
        yield Link("libraries", "unchecked", "no torch is given")
    elif build.suffix == "cpu":
        yield Link(
            question="libraries",
            reply="no",
            reason=f"torch {build.label} has no GPU code",
            fix="use a CUDA build of torch",
        )
    else:
        yield from _at_least("torch", build.version, own.min_torch)
        yield from _at_least("a torch built with CUDA", build.cuda, own.min_cuda)
        if case.capability.built_in:
            yield from _torch_path(case)
        yield Link("libraries", "yes", f"torch {build.label} has a path")


def _without_torch(case: Case) -> Link:
    own = case.capability.own
    if own.min_torch or case.capability.needs_compiler:
        return Link(
            question="libraries",
            reply="no",
            reason="it needs torch, and the environment has none",
            fix="remove torch = false",
        )
    if own.min_packages and not own.min_cuda:
        return Link("libraries", "yes", "its packages are new enough")

    fix = f'name the packages that provide it: [capabilities."{case.capability.name}"] min_packages'
    return Link(
        question="libraries",
        reply="unknown",
        reason="the catalog knows only torch's paths, and there is no torch",
        fix=fix,
    )


def _torch_path(case: Case) -> Iterator[Link]:
    paths = library_paths(case.capability, case.gpu, case.facts)
    if not paths:
        if case.gpu and case.gpu >= (case.capability.min_gpu or case.gpu):
            yield Link("libraries", "unknown", f"the catalog knows no path for compute capability {case.gpu}")
        else:
            yield Link("libraries", "unchecked", "there is no path for such a GPU")
        return

    yield from _at_least("torch", case.torch, paths[0].min_torch)
    cuda = case.stack.torch.cuda if case.stack.torch else None
    yield from _at_least("a torch built with CUDA", cuda, paths[0].min_cuda)
    last = last_python(case.capability, case.torch, case.facts) if case.torch else None
    if last and (python := case.stack.python) and python.series > last:
        reason = f"torch {case.torch} has it only up to Python {last}, not {python}"
        yield Link(
            question="libraries", reply="no", reason=reason, fix=f"use Python {last}, or a newer torch"
        )


def _packages(case: Case) -> Iterator[Link]:
    installed = case.contents.packages
    for name, floor in case.capability.own.min_packages.items():
        if installed is None:
            yield Link("libraries", "unchecked", f"needs {name} {floor}; no packages are locked")
        elif version := re.match(r"[0-9]{1,6}(?:\.[0-9]{1,6}){0,4}", installed.get(canonical_name(name), "")):
            yield from _at_least(name, Dotted(version[0]), floor)
        else:
            fix = f'add "{name}>={floor}" to python.packages'
            yield Link(
                question="libraries",
                reply="no",
                reason=f"it needs {name} {floor}, which is not installed",
                fix=fix,
            )


def _at_least(what: str, version: Dotted | None, floor: Dotted | None) -> Iterator[Link]:
    if floor is None:
        return
    if version is None:
        yield Link("libraries", "unchecked", f"needs {what} {floor}; its version is not given")
    elif not version.reaches(floor):
        yield Link(
            question="libraries",
            reply="no",
            reason=f"it needs {what} {floor}, not {version}",
            fix=f"use {what} {floor} or newer",
        )


def _build(case: Case) -> Iterator[Link]:
    if case.capability.needs_cuda_headers:
        yield from _cuda_headers(case)
    if case.capability.needs_compiler and not case.contents.compiler:
        reason = "Triton compiles a helper at run time, with a C compiler and Python's headers"
        fix = f'set build.torch_compile = true, or add "{case.capability.name}" to policy.capabilities'
        if case.contents.compiler is None:
            yield Link("build", "unchecked", f"{reason}; the image's contents are not given")
        else:
            yield Link(
                question="build", reply="no", reason=f"{reason}, and the image has no compiler", fix=fix
            )
    if case.stack.builds_extension and case.stack.arch_list and case.gpu:
        yield from _extension(case, case.stack.arch_list, case.gpu)
    if case.stack.torch or case.contents.without_torch or case.stack.builds_extension:
        yield Link("build", "yes", "nothing in the build turns it off")
    else:
        yield Link("build", "unchecked", "no build is given")


def _cuda_headers(case: Case) -> Iterator[Link]:
    reason = "it compiles C++ against CUDA's headers"
    if case.contents.cuda_headers is None:
        yield Link("build", "unchecked", f"{reason}; the image's contents are not given")
    elif not case.contents.cuda_headers:
        fix = f'add "{case.capability.name}" to policy.capabilities'
        yield Link(question="build", reply="no", reason=f"{reason}, and the image has none", fix=fix)


def _extension(case: Case, arch_list: str, gpu: Arch) -> Iterator[Link]:
    """Judge whether the extensions are compiled for a target that has the capability.

    Code sees the features of the target that it was compiled for, not those of the GPU.
    """
    capability = case.capability
    kind = capability.kernel_target or (capability.own.min_capability and "plain")
    if not (kind and capability.min_gpu and gpu >= capability.min_gpu.capability):
        return

    target = how_it_runs(expand(arch_list, case.torch, case.facts), gpu, None, case.facts).target
    if target and target.capability < capability.min_gpu.capability:
        reason = f"this GPU runs the extensions' code for {target}, which is compiled without it"
        yield Link(question="build", reply="no", reason=reason, fix=f"add {gpu} to build.arch_list")
    elif target and capability.min_gpu.kind and not target.kind:
        reason = f"it needs code compiled for {gpu}a, and the extensions have {target}"
        yield Link(question="build", reply="no", reason=reason, fix=f"add {gpu}a to build.arch_list")
    elif target and kind == "specific" and not target.kind:
        yield Link("build", "yes", f"torch has it; the extensions' own kernels would need the target {gpu}a")
    elif target:
        yield Link("build", "yes", f"the extensions are compiled for {target}")
