"""The states between two locks: each element as it was, as it will be, or at a stop on the way."""

from collections.abc import Iterator, Mapping

from envlock.model.bases import Base
from envlock.model.build_inputs import BuildInputs
from envlock.model.facts import Facts
from envlock.model.findings import Finding, verdict_of
from envlock.model.hardware import Gpu, Host
from envlock.model.lock import Lock
from envlock.model.spec import Policy, Spec
from envlock.model.spec.pools import Pool
from envlock.model.spec.python import TorchSpec
from envlock.model.stack import Compat
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted
from envlock.rules.driver import driver_floor
from envlock.rules.judge import findings_of
from envlock.rules.names.gpus import find_gpu
from envlock.rules.names.torch import published_builds
from envlock.rules.policy import policy_findings
from envlock.solver.arch_choice import choose_arch_list
from envlock.solver.bases import builders_for
from envlock.solver.search import distinct_hosts
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.elements import STACK_ELEMENTS, moves
from envlock.upgrade.package_changes import requirements_of
from envlock.upgrade.pool_changes import aligned, gpu_key

OLD = "old"
NEW = "new"
SHARED = "shared"
Position = str | TorchBuild | Dotted
State = Mapping[str, Position]
_LOOSEST_FIRST: tuple[Compat, ...] = ("forward", "minor", "strict")


