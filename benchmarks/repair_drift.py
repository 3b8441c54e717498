"""Cure each public report of drift.jsonl with `envlock repair` alone, and count the trials and their cost.

usage: python benchmarks/repair_drift.py --base IMAGE [--again] [--dry-run] [--folder DIR] [CASE...]

Each case is solved with `source = "pypi"` and then repaired with no GPU. IMAGE is in the engine, has Python
3.11 and apt, and states no CUDA version, so that any torch suits it. A trial's overhead is all of its time
but the command's: resolving, reading the index, the container, and swapping packages. With --again, each case
is then rolled back and repaired a second time, to measure that overhead with the wheels cached. --dry-run
saves the disk that a second image with another torch would take.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import ENVLOCK

CASES = [json.loads(line) for line in Path(__file__).with_name("drift.jsonl").read_text().splitlines()]


def file_of(case: dict, base: str) -> str:
    head = '[torch]\nsource = "pypi"\n' if case["torch"] else "torch = false\n"
    # With no torch, nothing else says which driver an image on a plain base needs.
    cuda = "" if case["torch"] else 'cuda = "12.6"\n'
    return (
        f'name = "drift"\n{head}\n[[pools]]\ngpus = ["A100"]\ndriver = "580.95.05"\n\n'
        f'[python]\nversion = "{case["python"]}"\npackages = {json.dumps(case["packages"])}\n\n'
        f'[image]\nbase = "{base}"\n{cuda}'
    )


def envlock(folder: Path, command: str, *words: str) -> dict:
    done = subprocess.run([ENVLOCK, command, "--json", *words], cwd=folder, stdout=subprocess.PIPE, text=True)
    result = json.loads(done.stdout)
    if "error" in result:
        raise SystemExit(f"{folder.name}: envlock {command}: {result['error']['message']}")
    return result


def overheads(result: dict) -> list[float]:
    return [trial["seconds"] - trial["command_seconds"] for trial in result["trials"]]


def measure(case: dict, folder: Path, args: argparse.Namespace) -> tuple[dict, list[float]]:
    """Repair a case and print its row. Return the repair, and the overhead of each cached trial."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "env.lock.toml").write_text(file_of(case, args.base))
    envlock(folder, "solve", "--no-registry")
    command = ("--no-gpu", "--", "python", "-c", case["code"])

    started = time.monotonic()
    result = envlock(folder, "repair", *(["--dry-run"] if args.dry_run else []), *command)
    seconds = time.monotonic() - started

    warm = []
    if args.again:
        if result["written"]:
            envlock(folder, "rollback")
        warm = overheads(envlock(folder, "repair", "--dry-run", *command))

    limits = ", ".join(f"`{limit['requirement']}`" for limit in result["limits"])
    cached = f"{median(warm):.1f} s, at most {max(warm):.1f} s" if warm else ""
    cells = (case["id"], result["verdict"], limits, len(result["trials"]), f"{seconds:.0f} s", cached)
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return result, warm


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--base", required=True)
    parser.add_argument("--again", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--folder", type=Path, help="keep the projects here")
    args = parser.parse_args()
    chosen = [case for case in CASES if case["id"] in args.cases or not args.cases]

    print("| case | verdict | limits | trials | time, with builds | overhead of a cached trial |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        measured = [measure(case, (args.folder or Path(scratch)) / case["id"], args) for case in chosen]

    # A case that passed with no limit has shown nothing.
    cured = sum(result["verdict"] == "works" and bool(result["limits"]) for result, _ in measured)
    trials = median(len(result["trials"]) for result, _ in measured)
    print(f"\ncured {cured} of {len(chosen)}; the median repair took {trials:g} trials")
    if warm := [seconds for _, each in measured for seconds in each]:
        print(f"overhead of a cached trial: median {median(warm):.1f} s, at most {max(warm):.1f} s")
    return int(cured < len(chosen))


if __name__ == "__main__":
    raise SystemExit(main())
