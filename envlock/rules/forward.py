"""Forward compatibility: the base's own, newer driver library takes the place of the host's."""

from itertools import chain
from typing import Literal, NamedTuple

from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.driver_reach import first_branch_for


class Forward(NamedTuple):
    """`state` says whether the compat driver, of branch `driver`, serves the host, or what is in its way."""

    driver: Dotted
    state: Literal["serves", "wrong-brand", "unknown-brand", "gpu-dropped", "unlisted-branch"]


def forward_driver(stack: Stack, host: Host, facts: Facts) -> Forward | None:
    """Return the compat driver that the container would load on this host, if any."""
    base = stack.base
    if not (base and base.compat and base.cuda and host.driver):
        return None
    branch = first_branch_for(base.cuda, facts)
    if branch is None or host.driver.major >= branch:
        return None

    driver = Dotted(str(branch))
    if host.gpu:
        eligible = {brand for compat in facts.forward_compat.values() for brand in compat.brands}
        fits = {brand in eligible for brand in host.gpu.brands}
        if fits != {True}:
            return Forward(driver, "wrong-brand" if fits == {False} else "unknown-brand")
        generation = facts.generations.get(host.gpu.capability) if host.gpu.capability else None
        if generation and generation.last_branch and generation.last_branch < branch:
            return Forward(driver, "gpu-dropped")
    if measured := facts.forward_compat.get(base.cuda.series):
        listed = host.driver.major in measured.branches
    else:
        # NVIDIA's gates name the branches that the compat driver serves; a team may have changed its own.
        images = chain([base], facts.bases(stack.platform, base.cuda))
        listed = any(f"driver>={host.driver.major}" in gate for each in images for gate in each.gates or ())
    return Forward(driver, "serves" if listed else "unlisted-branch")


def working_driver(stack: Stack, host: Host, facts: Facts) -> Dotted | None:
    """Return the driver to judge the image's code by: the compat one only where the policy lets us count on
    it.
    """
    forward = forward_driver(stack, host, facts) if stack.compat == "forward" else None
    return forward.driver if forward and forward.state == "serves" else host.driver
