"""Working out a project's new lock. Nothing is written here."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from envlock.catalog.age import check_age
from envlock.lockfile.document import Document
from envlock.locking.base_pins import BasePins, is_pinned
from envlock.model.errors import CannotTell, InputError, Refusal, suggest
from envlock.model.findings import Finding, in_order, verdict_of, warning
from envlock.model.identity import inputs_digest
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.model.spec import Spec
from envlock.model.spec.pools import Pool
from envlock.model.spec.python import requirement_name
from envlock.model.stack import Stack
from envlock.project import Project
from envlock.rules.driver import driver_floor
from envlock.rules.judge import findings_of
from envlock.rules.names.torch import never_built
from envlock.solver.keeping import candidates
from envlock.solver.passed_over import PassedOver, passed_over
from envlock.solver.search import Keep
from envlock.solver.wishes import is_pinned as torch_is_pinned
from envlock.solver.wishes import platform_of, torch_objection
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings

ELEMENTS = ("all", "gpu", "driver", "image", "torch", "python", "arch", "uv")


class Relocked(NamedTuple):
    document: Document
    findings: tuple[Finding, ...]
    passed_over: tuple[PassedOver, ...]


def relock(
    project: Project,
    *,
    upgrade: Collection[str] = (),
    stack_only: bool = False,
    no_registry: bool = False,
    resolver: str = "uv",
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Relocked:
    """The project's document with a lock that passes the rules, or `Refusal`."""
    freed = frozenset(_element(name, project) for name in upgrade)
    run = _Relock(project, freed, stack_only, no_registry, resolver, settings or load_settings(), progress)
    lock = run.stack_lock() if stack_only else run.full_lock()
    solved = Project(project.path, project.document.with_lock(lock))
    solved.facts = run.facts
    age = (finding._replace(severity="note") for finding in check_age(project.facts))
    findings = in_order([*solved.judge(), *run.pins.findings, *run.findings, *age])
    if verdict_of(findings) == "fails":
        raise Refusal(*findings)
    return Relocked(solved.document, findings, run.newer_builds(lock))


def _element(name: str, project: Project) -> str:
    lock, element = project.document.lock, canonical_name(name.strip())
    known = [
        *ELEMENTS,
        *(lock.packages if lock else ()),
        *map(requirement_name, project.spec.python.packages),
    ]
    known += [source.name for source in lock.extensions.sources] if lock else []
    if element not in known:
        raise InputError(f"{name!r} is no element and no locked package", suggest(element, known[:200]))
    return element


