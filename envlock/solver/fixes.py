"""Ways out of a conflict in the file. Each is solved before it is offered."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, NamedTuple

from envlock.model.codec import Key
from envlock.model.stack import Stack
from envlock.solver.edits import Edit, Problem
from envlock.solver.fix_wording import Part, describe_fix, part_of
from envlock.solver.split import split_fleet
from envlock.solver.trials import working_changes

MAX_FIXES = 4
_TORCH_KEYS = ("torch.version", "torch.suffix")


class Fix(NamedTuple):
    description: str
    edits: tuple[Edit, ...]
    images: tuple[Part, ...]
    files: Annotated[tuple[str, ...], Key("For each image after the first, the text of its file.")] = ()


class _Change(NamedTuple):
    """Edits to the file. `may_split` allows one image for each of a few groups of hosts."""

    edits: Sequence[Edit]
    may_split: bool = False


def find_fixes(problem: Problem) -> tuple[Fix, ...]:
    """Return the fixes that make one kind of change or, if there is none, the least combination."""
    fixes = _tried(problem, _single_changes(problem))
    if not fixes:
        fixes = _tried(problem, [_least_combination(problem)])
    return _shortlist(fixes)


def _tried(problem: Problem, kinds: Iterable[Iterable[_Change]]) -> list[Fix]:
    """Return a fix for each kind of change that solves the problem."""
    working = working_changes(kinds, partial(_images_after, problem), _describe)
    return [Fix(tried.description, tuple(tried.change.edits), tried.outcome) for tried in working]


def _describe(change: _Change, images: tuple[Part, ...]) -> str:
    return describe_fix(change.edits, images)


def _images_after(problem: Problem, change: _Change) -> tuple[Part, ...] | None:
    """Return the images that serve all hosts once a change is made, or None if there are none."""
    edited = problem.edited(change.edits)
    if whole := edited.best():
        return (part_of(whole),)
    if not change.may_split:
        return None
    return tuple(part_of(stack) for stack in split_fleet(edited)) or None


def _shortlist(fixes: Sequence[Fix]) -> tuple[Fix, ...]:
    """Keep the first few fixes. One with several images always stays, as it gives up no wish."""
    single = [fix for fix in fixes if len(fix.images) == 1]
    room = MAX_FIXES - (len(fixes) - len(single))
    return tuple(fix for fix in fixes if fix not in single[room:])


def _single_changes(problem: Problem) -> Iterator[Iterable[_Change]]:
    """Yield the candidates of each kind of change, in the order in which the fixes are shown."""
    wishes = problem.wishes()
    for key in wishes:
        yield _solvers_choice(problem, [key])
    if all(key in wishes for key in _TORCH_KEYS):
        yield _solvers_choice(problem, _TORCH_KEYS)

    yield _driver_moves(problem, may_split=False)
    yield [_Change([], may_split=True)]

    if problem.spec.policy.compat != "forward":
        yield [_Change([Edit("policy.compat", "forward")])]

    has_arm_host = any(host.gpu and host.gpu.platform == "linux/arm64" for host in problem.hosts)
    if has_arm_host and not problem.spec.image.platform:
        yield [_Change([Edit("image.platform", "linux/arm64")])]


def _solvers_choice(problem: Problem, keys: Sequence[str]) -> Iterator[_Change]:
    """Yield the change that sets these keys to what the solver would choose if they were left out."""
    stack = problem.edited([Edit(key) for key in keys]).best()
    if stack is None:
        return

    # The suffix may stand inside the version, as in "2.8.0+cu128", so the two are edited together.
    torch = problem.spec.torch
    if keys[0].startswith("torch.") and torch and torch.suffix and torch.version.startswith("=="):
        keys = list(dict.fromkeys([*keys, *_TORCH_KEYS]))

    chosen = _values_in(stack)
    yield _Change([Edit(key, chosen.get(key)) for key in keys])


def _values_in(stack: Stack) -> dict[str, str]:
    """Return what a stack holds for each key of the file that it has a value for."""
    values: dict[str, object] = {"python.version": stack.python, "build.arch_list": stack.arch_list}
    if stack.torch:
        values["torch.version"] = stack.torch.version
        values["torch.suffix"] = stack.torch.suffix
    if stack.base:
        values["image.distro"] = stack.base.distro
    if stack.base and stack.base.cuda:
        values["image.cuda"] = stack.base.cuda.series
    return {key: str(value) for key, value in values.items() if value}


def _driver_moves(problem: Problem, *, may_split: bool) -> Iterator[_Change]:
    """Yield, for each branch from the oldest, the pools that must move to reach it."""
    branches = [each.branch for each in problem.facts.driver_branches]

    # If the newest drivers do not help, no older ones will, and every branch would be solved in vain.
    newest = _Change(_moves_to(branches[-1], problem), may_split)
    if not _images_after(problem, newest):
        return

    seen: list[list[Edit]] = []
    for branch in branches:
        edits = _moves_to(branch, problem)
        if edits and edits not in seen:
            seen.append(edits)
            yield _Change(edits, may_split)


def _moves_to(branch: int, problem: Problem) -> list[Edit]:
    """Return the edits that bring each pool's driver up to a branch, as far as its GPUs allow."""
    drivers = {host.pool: host.driver for host in problem.hosts}
    edits = []
    for pool, (first, last) in driver_ranges(problem).items():
        driver = drivers[pool]
        if driver is None:
            continue

        wanted = max(branch, driver.major, first)
        if last:
            wanted = min(wanted, last)
        if wanted != driver.major:
            edits.append(Edit("driver", str(wanted), pool))
    return edits


def driver_ranges(problem: Problem) -> dict[str, tuple[int, int | None]]:
    """Return each pool's first and last branch that know all of its GPUs."""
    ranges: dict[str, tuple[int, int | None]] = {}
    for host in problem.hosts:
        pool = host.pool or ""
        first, last = ranges.get(pool, (0, None))

        generation = None
        if host.gpu and host.gpu.capability:
            generation = problem.facts.generations.get(host.gpu.capability)
        if generation and generation.first_branch:
            first = max(first, generation.first_branch)
        if generation and generation.last_branch:
            last = min(last or generation.last_branch, generation.last_branch)
        ranges[pool] = first, last
    return ranges


def _least_combination(problem: Problem) -> Iterator[_Change]:
    """Give up every wish, move drivers and split as needed; then take back all that can be taken back."""
    given_up = [Edit(key) for key in problem.wishes()]
    free = problem.edited(given_up)

    # One image is better than several, so splitting comes last.
    for may_split in (False, True):
        candidates = chain([_Change([], may_split)], _driver_moves(free, may_split=may_split))
        moves = next((change for change in candidates if _images_after(free, change)), None)
        if moves is not None:
            needed = _still_needed(given_up, moves, problem)
            yield _Change([*needed, *moves.edits], may_split)
            return


def _still_needed(given_up: list[Edit], moves: _Change, problem: Problem) -> list[Edit]:
    """Return those of the edits without which the driver moves do not solve the problem."""
    needed = given_up
    for edit in reversed(given_up):
        rest = [other for other in needed if other != edit]
        if _images_after(problem, moves._replace(edits=[*rest, *moves.edits])):
            needed = rest
    return needed
