"""Dividing a fleet that no one image serves into a few groups that each have one."""

from collections.abc import Sequence

from envlock.model.hardware import Gpu, Host
from envlock.model.stack import Stack
from envlock.solver.edits import Problem
from envlock.solver.search import kind_of


def split_fleet(problem: Problem) -> list[Stack]:
    """Return a stack for each group, or none if some host has no solution even alone.

    Each pool joins the first group that it fits. A pool is itself divided only if it must be.
    """
    pools: dict[str | None, list[Host]] = {}
    for host in problem.hosts:
        pools.setdefault(host.pool, []).append(host)

    groups: list[_Group] = []
    for pool in pools.values():
        if _place(pool, groups, problem):
            continue
        if len(pool) == 1 or not all(_place([host], groups, problem) for host in pool):
            return []
    return [group.stack._replace(hosts=tuple(group.hosts)) for group in groups]


def _place(hosts: Sequence[Host], groups: list["_Group"], problem: Problem) -> bool:
    """Add the hosts to the first group that takes them, else to a new one. Say whether either worked."""
    if any(group.take(hosts) for group in groups):
        return True
    group = _Group(problem)
    if not group.take(hosts):
        return False
    groups.append(group)
    return True


class _Group:
    """Hosts, and the best stack for all of them.

    Solving the whole group again for each newcomer would cost the square of the fleet. So a newcomer is
    first tried beside a sample: the oldest driver of each branch, on each kind of GPU. If the stack stays,
    the others have already passed on it. If it moves, the whole group is solved again.
    """

    def __init__(self, problem: Problem) -> None:
        self.hosts: list[Host] = []
        self.stack = Stack()
        self._problem = problem
        self._sample: list[Host] = []

    def take(self, hosts: Sequence[Host]) -> bool:
        """Add the hosts if one image can serve them with the rest, and say whether it can."""
        stack = self._best_for([*hosts, *self._sample])
        if stack and stack._replace(hosts=()) != self.stack:
            stack = self._best_for([*self.hosts, *hosts])
        if stack is None:
            return False

        self.stack = stack._replace(hosts=())
        self.hosts += hosts
        self._sample = _sample_of([*self._sample, *hosts])
        return True

    def _best_for(self, hosts: Sequence[Host]) -> Stack | None:
        return self._problem._replace(hosts=tuple(hosts)).best()


def _sample_of(hosts: Sequence[Host]) -> list[Host]:
    """Return, for each kind of GPU and each driver branch, the host with the oldest driver."""
    oldest: dict[tuple[Gpu | None, int | None], Host] = {}
    for host in sorted(hosts, key=lambda host: host.driver or ()):
        branch = host.driver.major if host.driver else None
        oldest.setdefault((kind_of(host).gpu, branch), host)
    return list(oldest.values())
