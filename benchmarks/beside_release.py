"""`check`, `solve --stack-only` and the full solve, beside an earlier release of envlock.

usage: python benchmarks/beside_release.py CHECKOUT [RUNS [CASE ...]]

CHECKOUT holds that release, and runs on this Python with these packages. The two sides take turns at going
first. The ratio is the median of the pairs' ratios, with its 95% interval by resampling.
"""

import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from full_solve import FILE
from timing import cost

ROOT = Path(__file__).resolve().parents[1]
CHECK = "check --gpu H100 --driver 550.144.03 --torch 2.8.0+cu128 --python 3.12"
STACK_ONLY = "solve --stack-only"
FULL = "solve --no-registry"
FLEET = (ROOT / "examples/mixed-fleet/env.lock.toml").read_text()


class Case(NamedTuple):
    """With `again`, each run finds the lock that its side wrote the run before. Otherwise it finds none.

    With `cold`, each run finds envlock's cache and uv's empty.
    """

    command: str
    file: str
    again: bool = False
    cold: bool = False


CASES = {
    "check": Case(CHECK, FILE),
    "stack-only": Case(STACK_ONLY, FILE),
    "stack-only-again": Case(STACK_ONLY, FILE, again=True),
    "fleet": Case(STACK_ONLY, FLEET),
    "fleet-again": Case(STACK_ONLY, FLEET, again=True),
    "full": Case(FULL, FILE),
    "full-again": Case(FULL, FILE, again=True),
    "full-cold": Case(FULL, FILE, cold=True),
}


def seconds(checkout: Path, case: Case, folder: Path) -> float:
    """Time one run. Each side has caches of its own, but for a warm uv's."""
    folder.mkdir(exist_ok=True)
    file = folder / "env.lock.toml"
    if not (case.again and file.exists()):
        file.write_text(case.file)

    cache = folder / "cache"
    variables = {"PYTHONPATH": str(checkout), "ENVLOCK_CACHE_DIR": str(cache)}
    if case.cold:
        shutil.rmtree(cache, ignore_errors=True)
        variables["UV_CACHE_DIR"] = str(cache / "uv")
    with patch.dict(os.environ, variables):
        return cost([sys.executable, "-m", "envlock", *case.command.split()], folder).seconds


def interval(ratios: list[float]) -> tuple[float, float]:
    chance = random.Random(0)
    medians = [statistics.median(chance.choices(ratios, k=len(ratios))) for _ in range(2000)]
    cuts = statistics.quantiles(medians, n=40)
    return cuts[0], cuts[-1]


def compare(sides: dict[str, Path], case: Case, runs: int, folder: Path) -> str:
    rounds = [
        {side: seconds(sides[side], case, folder / side) for side in sorted(sides, reverse=number % 2 == 0)}
        for number in range(runs + 1)
    ][1:]
    times = (f"{side} {statistics.median(each[side] for each in rounds) * 1000:.0f} ms" for side in sides)
    ratios = [each["now"] / each["released"] for each in rounds]
    low, high = interval(ratios)
    return f"{', '.join(times)}, ratio {statistics.median(ratios):.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    sides = {"now": ROOT, "released": Path(sys.argv[1]).resolve()}
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 60
    for name in sys.argv[3:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {compare(sides, CASES[name], runs, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
