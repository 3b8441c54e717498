"""envlock's procedure on a real GPU: every claim that needs one, asserted, with one log of all that ran.

It needs a running Docker engine, two base images, a folder of wheels with PyPI's torch, and a registry on
this machine. It needs no network.
"""

import argparse
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from bench import Bench
from index import served

SCENARIOS = sorted(path.stem for path in (Path(__file__).parent / "scenarios").glob("*.py"))
ALONE = ("speed",)  # after the others, on a quiet machine


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"default: all of {', '.join(SCENARIOS)}")
    add("--base", required=True, help="a bare CUDA base, with Python and an apt archive")
    add("--devel", required=True, help="the same with nvcc, a C++ compiler and Python's headers")
    add("--wheelhouse", required=True, type=Path, help="torch, numpy, setuptools and all that they need")
    add("--out", required=True, type=Path, help="where gpu.log and summary.txt go")
    add(
        "--old-cudnn", type=Path, default=Path("/usr/lib/x86_64-linux-gnu"), help="an older libcudnn's folder"
    )
    add("--registry", metavar="HOST:PORT", help="a registry that takes pushes, for the scenario `pulled`")
    add("--limit", type=float, default=1800, help="seconds after which every command is stopped")
    add("--jobs", type=int, default=len(SCENARIOS), help="scenarios at a time (default: all)")
    args = parser.parse_args()
    if unknown := set(args.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {', '.join(sorted(unknown))}")
    if not args.registry and "pulled" in (args.scenarios or SCENARIOS):
        parser.error("the scenario pulled needs --registry; give it, or name the other scenarios")
    return args


def attempt(bench: Bench, name: str) -> bool:
    try:
        passed, said = True, import_module(f"scenarios.{name}").run(bench)
    except Exception as problem:
        bench.log(f"{name} failed\n{traceback.format_exc()}")
        passed, said = False, f"{type(problem).__name__}: {problem}"
    bench.conclude(f"{'PASS' if passed else 'FAIL'} {name} (at {bench.elapsed:.0f} s): {said}")
    return passed


def main() -> int:
    args = arguments()
    chosen = args.scenarios or SCENARIOS
    with served(args.wheelhouse) as index_url, Bench(args, index_url) as bench:
        with ThreadPoolExecutor(args.jobs) as pool:
            results = list(pool.map(lambda name: attempt(bench, name), [n for n in chosen if n not in ALONE]))
        results += [attempt(bench, name) for name in chosen if name in ALONE]
        bench.conclude(
            f"{sum(results)} of {len(results)} scenarios passed on {bench.gpu}, driver {bench.driver}"
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
