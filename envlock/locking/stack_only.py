"""`solve --stack-only`: the base, torch, Python and arch list, with no network."""

from envlock.locking.stacks import StackSearch
from envlock.model.findings import Finding, warning
from envlock.model.identity import is_for
from envlock.model.lock import Lock
from envlock.model.spec.pools import Pool


def lock_stack(search: StackSearch) -> tuple[Lock, list[Finding]]:
    """Lock the stack alone.

    Locked packages survive a change of the pools that moves nothing else.
    """
    lock = search.lock_of(search.best())._replace(stack_only=True)
    previous = search.previous
    if previous is None or previous.stack_only or search.project.document.lock is None:
        return lock, []
    if kept := _on_the_new_pools(previous, lock, search):
        return kept, []
    message = "the locked packages no longer fit, and have been dropped"
    return lock, [warning("packages-dropped", "python", message, "solve without --stack-only")]


def _on_the_new_pools(previous: Lock, lock: Lock, search: StackSearch) -> Lock | None:
    if not is_for(previous, search.project.spec._replace(pools=_pools_of(previous))):
        return None
    if previous.stated != search.project.stated.digest or search.project.tampering:
        return None
    held = search.fixed._replace(packages=previous.audit, compiles=previous.builder is not None)
    found = next(search.holding(held).possible(), None)
    kept = previous._replace(inputs=lock.inputs, hosts=lock.hosts)
    if found is None or kept.stack(search.spec)._replace(arch_list_unused=False) != found:
        return None
    return kept._replace(driver_floor=search.lock_of(found).driver_floor)


def _pools_of(lock: Lock) -> tuple[Pool, ...]:
    """Return the pools as the file stated them when it was locked."""
    pools: dict[str, Pool] = {}
    for host in lock.hosts:
        name = host.pool or ""
        pool = pools.get(name, Pool(gpus=(), name=name, driver=host.driver))
        pools[name] = pool._replace(gpus=(*pool.gpus, host.gpu.name)) if host.gpu else pool
    return tuple(pools.values())
