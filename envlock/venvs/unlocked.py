"""What the installed packages require on this machine alone, and the lock therefore lacks."""

from packaging.requirements import InvalidRequirement, Requirement

from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.packages.targets import InstallTarget
from envlock.venvs.machine import Machine
from envlock.venvs.venv import Venv


def unlocked_requirements(venv: Venv, machine: Machine, lock: Lock) -> dict[str, str]:
    """Return each such package with one that requires it, such as appnope for ipykernel on a Mac."""
    assert lock.python
    in_image = {**InstallTarget(lock.python, lock.platform).markers, "extra": ""}
    here = {**machine.markers, "extra": ""}
    installed = venv.distributions()

    unlocked = {}
    for user, distribution in sorted(installed.items()):
        for text in distribution.requires or ():
            try:
                requirement = Requirement(text)
            except InvalidRequirement:
                # Old releases have lines that only uv's lenient parser reads.
                continue

            marker = requirement.marker
            name = canonical_name(requirement.name)
            if marker and name not in installed and marker.evaluate(here) and not marker.evaluate(in_image):
                unlocked[name] = user
    return unlocked
