"""The differences between the pools of two locks."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.hardware import Host
from envlock.model.versions import Dotted
from envlock.upgrade.changes import Change, LockedSpec, changed


class PoolState(NamedTuple):
    gpus: tuple[str, ...]
    driver: Dotted | None


def pools_of(hosts: Iterable[Host]) -> dict[str, PoolState]:
    pools: dict[str, PoolState] = {}
    for host in hosts:
        name = host.pool or ""
        known = pools.get(name, PoolState((), host.driver))
        gpus = set(known.gpus)
        if host.gpu:
            gpus.add(host.gpu.name)
        pools[name] = known._replace(gpus=tuple(sorted(gpus)))
    return pools


def gpu_key(name: str) -> str:
    """Return a key that all spellings of a GPU's name share."""
    return str(Arch.match(name) or re.sub(r"[\W_]+", "", name.lower()))


def aligned(old: LockedSpec, new: LockedSpec) -> LockedSpec:
    """Return the old side with the new side's names for GPUs and pools, so that a renaming is no change."""
    spellings = {gpu_key(host.gpu.name): host.gpu for host in new.lock.hosts if host.gpu}
    hosts = []
    for host in old.lock.hosts:
        gpu = host.gpu and spellings.get(gpu_key(host.gpu.name), host.gpu)
        hosts.append(host._replace(gpu=gpu))

    names = _renamed_pools(pools_of(hosts), pools_of(new.lock.hosts))
    pools = tuple(pool._replace(name=names.get(pool.name, pool.name)) for pool in old.spec.pools)
    renamed = tuple(host._replace(pool=names.get(host.pool or "", host.pool)) for host in hosts)
    return LockedSpec(old.spec._replace(pools=pools), old.lock._replace(hosts=renamed))


def _renamed_pools(before: Mapping[str, PoolState], after: Mapping[str, PoolState]) -> dict[str, str]:
    """Pair each pool that is gone with the first new one that has the same GPUs."""
    arrivals: dict[tuple[str, ...], deque[str]] = defaultdict(deque)
    for name, pool in after.items():
        if name not in before:
            arrivals[pool.gpus].append(name)

    names = {}
    for name, pool in before.items():
        if name not in after and arrivals[pool.gpus]:
            names[name] = arrivals[pool.gpus].popleft()
    return names


def pool_changes(old: LockedSpec, new: LockedSpec) -> tuple[list[Change], list[Change]]:
    """Return the changes of the pools' GPUs, and those of their drivers."""
    old_pools = pools_of(aligned(old, new).lock.hosts)
    new_pools = pools_of(new.lock.hosts)
    gpus = []
    drivers = []
    for name in {**old_pools, **new_pools}:
        before = old_pools.get(name)
        after = new_pools.get(name)
        gpus += changed(f"pool {name}", before and ", ".join(before.gpus), after and ", ".join(after.gpus))
        if before and after:
            drivers += changed(f"pool {name}", before.driver, after.driver)
    return gpus, drivers
