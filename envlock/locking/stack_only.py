"""`solve --stack-only`: lock the base, torch, Python and arch list, with no network."""

from envlock.locking.options import SolveOptions
from envlock.locking.pin_images import BasePins
from envlock.locking.seal import Relocked, seal_and_judge
from envlock.locking.stacks import StackSearch
from envlock.locking.start import start_search
from envlock.locking.upgrades import read_upgrades
from envlock.model.findings import warning
from envlock.model.identity import is_for
from envlock.model.lock import Lock
from envlock.model.spec.pools import Pool
from envlock.project import Project
from envlock.project.judging import why_edited
from envlock.project.stated import read_stated


def lock_stack(project: Project, options: SolveOptions) -> Relocked:
    """Lock the stack alone. Locked packages are kept if only the pools changed, and nothing has to move."""
    options = read_upgrades(options, project)
    search = start_search(project, BasePins(project, options), options)
    lock = search.lock_of(search.best())._replace(stack_only=True)

    previous = search.previous
    if previous is None or previous.stack_only or project.document.lock is None:
        return seal_and_judge(lock, [], search)

    if with_packages := _moved_to_new_pools(previous, lock, search):
        return seal_and_judge(with_packages, [], search)

    message = "the locked packages no longer fit, and have been dropped"
    dropped = warning("packages-dropped", "python", message, "solve without --stack-only")
    return seal_and_judge(lock, [dropped], search)


def _moved_to_new_pools(previous: Lock, lock: Lock, search: StackSearch) -> Lock | None:
    """Return the previous lock with the pools of the new one, or None if anything else has to change."""
    project = search.project
    with_old_pools = project.spec._replace(pools=_pools_of(previous))
    if (
        not is_for(previous, with_old_pools)
        or previous.stated != read_stated(project).digest
        or why_edited(project)
    ):
        return None

    held = search.fixed._replace(packages=previous.audit, compiles=previous.builder is not None)
    best = next(search.holding(held).possible(), None)
    moved = previous._replace(inputs=lock.inputs, hosts=lock.hosts)
    if best is None or best != moved.stack(search.spec)._replace(arch_list_unused=False):
        return None
    return moved._replace(driver_floor=search.lock_of(best).driver_floor)


def _pools_of(lock: Lock) -> tuple[Pool, ...]:
    """Return the pools as the file stated them when it was locked."""
    pools: dict[str, Pool] = {}
    for host in lock.hosts:
        name = host.pool or ""
        pool = pools.get(name, Pool(gpus=(), name=name, driver=host.driver))
        if host.gpu:
            pool = pool._replace(gpus=(*pool.gpus, host.gpu.name))
        pools[name] = pool
    return tuple(pools.values())
