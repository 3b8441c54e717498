"""The stacks that one solve may choose from, nearest to the lock first."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.model.bases import Base
from envlock.model.errors import CannotTell, Refusal
from envlock.model.findings import error, in_order
from envlock.model.hardware import Platform
from envlock.model.identity import inputs_digest
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.wording import listed
from envlock.project import Project
from envlock.project.stated import read_stated
from envlock.requirements.terms import no_python
from envlock.rules.driver import driver_floor
from envlock.rules.judge import findings_of
from envlock.solver.conflicts import no_solution
from envlock.solver.edits import Problem
from envlock.solver.keeping import candidates
from envlock.solver.search import HeldElements
from envlock.solver.wishes import platform_of


class StackSearch(NamedTuple):
    """`previous` is the lock to stay near. `fixed` holds what is not the solver's to choose.

    `spec` is the project's, with its wish for torch narrowed by the requirements in `narrowed_by`.
    """

    project: Project
    spec: Spec
    facts: Catalog
    previous: Lock | None
    upgrade: frozenset[str]
    fixed: HeldElements
    narrowed_by: tuple[str, ...] = ()

    @property
    def platform(self) -> Platform:
        return platform_of(self.spec, self.project.hosts)

    def holding(self, fixed: HeldElements) -> "StackSearch":
        return self._replace(fixed=fixed)

    def possible(self) -> Iterator[Stack]:
        """Yield the solutions, which may be none."""
        return candidates(self.spec, self.project.hosts, self.facts, self.previous, self.upgrade, self.fixed)

    def all(self) -> Iterator[Stack]:
        """Yield the solutions, or raise the refusal that says why there is none."""
        found = self.possible()
        first = next(found, None)
        if first is None:
            raise self._refusal()
        return chain([first], found)

    def best(self) -> Stack:
        return next(self.all())

    def knowing(self, images: list[Base]) -> "StackSearch":
        """Return the search with images as they really are, in place of what was assumed of them."""
        real = {image.image: image for image in images}
        previous = self.previous
        if previous:
            previous = previous.with_base(real.get(previous.base_image, previous.base_facts))
        if previous and previous.builder:
            previous = previous._replace(builder=real.get(previous.builder.image, previous.builder))
        return self._replace(facts=self.facts.knowing(images), previous=previous)

    def lock_of(self, stack: Stack) -> Lock:
        """Return the lock of a stack, with no packages yet."""
        assert stack.base
        floor = driver_floor(stack, self.facts)
        if floor is None:
            fix = "set image.cuda, or add the CUDA release to the catalog's cuda_minor_compat table"
            raise CannotTell(
                "the image's CUDA version is unknown, so envlock cannot tell which host driver it needs", fix
            )

        lock = Lock(
            inputs=inputs_digest(self.project.spec),
            stated=read_stated(self.project).digest,
            driver_floor=floor,
            base_image=stack.base.image,
            platform=stack.platform,
            python=stack.python,
            arch_list=stack.arch_list,
            hosts=stack.hosts,
            builder=stack.builder,
            audit=stack.packages,
        ).with_base(stack.base)
        return lock.with_torch(stack.torch) if stack.torch else lock

    def _refusal(self) -> Refusal:
        """Blame a team's own image if it fails alone, else the packages, else the file's wishes."""
        fixed = self.fixed
        for image in filter(None, (fixed.base, fixed.builder)):
            findings = findings_of(Stack(platform=self.platform, base=image), self.facts)
            if errors := [finding for finding in findings if finding.severity == "error"]:
                return Refusal(*errors)

        any_python = self.holding(fixed._replace(pythons=None))
        if fixed.pythons is not None and (stack := next(any_python.possible(), None)):
            return Refusal(no_python(read_stated(self.project).pythons, self.spec.python.version, stack))

        if fixed.compiles and next(self.holding(fixed._replace(compiles=False)).possible(), None):
            message = (
                "a package has CUDA code to compile, and no image with nvcc suits this torch and these pools"
            )
            return Refusal(error("no-nvcc", "toolkit", message, "name one of your own in build.builder"))
        if fixed.packages:
            bare = self.holding(fixed._replace(packages=())).best()
            return Refusal(*in_order(findings_of(bare._replace(packages=fixed.packages), self.facts)))

        free = fixed._replace(torch=None, python=None, pythons=None)
        problem = Problem(self.project.spec, self.project.hosts, self.facts, free)
        if self.narrowed_by and (otherwise := problem.best(doubtful=True)) and otherwise.torch:
            message = f"no build of torch both runs on the pools and satisfies {listed(self.narrowed_by)}"
            fix = f"loosen that: without it, the pools get torch {otherwise.torch.label}"
            return Refusal(error("no-solution", "framework", message, fix))
        return no_solution(self.project.document, problem)
