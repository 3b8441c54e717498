"""For each element of the stack: the newest possible, the newest there is, and what stands between."""

from collections.abc import Iterator
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.judge import findings_of
from envlock.rules.names.torch import published_builds
from envlock.solver.keeping import candidates
from envlock.solver.passed_over import PassedOver, passed_over
from envlock.solver.search import HeldElements
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.consequences import first_error
from envlock.upgrade.plan.steps import without_packages


class Update(NamedTuple):
    """`possible` is what upgrading this element alone gives. None means that it is not known."""

    element: str
    locked: str | None
    possible: str | None
    newest: str | None
    held_by: str | None = None
    pool: str | None = None


def _text(version: Dotted | None) -> str | None:
    return str(version) if version else None


def upgraded(side: LockedSpec, element: str, facts: Facts) -> Stack:
    """Return the stack that `solve --upgrade ELEMENT` would try first."""
    spec, lock = side
    fixed = HeldElements(
        base=lock.base_facts if spec.image.base else None,
        builder=lock.builder if spec.build.builder else None,
        packages=without_packages(side, facts).lock.audit if element == "torch" else lock.audit,
    )
    return next(candidates(spec, lock.hosts, facts, lock, {element}, fixed), side.stack)


def driver_updates(side: LockedSpec, facts: Facts) -> Iterator[Update]:
    pools: dict[str | None, list[Host]] = {}
    for host in side.lock.hosts:
        pools.setdefault(host.pool, []).append(host)
    stack = side.stack
    branches = [Dotted(str(each.branch)) for each in reversed(facts.driver_branches)]

    def objection(hosts: list[Host], driver: Dotted) -> str | None:
        problems = (first_error(stack, host._replace(driver=driver), facts) for host in hosts)
        return next((problem.message for problem in problems if problem), None)

    for pool, hosts in pools.items():
        now = hosts[0].driver
        later = [branch for branch in branches if now is None or branch.major > now.major]
        possible = next((branch for branch in later if not objection(hosts, branch)), now)
        newest = later[0] if later else now
        held_by = objection(hosts, later[0]) if later else None
        yield Update(
            element="driver",
            locked=_text(now),
            possible=_text(possible),
            newest=_text(newest),
            held_by=held_by,
            pool=pool,
        )


def image_update(side: LockedSpec, facts: Facts) -> Update:
    base = side.lock.base_facts
    if side.spec.image.base:
        return Update(
            element="image",
            locked=base.image,
            possible=None,
            newest=None,
            held_by="image.base names your own image",
        )

    chosen = upgraded(side, "image", facts)
    possible = chosen.base or base
    alike = [
        each
        for each in facts.bases(side.lock.platform)
        if (each.variant, each.cudnn) == (base.variant, base.cudnn)
        and each.status != "missing"
        and (each.distro or "").rstrip("0123456789.") == (base.distro or "").rstrip("0123456789.")
    ]
    newest = max([possible, *alike], key=lambda each: (each.cuda or (), each.distro or ""))
    held_by = None
    if newest.image != possible.image:
        wish = side.spec.image
        torch = side.lock.torch_build
        problems = (f for f in findings_of(chosen._replace(base=newest), facts) if f.severity == "error")
        if wish.cuda or (wish.distro and newest.cuda == possible.cuda):
            held_by = f'image.cuda is "{wish.cuda}"' if wish.cuda else f'image.distro is "{wish.distro}"'
        elif problem := next(problems, None):
            held_by = f"pool {problem.pool}: {problem.message}" if problem.pool else problem.message
        else:
            held_by = (
                f"the base follows torch's CUDA, {torch.cuda}" if torch else "the base follows the drivers"
            )

    return Update(
        element="image", locked=base.image, possible=possible.image, newest=newest.image, held_by=held_by
    )


def torch_update(side: LockedSpec, possible: str, reasons: tuple[PassedOver, ...]) -> Update:
    """Return the row of `outdated` for torch.

    The reasons run from the newest builds down; each kind is one more thing to change.
    """
    assert side.lock.torch_build
    newest = reasons[0].builds[0] if reasons else possible
    held_by = "; ".join(dict.fromkeys(each.reason for each in reasons[:2])) or None
    return Update(
        element="torch", locked=side.lock.torch_build.label, possible=possible, newest=newest, held_by=held_by
    )


def torch_update_offline(side: LockedSpec, facts: Facts) -> Update:
    chosen = upgraded(side, "torch", facts)
    assert chosen.torch
    reasons = passed_over(side.spec, chosen, facts, "the locked Python, base or packages do not allow it")
    return torch_update(side, chosen.torch.label, reasons)


def python_update(side: LockedSpec, facts: Facts) -> Update:
    spec, lock = side
    possible = upgraded(side, "python", facts).python
    offered = [python for build in published_builds(lock.platform, facts) for python in build.pythons or ()]
    newest = max([*offered, *filter(None, [possible])], default=None)
    held_by = None
    if newest != possible:
        if spec.python.version:
            held_by = f'python.version is "{spec.python.version}"'
        elif torch := lock.torch_build:
            held_by = f"torch {torch.label} is not known to have a wheel for Python {newest}"
        else:
            held_by = "with no torch, Python moves only when python.version says so"

    return Update(
        element="python",
        locked=_text(lock.python),
        possible=_text(possible),
        newest=_text(newest),
        held_by=held_by,
    )
