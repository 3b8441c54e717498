"""The stacks that satisfy the file and pass the rules, best first."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from envlock.model.bases import Base
from envlock.model.facts import Facts
from envlock.model.findings import Verdict, verdict_of
from envlock.model.hardware import Gpu, Host
from envlock.model.packages import PackageFacts
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.rules.driver_reach import reports_at_least
from envlock.rules.framework import torch_run
from envlock.rules.image import check_compat_driver, check_gate
from envlock.rules.policy import policy_findings
from envlock.solver.arch_choice import choose_arch_list
from envlock.solver.bases import bases_for, builders_for, wanted_cuda
from envlock.solver.wishes import (
    base_fits,
    compiles_own_code,
    declared_base,
    is_name_of,
    platform_of,
    torch_objection,
    wanted_builds,
)

DEFAULT_PYTHON = Dotted("3.12")


class HeldElements(NamedTuple):
    """Elements to hold fixed. There is no solution if one of them goes against the file.

    `compiles` says that a package has CUDA code to compile, so the stack needs a builder.
    `pythons` are those that the team's code allows, if it limits them.
    """

    torch: TorchBuild | None = None
    base: Base | None = None
    builder: Base | None = None
    python: Dotted | None = None
    arch_list: str | None = None
    packages: tuple[PackageFacts, ...] = ()
    compiles: bool = False
    pythons: tuple[Dotted, ...] | None = None


FREE = HeldElements()


def solutions(
    spec: Spec, hosts: Sequence[Host], facts: Facts, keep: HeldElements = FREE, *, doubtful: bool = True
) -> Iterator[Stack]:
    """Yield one stack for each torch build that has any, or with no torch, for each CUDA major.

    Those that work come first. Then come those whose base has another CUDA major than the wheel because the
    file asks for such a base, and last, if `doubtful`, those for which a deciding fact is missing.
    """
    search = _Search(spec, hosts, facts, keep)
    other_major = []
    unknown = []
    for stack, verdict in search.each():
        whole = stack._replace(hosts=tuple(hosts))
        if verdict == "unknown":
            unknown.append(whole)
        elif search.leaves_wheels_major(stack):
            other_major.append(whole)
        else:
            yield whole

    yield from other_major
    if doubtful:
        yield from unknown


def distinct_hosts(hosts: Sequence[Host]) -> tuple[Host, ...]:
    """Return the first host of each kind that the rules can tell apart."""
    first: dict[Host, Host] = {}
    for host in hosts:
        first.setdefault(kind_of(host), host)
    return tuple(first.values())


def kind_of(host: Host) -> Host:
    """Return the host without the names of its pool and its GPU, which no rule reads."""
    return Host(gpu=_unnamed(host.gpu), driver=host.driver)


@cache
def _unnamed(gpu: Gpu | None) -> Gpu | None:
    return gpu and gpu._replace(name="")


class _Search:
    def __init__(self, spec: Spec, hosts: Sequence[Host], facts: Facts, keep: HeldElements) -> None:
        self.spec = spec
        self.facts = facts
        self.keep = keep
        self.start = Stack(
            hosts=distinct_hosts(hosts),
            platform=platform_of(spec, hosts),
            python=keep.python or spec.python.version,
            packages=keep.packages,
            compat=spec.policy.compat,
        )
        self._starts_on: dict[Base, bool] = {}
        self._ranked: dict[tuple[Dotted, int | None], list[Base]] = {}

    def each(self) -> Iterator[tuple[Stack, Verdict]]:
        if not self._keep_fits():
            return
        for stack, majors in self._without_images():
            if found := self._complete(stack, majors):
                yield found

    def leaves_wheels_major(self, stack: Stack) -> bool:
        """Say whether the file's own wishes for the base put it in another CUDA major than the wheel."""
        image = self.spec.image
        return (self.keep.base is None or bool(image.base or image.cuda)) and not _same_major(stack)

    def _keep_fits(self) -> bool:
        spec = self.spec
        keep = self.keep
        python = self.start.python
        return not (
            (keep.base and not base_fits(spec.image, keep.base))
            or (keep.builder and spec.build.builder and not is_name_of(spec.build.builder, keep.builder))
            or (keep.python and spec.python.version not in (None, keep.python))
            or (python and keep.pythons is not None and python not in keep.pythons)
            or keep.pythons == ()
            or (keep.torch and (not spec.torch or torch_objection(spec.torch, keep.torch)))
            or (keep.torch and keep.torch.platform != self.start.platform)
        )

    def _without_images(self) -> Iterator[tuple[Stack, tuple[int | None, ...]]]:
        """Yield each stack without its images, and the CUDA majors in which to look for those."""
        start = self.start
        facts = self.facts
        if not self.spec.torch:
            if self.keep.base or self.spec.image.base or any(package.cuda for package in start.packages):
                yield start, (wanted_cuda(start, facts).major, None)
            else:
                yield from ((start, (major,)) for major in sorted(facts.cuda_floors, reverse=True))
            return

        builds = (
            [self.keep.torch] if self.keep.torch else wanted_builds(self.spec.torch, start.platform, facts)
        )
        for stack in sorted((start._replace(torch=build) for build in builds), key=self._preference):
            yield stack, (wanted_cuda(stack, facts).major, None)

    def _preference(self, stack: Stack) -> tuple[object, ...]:
        torch = stack.torch
        facts = self.facts
        assert torch and torch.version
        cuda = torch.cuda or Dotted("0")
        runs = (torch_run(stack, host, facts) for host in stack.hosts if torch.ptx)
        needs_ptx = any(run and run.mode == "ptx" for run in runs)
        drivers = [host.driver for host in stack.hosts if host.driver]
        needs_compat = bool(drivers) and not reports_at_least(min(drivers), cuda, facts)
        return needs_ptx, [-n for n in torch.version], needs_compat, not torch.on_pypi, [-n for n in cuda]

    def _verdict(self, stack: Stack) -> Verdict:
        return verdict_of(policy_findings(self.spec, stack, self.facts))

    def _at_best(self, stack: Stack) -> Verdict:
        """Return the verdict that the stack would get on the best of images.

        A base's compat driver can make up for an old driver.
        """
        if stack.compat == "forward":
            stack = stack._replace(hosts=tuple(host._replace(driver=None) for host in stack.hosts))
        if self.spec.build.arch_list or self.spec.build.arch_policy == "single":
            stack = self._with_arch_list(stack)
        return self._verdict(stack)

    def _complete(self, stack: Stack, majors: tuple[int | None, ...]) -> tuple[Stack, Verdict] | None:
        """Return the first whole stack that is as good as one can be, else the first that does not fail."""
        best = self._at_best(stack)
        doubtful = None
        for whole in self._with_images(stack, majors) if best != "fails" else ():
            verdict = self._verdict(whole)
            if verdict in ("works", best):
                return whole, verdict
            if verdict == "unknown" and doubtful is None:
                doubtful = whole, verdict
        return doubtful

    def _with_images(self, stack: Stack, majors: tuple[int | None, ...]) -> Iterator[Stack]:
        tried = set()
        for base in filter(self._starts, self._bases(stack, majors)):
            python = stack.python or _python_for(stack.torch, base, self.keep.pythons)
            based = stack._replace(base=base, python=python)
            if not (self.keep.compiles or compiles_own_code(self.spec)):
                yield self._with_arch_list(based)
            elif _same_major(based) and (verdict := self._verdict(based)) != "fails":
                keep = self.keep.builder
                for builder in (
                    [keep] if keep else _distinct_images(builders_for(self.spec, based, self.facts))
                ):
                    # The base bears on a builder only through its compat driver, which compiles the PTX.
                    trial = builder, verdict, base.cuda if stack.compat == "forward" else None
                    if trial not in tried:
                        tried.add(trial)
                        yield self._with_arch_list(based._replace(builds_extension=True, builder=builder))

    def _with_arch_list(self, stack: Stack) -> Stack:
        chosen = self.keep.arch_list or choose_arch_list(self.spec.build, stack, self.facts)
        return stack._replace(arch_list=chosen)

    def _bases(self, stack: Stack, majors: tuple[int | None, ...]) -> Iterator[Base]:
        image = self.spec.image
        if self.keep.base:
            yield self.keep.base
        elif image.base:
            yield declared_base(image.base, image, stack.platform, self.facts)
        else:
            for major in majors:
                key = wanted_cuda(stack, self.facts), major
                if key not in self._ranked:
                    self._ranked[key] = list(_distinct_images(bases_for(self.spec, stack, self.facts, major)))
                if bases := self._ranked[key]:
                    yield from bases
                    return

    def _starts(self, base: Base) -> bool:
        """Say whether the base can start on every host. The wheel has no say in that, so it is asked once."""
        if base not in self._starts_on:
            stack = self.start._replace(base=base)
            rules = (check_gate, check_compat_driver)
            findings = (f for host in stack.hosts for rule in rules for f in rule(stack, host, self.facts))
            self._starts_on[base] = verdict_of(findings) != "fails"
        return self._starts_on[base]


def _same_major(stack: Stack) -> bool:
    base = stack.base
    torch = stack.torch
    return not (base and base.cuda and torch and torch.cuda) or base.cuda.major == torch.cuda.major


def _distinct_images(images: Iterable[Base]) -> Iterator[Base]:
    """Yield the first of each kind that the rules can tell apart."""
    seen = set()
    for image in images:
        kind = image.cuda and image.cuda.series, image.distro, image.gates, image.compat
        if kind not in seen:
            seen.add(kind)
            yield image


def _python_for(torch: TorchBuild | None, base: Base, allowed: tuple[Dotted, ...] | None) -> Dotted:
    """Return the base's own Python if torch and the team's code take it, else the nearest to the default."""
    offered = torch.pythons if torch else None
    if allowed:
        # If torch has a wheel for none of them, the rules refuse the stack.
        offered = tuple(python for python in allowed if offered is None or python in offered) or allowed

    if base.python and (offered is None or base.python.series in offered):
        return base.python.series
    return min(offered or (DEFAULT_PYTHON,), key=lambda python: abs(python[1] - DEFAULT_PYTHON[1]))