class _Relock:
    def __init__(
        self,
        project: Project,
        upgrade: frozenset[str],
        offline: bool,
        no_registry: bool,
        resolver: str,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self.project, self.spec, self.previous = project, project.spec, project.document.lock
        self.upgrade, self.no_registry, self.resolver = upgrade, no_registry, resolver
        self.settings, self.progress = settings, progress
        self.facts = project.facts
        self.findings: list[Finding] = []
        self.package_reasons: tuple[str, ...] = ()
        _check_policy(project)
        self.pins = BasePins(project, settings, progress, offline=offline, no_registry=no_registry)
        self._learn_pinned_torch(offline)
        self.own = self.pins.own_images(self.facts, upgrade)

    def _learn_pinned_torch(self, offline: bool) -> None:
        """A pinned torch that the catalog lacks is known from the lock, or else read from its wheel."""
        wish, platform = self.spec.torch, platform_of(self.spec, self.project.hosts)
        if not (wish and torch_is_pinned(wish)):
            return
        locked = self.previous.torch_build if self.previous else None
        same_release = wish._replace(suffix=None, source="any")
        listed = [build for build in self.facts.torch_builds if not torch_objection(same_release, build)]
        as_asked = [build._replace(suffix=wish.suffix, platform=platform) for build in listed]
        known = any(wish.suffix in (None, b.suffix) and b.platform == platform for b in listed)
        if known or (listed and not wish.suffix) or any(never_built(b, self.facts) for b in as_asked):
            return
        if locked and not torch_objection(wish, locked):
            self.facts = self.facts.knowing([locked])
        elif offline:
            name = f"torch{wish.version}" + (f"+{wish.suffix}" if wish.suffix else "")
            fix = "solve without --stack-only to read it from its wheel, or run `envlock catalog update`"
            raise CannotTell(f"{self.project.document.where('torch')}: {name} is not in the catalog", fix)
        else:
            from envlock.catalog.update.torch import learn_torch

            options = wish.version, wish.suffix, platform, self.settings
            learned = learn_torch(*options, pypi_only=wish.source == "pypi", progress=self.progress)
            self.facts = self.facts.knowing(learned)

    def _candidates(self, fixed: Keep) -> Iterator[Stack]:
        """At least one, or `NoSolution`."""
        hosts = self.project.hosts
        found = candidates(self.spec, hosts, self.facts, self.previous, self.upgrade, fixed)
        if first := next(found, None):
            return chain([first], found)
        from envlock.solver.conflicts import no_solution
        from envlock.solver.edits import Problem

        for image in filter(None, (fixed.base, fixed.builder)):
            alone = Stack(platform=platform_of(self.spec, hosts), base=image)
            if errors := [f for f in findings_of(alone, self.facts) if f.severity == "error"]:
                raise Refusal(*errors)
        if fixed.packages:
            bare = next(self._candidates(fixed._replace(packages=())))
            raise Refusal(*in_order(findings_of(bare._replace(packages=fixed.packages), self.facts)))
        fixed = fixed._replace(torch=None, python=None)
        raise no_solution(self.project.document, Problem(self.spec, hosts, self.facts, fixed))

    def stack_lock(self) -> Lock:
        """Locked packages survive a change of the pools that moves nothing else."""
        previous = self.previous
        lock = self._lock_of(next(self._candidates(self.own)))._replace(stack_only=True)
        if previous is None or previous.stack_only:
            return lock
        if inputs_digest(self.spec._replace(pools=_pools_of(previous))) == previous.inputs:
            held = self.own._replace(packages=previous.audit)
            found = next(candidates(self.spec, lock.hosts, self.facts, previous, self.upgrade, held), None)
            kept = previous._replace(inputs=lock.inputs, hosts=lock.hosts)
            if found and kept.stack(self.spec)._replace(arch_list_unused=False) == found:
                return kept._replace(driver_floor=self._lock_of(found).driver_floor)
        message = "the locked packages no longer fit, and have been dropped"
        self.findings.append(warning("packages-dropped", "python", message, "solve without --stack-only"))
        return lock

    def full_lock(self) -> Lock:
        from envlock.locking.inputs import lock_build_inputs
        from envlock.locking.packages import choose_packages

        project, previous, settings, progress = self.project, self.previous, self.settings, self.progress
        spec = self._with_extension_requirements()
        stack = None
        while stack is None:
            choice = choose_packages(
                spec,
                self._candidates(self.own),
                self.facts,
                previous=previous,
                upgrade=self.upgrade,
                resolver=self.resolver,
                settings=settings,
                progress=progress,
            )
            stack = self._on_real_images(choice.stack)
        self.findings += choice.findings
        self.package_reasons = choice.passed_over
        requested = tuple(sorted(set(self.spec.python.packages)))
        lock = self._lock_of(stack)._replace(requested=requested, packages=choice.packages)
        if self.spec.build.extensions:
            from envlock.locking.extensions import lock_extensions

            lock, findings = lock_extensions(
                project, lock, previous, settings, progress, upgrade=self.upgrade
            )
            self.findings += findings
        lock, findings = lock_build_inputs(
            project, lock, previous, settings, progress, no_registry=self.no_registry, upgrade=self.upgrade
        )
        self.findings += [*findings, *self._health(lock)]
        return lock

    def _with_extension_requirements(self) -> Spec:
        spec = self.spec
        if not spec.build.extensions:
            return spec
        from envlock.locking.extensions import extension_requirements

        needed = extension_requirements(
            self.project, self.previous, self.upgrade, self.settings, self.progress
        )
        return spec._replace(python=spec.python._replace(packages=(*spec.python.packages, *needed)))

    def _on_real_images(self, chosen: Stack) -> Stack | None:
        """The stack on pinned images that suit its packages. None if one is not as the catalog said."""
        torch = chosen.torch._replace(published="yes") if chosen.torch else None
        torch = chosen.torch if chosen.torch and chosen.torch.published == "matrix" else torch
        stack = next(
            self._candidates(self.own._replace(torch=torch, python=chosen.python, packages=chosen.packages))
        )
        base, builder = (image and self.pins.read(image, self.facts) for image in (stack.base, stack.builder))
        real = stack._replace(base=base, builder=builder)
        news = [image for image in (base, builder) if image and image not in (stack.base, stack.builder)]
        other_python = base and base.python and base.python.series != stack.python
        if not news or (not other_python and verdict_of(findings_of(real, self.facts)) == "works"):
            return real
        self.facts = self.facts.knowing(news)
        if self.previous:
            self.previous = self.previous.with_base(self.pins.read(self.previous.base_facts, self.facts))
            builder = self.previous.builder
            self.previous = self.previous._replace(builder=builder and self.pins.read(builder, self.facts))
        return None

    def _health(self, lock: Lock) -> tuple[Finding, ...]:
        """What has become of a base that was pinned by an earlier solve."""
        if not is_pinned(lock.base_facts) or self.pins.was_read(lock.base_facts):
            return ()
        from envlock.locking.bases import base_health, base_life

        if self.no_registry and not lock.base.local_id:
            return base_life(lock, self.facts)
        return base_health(lock, self.facts, self.settings)

    def _lock_of(self, stack: Stack) -> Lock:
        assert stack.base
        floor = driver_floor(stack, self.facts)
        if floor is None:
            fix = "set image.cuda, or add the CUDA release to the catalog's cuda_minor_compat table"
            raise CannotTell("nothing tells which driver this image needs", fix)
        lock = Lock(
            inputs=inputs_digest(self.spec),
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

    def newer_builds(self, lock: Lock) -> tuple[PassedOver, ...]:
        held = self.previous and self.previous.torch == lock.torch and not {"torch", "all"} & self.upgrade
        otherwise = "; ".join(self.package_reasons[:2]) or "the packages do not allow it"
        if held:
            otherwise = f"{lock.torch} is locked; `envlock solve --upgrade torch` frees it"
        return passed_over(self.spec, lock.stack(self.spec), self.facts, otherwise)


def _check_policy(project: Project) -> None:
    if project.spec.policy.capabilities:
        from envlock.rules.capabilities.check import required_capabilities

        try:
            required_capabilities(project.spec, project.facts)
        except InputError as problem:
            raise project.document.invalid(("policy", "capabilities"), problem.message, problem.fix) from None


def _pools_of(lock: Lock) -> tuple[Pool, ...]:
    pools: dict[str, Pool] = {}
    for host in lock.hosts:
        pool = pools.get(host.pool or "", Pool((), host.pool or "", host.driver))
        pools[pool.name] = pool._replace(gpus=(*pool.gpus, host.gpu.name) if host.gpu else pool.gpus)
    return tuple(pools.values())
