"""The offline commands against rigsolve, and their cost as pools and packages grow tenfold.

usage: python benchmarks/offline.py [RUNS]

`solve --check` reads a full lock of torch, torchvision and transformers, made from PyPI beforehand.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import ENVLOCK, Cost, cost, in_turn, install_peer

from envlock.lockfile.document import parse_document
from envlock.model.identity import with_seal
from envlock.model.packages import LockedPackage

FILE = '[[pools]]\ngpus = ["H100"]\ndriver = "550.144.03"\n[python]\nversion = "3.12"\n'
PACKAGES = 'packages = ["torchvision", "transformers"]\n[torch]\nsource = "pypi"\n'
GPUS = ("V100", "T4", "A100", "A10", "L4", "L40S", "H100")


def solving(text: str, folder: Path) -> Cost:
    (folder / "fresh.toml").write_text(text)
    return cost([ENVLOCK, "solve", "--stack-only", "-f", "fresh.toml"], folder)


def pools(count: int) -> str:
    rows = (f'[[pools]]\ngpus = ["{GPUS[n % len(GPUS)]}"]\ndriver = "550.{n}"\n' for n in range(count))
    return "".join(rows)


def with_packages(lock: str, count: int, folder: Path) -> str:
    """Write a copy of the lock that is grown to this many packages, and return its name."""
    document = parse_document(lock, "env.lock.toml")
    packages = dict(document.lock.packages)
    for n in range(count - len(packages)):
        packages[f"p{n}"] = LockedPackage("1.0", "pypi", f"p{n}-1.0-py3-none-any.whl", f"{n:064x}")
    grown = with_seal(document.lock._replace(packages=packages), document.spec)
    (folder / f"{count}.toml").write_text(document.with_lock(grown).text)
    return f"{count}.toml"


def main(runs: int, folder: Path) -> None:
    rigsolve = install_peer("rigsolve==1.0.0", folder) / "rigsolve"
    (folder / "env.lock.toml").write_text(FILE + PACKAGES)
    subprocess.run([ENVLOCK, "solve", "--no-registry"], cwd=folder, check=True, capture_output=True)
    lock = (folder / "env.lock.toml").read_text()

    def timed(*command: str | Path) -> Callable[[], Cost]:
        return partial(cost, command, folder)

    target = "H100,driver=550.144.03,python=3.12,linux"
    stack = "--gpu H100 --driver 550.144.03 --python 3.12 --torch 2.8.0+cu128"
    trials = {
        "rigsolve": timed(rigsolve, "solve", "--want", "torch", "--target", target),
        "check": timed(ENVLOCK, "check", *stack.split()),
        "solve --check": timed(ENVLOCK, "solve", "--check"),
        "solve --stack-only": partial(solving, FILE, folder),
        "render": timed(ENVLOCK, "render"),
        "python -c pass": timed(sys.executable, "-c", "pass"),
    }
    costs = in_turn(trials, runs)
    for name, (seconds, memory) in costs.items():
        share = seconds / costs["rigsolve"].seconds
        print(f"{name:20} {seconds * 1000:5.0f} ms  {share:.2f}x  {memory:.0f} MiB")
    for title, trial in {
        "pools, solve --stack-only": lambda n: partial(solving, pools(n), folder),
        "packages, solve --check": lambda n: timed(
            ENVLOCK, "solve", "--check", "-f", with_packages(lock, n, folder)
        ),
        "packages, render": lambda n: timed(ENVLOCK, "render", "-f", with_packages(lock, n, folder)),
    }.items():
        few, many = in_turn({str(count): trial(count) for count in (200, 2000)}, 3).values()
        growth = f"{few.seconds:.2f} s to {many.seconds:.2f} s, {many.seconds / few.seconds:.1f}x"
        print(f"200 to 2000 {title}: {growth}, {many.mebibytes:.0f} MiB")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 31, Path(scratch))
