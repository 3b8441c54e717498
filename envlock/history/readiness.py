"""Whether today's hosts can run a restored lock, and what their operators must do."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.upgrade.consequences import first_error


class PoolAction(NamedTuple):
    """envlock changes no host: `set-driver` and `replace-image` are for an operator."""

    pool: str | None
    gpu: str | None
    driver: Dotted | None
    action: Literal["none", "set-driver", "replace-image"]
    message: str


def pool_actions(stack: Stack, today: Sequence[Host], facts: Facts) -> Iterator[PoolAction]:
    """Yield what each of today's pools needs before it can run a restored stack.

    `stack` holds the hosts as they were when the point was stored.
    """
    drivers = {host.pool: host.driver for host in stack.hosts}
    for host in today:
        was = drivers.get(host.pool, host.driver)
        action = PoolAction(
            pool=host.pool, gpu=host.gpu and host.gpu.name, driver=host.driver, action="none", message=""
        )
        if not first_error(stack, host, facts):
            on = f"on driver {host.driver}" if host.driver else "(its driver is not stated)"
            kept = (
                f"; leave the driver as it is, though the file now says {was}" if was != host.driver else ""
            )
            gone = "" if host.pool in drivers else "; the restored file does not list this pool"
            yield action._replace(message=f"runs this image {on}{kept}{gone}")
        elif driver := _working_driver(stack, host, was, facts):
            verb = "roll the driver back" if host.driver and driver < host.driver else "upgrade the driver"
            message = f"{verb} from {host.driver} to {driver} before these hosts get this image"
            yield action._replace(action="set-driver", message=message)
        else:
            message = "cannot run this image on any driver; keep these hosts on the image that they have"
            yield action._replace(action="replace-image", message=message)


def _working_driver(stack: Stack, host: Host, recorded: Dotted | None, facts: Facts) -> Dotted | None:
    """Return the recorded driver if it serves, else the nearest branch that does."""
    if host.driver is None:
        return None
    now = host.driver.major
    branches = sorted((each.branch for each in facts.driver_branches), key=lambda branch: abs(branch - now))
    drivers = [*filter(None, [recorded]), *(Dotted(str(branch)) for branch in branches)]
    return next((each for each in drivers if not first_error(stack, host._replace(driver=each), facts)), None)