class Route:
    """Builds the file and the lock of any state. An element that a state leaves out is as in the target."""

    def __init__(self, old: LockedSpec, new: LockedSpec, facts: Facts) -> None:
        new = new._replace(spec=new.spec._replace(name=old.spec.name))
        self.old = aligned(old, new)
        self.new = new
        self.facts = facts
        self.moves = {move.element: move for move in moves(self.old, new)}
        self._gpus: dict[str, Gpu] = {}
        self._causes = {
            change.name: move.element for move in self.moves.values() for change in move.changes + move.bound
        }

    def cause_of(self, package: str) -> str:
        """Return the element that a package moves with.

        Facts that differ for no known cause are torch's doing.
        """
        return self._causes.get(package, "torch")

    def bears_on_rules(self, element: str) -> bool:
        audited = {facts.name for side in (self.old, self.new) for facts in side.lock.audit}
        return element in STACK_ELEMENTS or any(self.cause_of(name) == element for name in audited)

    def stops(self, element: str) -> list[Position]:
        """Return where an element could rest on its way, the newest first."""
        old = self.old.lock
        new = self.new.lock
        if element == "gpu":
            return [SHARED] if self._pools({"gpu": SHARED})[0] else []
        if element == "python" and old.python and new.python:
            low, high = sorted((old.python[1], new.python[1]))
            return [Dotted(f"3.{minor}") for minor in range(high - 1, low, -1)]
        if element == "torch" and old.torch and new.torch and not self._pins_follow_torch():
            first, last = sorted((old.torch, new.torch))
            only_pypi = any(
                spec.torch and spec.torch.source == "pypi" for spec in (self.old.spec, self.new.spec)
            )
            builds = {
                (build.version.series, build.suffix): build
                for build in reversed(published_builds(new.platform, self.facts))
                if build.version and first <= build.version <= last and (build.on_pypi or not only_pypi)
            }
            ends = {lock.torch_build.label for lock in (old, new) if lock.torch_build}
            return [build for build in reversed(builds.values()) if build.label not in ends]
        return []

    def _pins_follow_torch(self) -> bool:
        before = requirements_of(self.old.spec)
        after = requirements_of(self.new.spec)
        return any(self._causes.get(name) == "torch" and before.get(name) != after[name] for name in after)

    def findings(self, state: State) -> list[Finding]:
        side = self.side(state)
        stack = side.stack._replace(hosts=distinct_hosts(side.lock.hosts))
        return list(policy_findings(side.spec, stack, self.facts))

    def side(self, state: State) -> LockedSpec:
        spec = self._spec(state)
        lock = self._lock(state)
        side = (
            self._with_builder(LockedSpec(spec, lock), state)
            if lock.builder
            else self._derived(LockedSpec(spec, lock))
        )
        origin = self._end(state, "image").lock if "image" in self.moves else self.old.lock
        return side._replace(lock=side.lock._replace(build=_inputs_for(side.lock, origin)))

    def _end(self, state: State, element: str) -> LockedSpec:
        return self.new if state.get(element, NEW) == NEW else self.old

    def _spec(self, state: State) -> Spec:
        image = self._end(state, "image").spec
        arch = self._end(state, "arch").spec.build
        torch = state.get("torch")
        python = state.get("python")
        wish = self._end(state, "torch").spec.torch
        if isinstance(torch, TorchBuild):
            wish = (wish or TorchSpec())._replace(version=f"=={torch.version}", suffix=torch.suffix)

        before = requirements_of(self.old.spec)
        after = requirements_of(self.new.spec)
        asked = {
            name: (after if self._end(state, self._causes.get(name, "")) is self.new else before).get(
                name, ()
            )
            for name in {**before, **after}
        }
        return self.old.spec._replace(
            pools=self._pools(state)[0],
            image=image.image,
            python=image.python._replace(
                version=python
                if isinstance(python, Dotted)
                else self._end(state, "python").spec.python.version,
                packages=_in_order_of(self.old.spec, asked),
            ),
            torch=wish,
            build=image.build._replace(
                arch_list=arch.arch_list,
                arch_policy=arch.arch_policy,
                builder=self._end(state, self._builder_element).spec.build.builder,
            ),
            policy=self._policy(state),
            capabilities={**self.old.spec.capabilities, **self.new.spec.capabilities},
        )

    @property
    def _builder_element(self) -> str:
        both = self.old.lock.builder and self.new.lock.builder
        return "torch" if both and "torch" in self.moves else "image"

    def _policy(self, state: State) -> Policy:
        """Return the policy of a state. On the way, that is only what both ends ask for."""
        old = self.old.spec.policy
        new = self.new.spec.policy
        if all(position == NEW for position in state.values()):
            return new
        compat = min(old.compat, new.compat, key=_LOOSEST_FIRST.index)
        return Policy(compat, tuple(name for name in old.capabilities if name in new.capabilities))

    def _pools(self, state: State) -> tuple[tuple[Pool, ...], tuple[Host, ...]]:
        """Return the pools of a state in the present file's order, each with its other keys as they are
        there.
        """
        before, after = ({pool.name: pool for pool in side.spec.pools} for side in (self.old, self.new))
        side = self._end(state, "gpu") if "gpu" in self.moves else self.old
        gpus = {pool.name: pool.gpus for pool in side.spec.pools}
        if state.get("gpu") == SHARED:
            staying = {(pool.name, gpu_key(gpu)) for pool in after.values() for gpu in pool.gpus}
            gpus = {
                name: tuple(g for g in each if (name, gpu_key(g)) in staying) for name, each in gpus.items()
            }

        dated = {**before, **after} if self._end(state, "driver") is self.new else {**after, **before}
        pools = tuple(
            before.get(name, pool)._replace(gpus=gpus[name], driver=dated[name].driver)
            for name, pool in {**before, **after}.items()
            if gpus.get(name)
        )
        return pools, tuple(
            Host(self._gpu(g), p.driver, p.name) for p in pools for g in dict.fromkeys(p.gpus)
        )

    def _gpu(self, name: str) -> Gpu:
        if name not in self._gpus:
            self._gpus[name] = find_gpu(name, self.facts)
        return self._gpus[name]

    def _lock(self, state: State) -> Lock:
        old = self.old.lock
        new = self.new.lock
        # What does not move keeps the present lock's facts: an unsolved target lacks digests.
        lock, torch, python = (
            self._end(state, name).lock if name in self.moves else old
            for name in ("image", "torch", "python")
        )

        def end_of(package: str) -> Lock:
            return self._end(state, self.cause_of(package)).lock

        packages = {name: end_of(name).packages.get(name) for name in {**old.packages, **new.packages}}
        if old.stack_only or new.stack_only:
            packages = {}
        lock = lock._replace(
            hosts=self._pools(state)[1],
            torch=torch.torch,
            suffix=torch.suffix,
            wheel=torch.wheel,
            python=position if isinstance(position := state.get("python"), Dotted) else python.python,
            builder=lock.builder and self._end(state, self._builder_element).lock.builder,
            stack_only=old.stack_only or new.stack_only,
            audit=tuple(dict.fromkeys(f for end in (old, new) for f in end.audit if end_of(f.name) is end)),
            packages={name: package for name, package in packages.items() if package},
        )
        return lock.with_torch(build) if isinstance(build := state.get("torch"), TorchBuild) else lock

    def _with_builder(self, side: LockedSpec, state: State) -> LockedSpec:
        """Return the side with a build stage that fits it.

        Between the ends, the build stage follows both the base's distro and torch's CUDA.
        """
        settled = {state[element] for element in ("image", "torch") if element in state}
        if side.spec.build.builder or settled in (set(), {OLD}, {NEW}):
            return self._derived(side)
        fitting = (
            each for each in self._builds(side) if verdict_of(findings_of(each.stack, self.facts)) != "fails"
        )
        return next(fitting, self._derived(side))

    def _builds(self, side: LockedSpec) -> Iterator[LockedSpec]:
        builders: list[Base] = builders_for(side.spec, side.stack, self.facts)
        for builder in builders[:4]:
            yield self._derived(side._replace(lock=side.lock._replace(builder=builder)))

    def _derived(self, side: LockedSpec) -> LockedSpec:
        arch_list = choose_arch_list(side.spec.build, side.stack, self.facts)
        floor = driver_floor(side.stack, self.facts) or side.lock.driver_floor
        return side._replace(lock=side.lock._replace(arch_list=arch_list, driver_floor=floor))


def _inputs_for(lock: Lock, origin: Lock) -> BuildInputs:
    """Return the build inputs that were pinned for `origin`, less those that are for another Python or
    builder.
    """
    if lock.python != origin.python:
        return BuildInputs(origin.build.uv, pending=True)
    if lock.builder != origin.builder:
        return origin.build._replace(
            chosen_for="", builder_python=None, builder_apt_wanted=(), builder_apt=()
        )
    return origin.build


def _in_order_of(spec: Spec, asked: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Return the file's own list where it means the same, so that nothing is rewritten for nothing."""
    wanted = [requirement for requirements in asked.values() for requirement in requirements]
    is_wanted = set(wanted)
    staying = [requirement for requirement in spec.python.packages if requirement in is_wanted]
    return tuple(dict.fromkeys([*staying, *wanted]))
