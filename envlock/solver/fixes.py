"""Ways out of a conflict. Each is solved before it is offered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple

from envlock.model.codec import Key
from envlock.model.stack import Stack
from envlock.model.wording import listed
from envlock.solver.edits import Edit, Problem
from envlock.solver.split import split_fleet

MAX_FIXES = 4
_COUNTS = {2: "two", 3: "three", 4: "four"}


class Part(NamedTuple):
    """One image of a fix, and by pool, the GPUs that it is for."""

    gpus: Mapping[str, tuple[str, ...]]
    torch: str | None
    base_image: str | None


class Fix(NamedTuple):
    description: str
    edits: tuple[Edit, ...]
    images: tuple[Part, ...]
    files: Annotated[tuple[str, ...], Key("For each image after the first, the text of its file.")] = ()


def find_fixes(problem: Problem) -> tuple[Fix, ...]:
    """Return the fixes that make one kind of change or, if there is none, the least combination."""
    wishes = problem.wishes()
    relaxed = [[key] for key in wishes]
    if {"torch.version", "torch.suffix"} <= set(wishes):
        relaxed.append(["torch.version", "torch.suffix"])

    fixes = [_fix(problem, _in_place_of(problem, keys)) for keys in relaxed]
    fixes.append(_fix(problem, next(_driver_changes(problem), None)))
    fixes.append(_fix(problem, [], split=True))
    if problem.spec.policy.compat != "forward":
        fixes.append(_fix(problem, [Edit("policy.compat", "forward")]))
    if not problem.spec.image.platform:
        fixes.append(_fix(problem, _arm_for_all(problem)))

    found = {fix.description: fix for fix in fixes if fix}
    splits = [fix for fix in found.values() if len(fix.images) > 1]
    others = [fix for fix in found.values() if fix not in splits][: MAX_FIXES - len(splits)]
    return tuple(fix for fix in found.values() if fix in (*others, *splits)) or tuple(
        filter(None, [_combined(problem)])
    )


def _arm_for_all(problem: Problem) -> list[Edit] | None:
    some = any(host.gpu and host.gpu.platform == "linux/arm64" for host in problem.hosts)
    return [Edit("image.platform", "linux/arm64")] if some else None


def _in_place_of(problem: Problem, keys: Sequence[str]) -> list[Edit] | None:
    """Return the values that the solver would choose for these keys if they were left out."""
    stack = problem.edited([Edit(key) for key in keys]).best()
    if stack is None:
        return None
    torch = stack.torch
    base = stack.base
    chosen = {
        "torch.version": torch and torch.version,
        "torch.suffix": torch and torch.suffix,
        "python.version": stack.python,
        "image.cuda": base and base.cuda and base.cuda.series,
        "image.distro": base and base.distro,
        "build.arch_list": stack.arch_list,
    }
    if problem.spec.torch and problem.spec.torch.suffix and problem.spec.torch.version.startswith("=="):
        # The suffix may stand inside the version, as in "2.8.0+cu128", so the two are edited together.
        keys = [*keys, *(key for key in ("torch.version", "torch.suffix") if keys[0].startswith("torch."))]
    return [Edit(key, str(chosen[key]) if chosen.get(key) else None) for key in dict.fromkeys(keys)]


def _driver_changes(problem: Problem, *, split: bool = False) -> Iterator[list[Edit]]:
    """Yield, for each branch in turn, the pools that must move to reach it, as far as their GPUs allow."""
    tried: list[list[Edit]] = [[]]
    branches = problem.facts.driver_branches
    if not _parts(problem.edited(_moves_to(branches[-1].branch, problem)), split):
        return
    for branch in branches:
        edits = _moves_to(branch.branch, problem)
        if edits not in tried:
            tried.append(edits)
            if _parts(problem.edited(edits), split):
                yield edits


def driver_ranges(problem: Problem) -> dict[str, tuple[int, int | None]]:
    """Return each pool's first and last branch that know all of its GPUs."""
    ranges: dict[str, tuple[int, int | None]] = {}
    for host in problem.hosts:
        first, last = ranges.get(host.pool or "", (0, None))
        if host.gpu and host.gpu.capability and (known := problem.facts.generations.get(host.gpu.capability)):
            first = max(first, known.first_branch or 0)
            last = min(filter(None, (last, known.last_branch)), default=None)
        ranges[host.pool or ""] = first, last
    return ranges


