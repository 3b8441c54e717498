"""An upgrade as steps: what each moves, what an operator does, how it is proven and how it is undone."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from envlock.model.direct import is_direct
from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.packages import PackageFacts
from envlock.model.spec import Spec
from envlock.model.wording import all_of
from envlock.rules.packages.base_needs import base_needs
from envlock.rules.packages.known import describe_package, releases_of
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.consequences import SizeEstimate
from envlock.upgrade.diff import Diff, diff_sides
from envlock.upgrade.elements import STACK_ELEMENTS, torch_label
from envlock.upgrade.plan.search import objections, order
from envlock.upgrade.plan.states import NEW, Route, State


class Step(NamedTuple):
    """`why_together` is empty unless several elements move. `stopover`: the element moves again later."""

    number: int
    elements: tuple[str, ...]
    why_together: tuple[str, ...]
    stopover: bool
    diff: Diff
    on_hosts: tuple[str, ...]
    validate: tuple[str, ...]
    rollback_point: str


class Leg(NamedTuple):
    """A step, the state that it leads to, and that state with every package moved too."""

    step: Step
    after: LockedSpec
    with_packages: Callable[[], LockedSpec]


def gpu_packages(spec: Spec, facts: Facts) -> tuple[PackageFacts, ...]:
    """Return the file's requirements that the catalog knows to be tied to a torch or a CUDA."""
    if not spec.python.packages:
        return ()
    described = (
        describe_package(requirement, facts)
        for requirement in spec.python.packages
        if not is_direct(requirement)
    )
    return tuple(each for each in described if any(r.torch or r.cuda for r in releases_of(each, facts)))


def without_packages(side: LockedSpec, facts: Facts) -> LockedSpec:
    """Return the stack alone.

    A stack is solved for no package, so those that ask more of its base are left out.
    """
    known = tuple(each for each in gpu_packages(side.spec, facts) if base_needs((each,)).variant == "base")
    return side._replace(lock=side.lock._replace(stack_only=True, packages={}, audit=known))


def legs(old: LockedSpec, new: LockedSpec, facts: Facts, estimate: SizeEstimate) -> list[Leg]:
    route = Route(old, new, facts)
    states = order(route)
    sides = [route.side(state) for state in states]
    lasting = {finding.code for finding in route.findings(states[-1])}
    found = []
    for number, ((start, end), (before, after)) in enumerate(
        zip(pairwise(states), pairwise(sides), strict=True), 1
    ):
        elements = tuple(name for name in end if end[name] != start[name])
        diff = diff_sides(
            before, after, facts, estimate, (f"step {number - 1}" if number > 1 else "now", f"step {number}")
        )
        diff = diff._replace(findings=tuple(f if f.code in lasting else _passing(f) for f in diff.findings))
        step = Step(
            number=number,
            elements=elements,
            why_together=tuple(_why_together(route, start, end, elements)),
            stopover=any(end[name] != NEW for name in elements),
            diff=diff,
            on_hosts=tuple(_on_hosts(elements, diff)),
            validate=_validation(elements),
            rollback_point=_point_name(elements[0], after),
        )
        packages = {name: NEW for name in end if name not in STACK_ELEMENTS}
        found.append(Leg(step, after, partial(route.side, {**end, **packages})))
    return found


def _passing(finding: Finding) -> Finding:
    return finding._replace(message=f"until a later step, {finding.message}", fix=None)


def _why_together(route: Route, start: State, end: State, elements: tuple[str, ...]) -> Iterator[str]:
    for name in elements if len(elements) > 1 else ():
        if problems := objections(route, {**start, name: end[name]}):
            pool = f"pool {problems[0].pool}: " if problems[0].pool else ""
            yield f"with {name} alone, {pool}{problems[0].message}"


def _on_hosts(elements: tuple[str, ...], diff: Diff) -> Iterator[str]:
    moves = {move.element: move.changes for move in diff.changes}
    pools: dict[str, list[str]] = {}
    for change in moves.get("driver", ()):
        if change.new:
            pools.setdefault(change.new, []).append(change.name)

    for driver, names in pools.items():
        if len(elements) == 1:
            how = "one host first; the image runs on both drivers meanwhile"
        else:
            how = "draining each host, which must get the new image with the new driver"
        yield f"install driver {driver} on {all_of(names)}, {how}"
    if any(consequence.kind in ("pool-lost", "pool-removed") for consequence in diff.consequences):
        yield "keep the hosts that leave the file on the image that they have, or retire them"


def _validation(elements: tuple[str, ...]) -> tuple[str, ...]:
    prove = ("envlock validate", "envlock promote canary", "envlock promote pool", "envlock promote fleet")
    return prove if elements == ("driver",) else ("envlock build", *prove)


def _point_name(element: str, after: LockedSpec) -> str:
    """Name a step's rollback point, as in before-torch-2.11.0-cu130, alike whenever the plan is made."""
    lock = after.lock
    package = lock.packages.get(element)
    values = {
        "driver": max((host.driver.major for host in lock.hosts if host.driver), default=None),
        "image": lock.base.cuda,
        "torch": torch_label(lock),
        "python": lock.python,
    }
    value = values.get(element, package.version if package else None)
    words = re.findall(r"[A-Za-z0-9]+(?:\.[A-Za-z0-9]+)*", f"before {element} {value or ''}")
    return "-".join(words)[:70].rstrip(".-")
