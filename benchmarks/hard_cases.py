"""What the answers that need a search cost: a failing `check`, a conflict among pools, and a long plan.

usage: python -m benchmarks.hard_cases
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import ENVLOCK, Cost, cost, in_turn
from tests.support.wheels import make_wheel

PASSING = "--gpu H100 --driver 550.144.03 --python 3.12 --torch 2.8.0+cu128"
FAILING = (
    "--gpu V100 --driver 470 --torch 2.11.0 --image nvidia/cuda:11.8.0-devel-ubuntu20.04 --python 3.8"
    " --builds-extension --package vllm==0.21.0",
    "--gpu V100 --driver 570 --torch 2.11.0+cu128",
    "--gpu B200 --driver 535 --torch 2.4.0 --python 3.13 --package xformers==0.0.20 --package torchvision",
    "--gpu P100 --driver 590 --torch 2.14.0 --package vllm --package flash-attn==2.8.3 --package jax[cuda12]",
)
GPUS = ("P100", "A100", "H100", "B200")


def conflict(count: int, folder: Path) -> partial[Cost]:
    """Return a solve of pools that each have a driver of their own, and that no one image serves."""
    pools = (f'[[pools]]\ngpus = ["{GPUS[n % len(GPUS)]}"]\ndriver = "575.{n + 1}"\n' for n in range(count))
    (folder / f"pools-{count}.toml").write_text("".join(pools))
    return partial(cost, [ENVLOCK, "solve", "--stack-only", "-f", f"pools-{count}.toml"], folder, code=1)


def plan(count: int, folder: Path) -> partial[Cost]:
    """Return a plan that moves each of this many locked packages."""
    names = [f"package{number}" for number in range(count)]
    for version in ("1.0", "2.0"):
        for name in names:
            make_wheel(folder / "wheels", name, version)
        pins = json.dumps([f"{name}=={version}" for name in names])
        file = folder / f"{count}-{version}.toml"
        file.write_text(f'torch = false\npools = [{{ gpus = ["H100"] }}]\npython.packages = {pins}\n')
        solve = [ENVLOCK, "solve", "-f", file, "--no-registry", "--wheelhouse=wheels"]
        subprocess.run(solve, cwd=folder, check=True, capture_output=True)
    return partial(cost, [ENVLOCK, "plan", "-f", f"{count}-1.0.toml", "--to", f"{count}-2.0.toml"], folder)


def main(folder: Path) -> None:
    checks = {flags: partial(cost, [ENVLOCK, "check", *flags.split()], folder, code=1) for flags in FAILING}
    costs = in_turn({PASSING: partial(cost, [ENVLOCK, "check", *PASSING.split()], folder), **checks}, 7)
    for flags, (seconds, _) in costs.items():
        print(f"{seconds * 1000:5.0f} ms  {seconds / costs[PASSING].seconds:4.1f}x  check {flags}")

    for title, trial, sizes in (
        ("pools in conflict", conflict, (64, 640)),
        ("packages moved", plan, (50, 500)),
    ):
        few, many = in_turn({str(size): trial(size, folder) for size in sizes}, 3).values()
        growth = f"{few.seconds:.2f} s to {many.seconds:.2f} s, {many.seconds / few.seconds:.1f}x"
        print(f"{sizes[0]} to {sizes[1]} {title}: {growth}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