def _moves_to(branch: int, problem: Problem) -> list[Edit]:
    drivers = {host.pool: host.driver for host in problem.hosts}
    edits = []
    for pool, (first, last) in driver_ranges(problem).items():
        if driver := drivers[pool]:
            wanted = max(branch, driver.major, first)
            if (wanted := min(wanted, last or wanted)) != driver.major:
                edits.append(Edit("driver", str(wanted), pool))
    return edits


def _combined(problem: Problem) -> Fix | None:
    """Give up every wish, move drivers and split as needed; then take back all that can be taken back."""
    edits = [Edit(key) for key in problem.wishes()]
    for split in (False, True):
        free = problem.edited(edits)
        moves = [] if _parts(free, split) else next(_driver_changes(free, split=split), None)
        if moves is not None:
            for edit in reversed(edits):
                rest = [other for other in edits if other != edit]
                edits = rest if _parts(problem.edited(rest + moves), split) else edits
            return _fix(problem, edits + moves, split=split)
    return None


def _parts(problem: Problem, split: bool) -> list[Stack]:
    """Return a solution for all hosts, or if `split`, one for each of a few groups of them; else empty."""
    if whole := problem.best():
        return [whole]
    if not split:
        return []
    return split_fleet(problem)


def _fix(problem: Problem, edits: Sequence[Edit] | None, *, split: bool = False) -> Fix | None:
    stacks = _parts(problem.edited(edits), split) if edits is not None else []
    if edits is None or not stacks:
        return None
    parts = tuple(map(_part, stacks))
    words = _edit_words(edits)
    if len(parts) == 1:
        outcome = "" if _pins_torch(edits) else f": that gives {_gets(parts[0])}"
        return Fix(", ".join(words) + outcome, tuple(edits), parts)
    shares = [_share(part, parts) for part in parts]
    separator = "; " if any(", " in share or " and " in share for share in shares) else ", "
    words.append(f"use {_COUNTS.get(len(parts), len(parts))} images: {separator.join(shares)}")
    return Fix(", and ".join(words), tuple(edits), parts)


def _part(stack: Stack) -> Part:
    gpus: dict[str, tuple[str, ...]] = {}
    for host in stack.hosts:
        if host.pool and host.gpu:
            gpus[host.pool] = (*gpus.get(host.pool, ()), host.gpu.name)
    return Part(gpus, stack.torch.label if stack.torch else None, stack.base.image if stack.base else None)


def _gets(part: Part) -> str:
    return f"torch {part.torch}" if part.torch else str(part.base_image)


def _share(part: Part, parts: Sequence[Part]) -> str:
    """Say which pools get one image of a fix.

    A pool that is itself split is named by its GPUs.
    """
    names = []
    for pool, gpus in part.gpus.items():
        divided = sum(pool in other.gpus for other in parts) > 1
        names += [f"{pool}'s {gpu}" for gpu in gpus] if divided else [pool]
    gets = part.torch if part.torch and part is not parts[0] else _gets(part)
    return f"{listed(names)} {'gets' if len(names) == 1 else 'get'} {gets}"


def _pins_torch(edits: Sequence[Edit]) -> bool:
    return {"torch.version", "torch.suffix"} <= {edit.key for edit in edits if edit.value}


def _edit_words(edits: Sequence[Edit]) -> list[str]:
    values = {edit.key: edit.value for edit in edits if not edit.pool}
    words = []
    if _pins_torch(edits):
        words.append(f"pin torch to {values.pop('torch.version')}+{values.pop('torch.suffix')}")
    words += [f'set {key} = "{value}"' if value else f"remove {key}" for key, value in values.items()]
    for driver in dict.fromkeys(edit.value for edit in edits if edit.pool):
        pools = [edit.pool for edit in edits if edit.pool and edit.value == driver]
        words.append(f"move pool{'s' if len(pools) > 1 else ''} {listed(pools)} to driver {driver}")
    return words
