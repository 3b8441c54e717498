"""`check`, `solve --stack-only` and a warm full solve, beside an earlier release of envlock.

usage: python benchmarks/beside_release.py CHECKOUT [RUNS]

CHECKOUT holds that release, and runs on this Python with these packages. The two sides take turns at going
first. The ratio is the median of the pairs' ratios, with its 95% interval by resampling.
"""

import os
import random
import statistics
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from full_solve import FILE
from timing import cost

COMMANDS = (
    "check --gpu H100 --driver 550.144.03 --torch 2.8.0+cu128 --python 3.12",
    "solve --stack-only",
    "solve --no-registry",
)


def seconds(checkout: Path, command: str, folder: Path) -> float:
    """Time one run, on a file with no lock. Each side has caches of its own, but for uv's."""
    folder.mkdir(exist_ok=True)
    (folder / "env.lock.toml").write_text(FILE)
    with patch.dict(os.environ, PYTHONPATH=str(checkout), ENVLOCK_CACHE_DIR=str(folder / "cache")):
        return cost([sys.executable, "-m", "envlock", *command.split()], folder).seconds


def interval(ratios: list[float]) -> tuple[float, float]:
    chance = random.Random(0)
    medians = [statistics.median(chance.choices(ratios, k=len(ratios))) for _ in range(2000)]
    cuts = statistics.quantiles(medians, n=40)
    return cuts[0], cuts[-1]


def compare(sides: dict[str, Path], command: str, runs: int, folder: Path) -> str:
    rounds = [
        {
            side: seconds(sides[side], command, folder / side)
            for side in sorted(sides, reverse=number % 2 == 0)
        }
        for number in range(runs + 1)
    ][1:]
    times = (f"{side} {statistics.median(each[side] for each in rounds) * 1000:.0f} ms" for side in sides)
    ratios = [each["now"] / each["released"] for each in rounds]
    low, high = interval(ratios)
    return f"{', '.join(times)}, ratio {statistics.median(ratios):.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    sides = {"now": Path(__file__).resolve().parents[1], "released": Path(sys.argv[1]).resolve()}
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 60
    with tempfile.TemporaryDirectory() as folder:
        for command in COMMANDS:
            print(f"{command}\n  {compare(sides, command, runs, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
