"""The shortest order of moves in which every state passes the rules.

One element a step is tried first, then with stops on the way (a Python that both releases of torch have),
and only then are elements moved together.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import combinations, product
from typing import NamedTuple

from envlock.model.findings import Finding
from envlock.model.torch_builds import TorchBuild
from envlock.upgrade.plan.states import NEW, OLD, Position, Route, State

_PREFERRED = ("driver", "image", "torch", "python", "arch", "gpu")
_Key = tuple[Position, ...]


def order(route: Route) -> list[State]:
    """Return the states from the present one to the target. The target must pass the rules."""
    ranked = [name for name in _PREFERRED if name in route.moves]
    ranked += [name for name in route.moves if name not in _PREFERRED]
    judged = [name for name in ranked if route.bears_on_rules(name)]
    leaving = [name for name in ranked if name not in judged and _leaves(route, name)]
    others = [name for name in ranked if name not in judged and name not in leaving]

    # A package that goes can only stand in the way; one that stays or comes may need the new stack.
    states: list[State] = [dict.fromkeys(ranked, OLD)]
    for name in leaving:
        states.append({**states[-1], name: NEW})
    states += _Search(route, states[-1], judged).path()
    for name in others:
        states.append({**states[-1], name: NEW})
    return states


def _leaves(route: Route, package: str) -> bool:
    changes = route.moves[package].changes
    return bool(changes) and changes[0].new is None


def objections(route: Route, state: State, excused: frozenset[str] = frozenset()) -> list[Finding]:
    """Return what stands against a state. A missing fact does too, unless its code is `excused`."""
    findings = route.findings(state)
    errors = [finding for finding in findings if finding.severity == "error"]
    return errors + [finding for finding in findings if finding.undecided and finding.code not in excused]


class _Cost(NamedTuple):
    """`together` counts elements that move beside another. `choices` settles ties by the preferred order."""

    together: int = 0
    steps: int = 0
    torch_stops: int = 0
    choices: tuple[int, ...] = ()


class _Search:
    def __init__(self, route: Route, start: State, elements: Sequence[str]) -> None:
        self.route = route
        self.start = start
        self.elements = elements
        self.goal: _Key = (NEW,) * len(elements)
        ends = route.findings(start) + route.findings({})
        self._excused = frozenset(finding.code for finding in ends if finding.undecided)
        self._passes: dict[_Key, bool] = {self.goal: True}

    def state(self, key: _Key) -> State:
        return {**self.start, **dict(zip(self.elements, key, strict=True))}

    def path(self) -> list[State]:
        direct: dict[str, list[Position]] = {name: [NEW] for name in self.elements}
        attempts = [(direct, 1), ({name: [NEW, *self.route.stops(name)] for name in self.elements}, 1)]
        attempts += [(direct, size) for size in range(2, len(self.elements) + 1)]
        found = (self._shortest(positions, size) for positions, size in attempts)
        return [self.state(key) for key in next(path for path in found if path is not None)]

    def _shortest(self, positions: Mapping[str, list[Position]], size: int) -> tuple[_Key, ...] | None:
        """Find the shortest path to the target with at most `size` elements in a step.

        A*: each element that is not at the target needs at least one more step.
        """
        first: _Key = (OLD,) * len(self.elements)
        done = set()
        queue: list[tuple[_Cost, tuple[_Key, ...]]] = [(_Cost(), (first,))]
        while queue:
            cost, path = heappop(queue)
            if (key := path[-1]) in done or not (key == first or self._passes_rules(key)):
                continue
            if key == self.goal:
                return path[1:]
            done.add(key)
            for choice, (moved, following) in enumerate(self._neighbours(key, positions, size)):
                if following not in done and self._passes.get(following, True):
                    left = sum(position != NEW for position in following)
                    stops = cost.torch_stops + any(isinstance(each, TorchBuild) for each in following)
                    more = _Cost(
                        together=cost.together + moved - 1,
                        steps=len(path) + left,
                        torch_stops=stops,
                        choices=(*cost.choices, choice),
                    )
                    heappush(queue, (more, (*path, following)))
        return None

    def _neighbours(
        self, key: _Key, positions: Mapping[str, list[Position]], size: int
    ) -> Iterator[tuple[int, _Key]]:
        free = [place for place, position in enumerate(key) if position != NEW]
        for places in (group for n in range(1, size + 1) for group in combinations(free, n)):
            for values in product(*(positions[self.elements[place]] for place in places)):
                changes = dict(zip(places, values, strict=True))
                yield len(places), tuple(changes.get(place, position) for place, position in enumerate(key))

    def _passes_rules(self, key: _Key) -> bool:
        if key not in self._passes:
            self._passes[key] = not objections(self.route, self.state(key), self._excused)
        return self._passes[key]
