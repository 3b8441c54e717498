"""Forward compatibility: the base's own, newer driver library takes the place of the host's."""

from itertools import chain
from typing import Literal, NamedTuple

from envlock.model.bases import Base
from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.driver_reach import first_branch_for

State = Literal["serves", "wrong-brand", "unknown-brand", "gpu-dropped", "unlisted-branch"]


class Forward(NamedTuple):
    """`state` says whether the compat driver serves the host, or what is in its way.

    `same_branch` says that it is only a later release of the host's own branch. Whether that is loaded
    depends on the version of the host's container toolkit.
    """

    driver: Dotted
    state: State
    same_branch: bool = False


def forward_driver(stack: Stack, host: Host, facts: Facts) -> Forward | None:
    """Return the compat driver that the container may load on this host, if any."""
    base = stack.base
    if not (base and base.cuda and host.driver and stack.holds_compat_driver):
        return None
    branch = first_branch_for(base.cuda, facts)
    if branch is None or host.driver.major > branch:
        return None

    if host.driver.major < branch:
        state = _gpu_obstacle(host, branch, facts)
        if state is None:
            state = _branch_state(base, stack, host.driver, facts)
        return Forward(Dotted(str(branch)), state)

    if later := _later_release(base.cuda, host.driver, facts):
        return Forward(later, _gpu_obstacle(host, branch, facts) or "serves", same_branch=True)
    return None


def working_driver(stack: Stack, host: Host, facts: Facts) -> Dotted | None:
    """Return the driver to judge the image's code by: the compat one, where the policy counts on it."""
    if stack.compat != "forward":
        return host.driver
    forward = forward_driver(stack, host, facts)
    if forward and forward.state == "serves" and not forward.same_branch:
        return forward.driver
    return host.driver


def _later_release(cuda: Dotted, driver: Dotted, facts: Facts) -> Dotted | None:
    """Return the base's compat driver, unless the host's driver of the same branch is known to be as new.

    From 1.20 NVIDIA's container toolkit compares full versions, for a compat driver whose ELF note lists
    the host's branch. For one with no such note it compares only the branches.
    """
    first_with_note = min(compat.driver.major for compat in facts.forward_compat.values())
    if driver.major < first_with_note:
        return None

    # A base that is named by its minor version alone is the newest patch release.
    patches = [release for release in facts.toolkit_drivers if release.starts_with(cuda)]
    shipped = facts.toolkit_drivers[max(patches)] if patches else None
    if shipped is None:
        return Dotted(str(driver.major))
    if driver < shipped:
        return shipped
    return None


def _gpu_obstacle(host: Host, branch: int, facts: Facts) -> State | None:
    """Return why a compat driver of a branch cannot serve the host's GPU, if there is a reason."""
    if not host.gpu:
        return None

    eligible = {brand for compat in facts.forward_compat.values() for brand in compat.brands}
    fits = {brand in eligible for brand in host.gpu.brands}
    if fits == {False}:
        return "wrong-brand"
    if fits != {True}:
        return "unknown-brand"

    generation = facts.generations.get(host.gpu.capability) if host.gpu.capability else None
    if generation and generation.last_branch and generation.last_branch < branch:
        return "gpu-dropped"
    return None


def _branch_state(base: Base, stack: Stack, driver: Dotted, facts: Facts) -> State:
    """Say whether the base's compat driver lists the branch of the host's driver."""
    assert base.cuda
    if measured := facts.forward_compat.get(base.cuda.series):
        listed = driver.major in measured.branches
    else:
        # NVIDIA's gates name the branches that the compat driver serves; a team may have changed its own.
        images = chain([base], facts.bases(stack.platform, base.cuda))
        listed = any(f"driver>={driver.major}" in gate for each in images for gate in each.gates or ())
    return "serves" if listed else "unlisted-branch"
