"""Take each repository of repositories.csv from a clone to its README's first command, and see if that runs.

usage: python benchmarks/repair_survey.py CLONES (--base IMAGE | --plain) [--folder DIR] [REPOSITORY...]

CLONES holds a clone of each repository, under the last part of its name. They are not changed.

With --base, each goes through `envlock init --from .`, `solve` and `repair`. IMAGE is in the engine, has
Python 3.11 and apt, and states no CUDA version. The only edits are that base, with its Python, and
`source = "pypi"`. Start the engine with `--bridge=none`, so that no setup.py reaches the network.

With --plain, `uv pip install` puts a repository's requirements.txt and its package into a new environment on
this host. That needs root, because its code and every setup.py run with no network.
"""

import argparse
import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from statistics import median
from typing import NamedTuple

import tomlkit
from timing import ENVLOCK

HERE = Path(__file__).resolve().parent
REPOSITORIES = list(csv.DictReader((HERE / "repositories.csv").read_text().splitlines()))
UV = ENVLOCK.with_name("uv")
POOL = ("--gpu", "A100", "--driver", "580.95.05")
KEYS_OF_THE_BASE = ("cuda", "variant", "cudnn", "distro")
# uv keeps the network, and each Python that it starts to build a package leaves it.
BUILDS_OFFLINE = {"PYTHONPATH": str(HERE), "PYTHONWARNINGS": "default::no_network.Left"}


class Result(NamedTuple):
    """`detail` is what was changed, or where it stopped."""

    runs: bool
    detail: str = ""
    trials: int = 0


def check_out(repository: dict, clones: Path, work: Path) -> Path:
    name = repository["name"].partition("/")[2]
    folder = work / name
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run(
        ["git", "clone", "--quiet", "--shared", "--no-checkout", clones / name, folder], check=True
    )
    subprocess.run(["git", "checkout", "--quiet", "--detach", repository["commit"]], cwd=folder, check=True)
    return folder


def envlock(folder: Path, command: str, *words: str) -> dict:
    """Run a command, and keep its answer beside the folder."""
    done = subprocess.run([ENVLOCK, command, "--json", *words], cwd=folder, stdout=subprocess.PIPE, text=True)
    folder.with_name(f"{folder.name}.{command}.json").write_text(done.stdout)
    if not done.stdout:
        return {"error": {"message": f"it ended with {done.returncode} and no answer"}}
    return json.loads(done.stdout)


def complaint_in(answer: dict) -> str | None:
    if "error" in answer:
        return answer["error"]["message"]
    return next((each["message"] for each in answer["findings"] if each["severity"] == "error"), None)


def use_base(file: Path, base: str) -> None:
    document = tomlkit.parse(file.read_text())
    image = document.setdefault("image", {})
    for key in KEYS_OF_THE_BASE:
        image.pop(key, None)
    image["base"] = base
    document["python"]["version"] = "3.11"
    document.setdefault("torch", {})["source"] = "pypi"
    file.write_text(tomlkit.dumps(document))


def solve(folder: Path, base: str) -> str | None:
    """Write the file and lock it. Return what stopped that."""
    started = envlock(folder, "init", "--from", ".", *POOL)
    if "error" in started:
        return f"init: {complaint_in(started)}"

    use_base(folder / "env.lock.toml", base)
    if complaint := complaint_in(envlock(folder, "solve", "--no-registry")):
        return f"solve: {complaint}"
    return None


def with_envlock(folder: Path, command: list[str], base: str) -> Result:
    if complaint := solve(folder, base):
        return Result(False, complaint)

    repaired = envlock(folder, "repair", "--no-gpu", "--", *command)
    trials = len(repaired.get("trials", ()))
    if repaired.get("verdict") != "works":
        return Result(False, f"repair: {complaint_in(repaired) or repaired['verdict']}", trials)
    return Result(True, ", ".join(f"`{limit['requirement']}`" for limit in repaired["limits"]), trials)


def is_package(folder: Path) -> bool:
    pyproject = folder / "pyproject.toml"
    if pyproject.exists() and "project" in tomllib.loads(pyproject.read_text()):
        return True
    return (folder / "setup.py").exists()


def last_line(done: subprocess.CompletedProcess) -> str:
    return done.stderr.strip().rpartition("\n")[2].strip()


def with_uv(folder: Path, command: list[str]) -> Result:
    wanted = []
    if (folder / "requirements.txt").exists():
        wanted += ["--requirements", "requirements.txt"]
    if is_package(folder):
        wanted.append(".")

    with tempfile.TemporaryDirectory(dir=folder.parent) as venv:
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, venv], check=True)
        active = os.environ | {"VIRTUAL_ENV": venv, "PATH": f"{venv}/bin:/usr/bin:/bin"}
        install = [UV, "pip", "install", *wanted]
        done = subprocess.run(
            install, cwd=folder, env=active | BUILDS_OFFLINE, capture_output=True, text=True
        )
        folder.with_name(f"{folder.name}.uv.txt").write_text(done.stderr)
        if done.returncode:
            return Result(False, f"install: {last_line(done)}")

        bare = {"PATH": active["PATH"], "HOME": venv}
        done = subprocess.run(
            ["unshare", "--net", *command], cwd=folder, env=bare, capture_output=True, text=True
        )
    if done.returncode:
        return Result(False, last_line(done))
    return Result(True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("names", nargs="*", metavar="REPOSITORY")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--base")
    way.add_argument("--plain", action="store_true")
    parser.add_argument("--folder", type=Path, help="keep the projects and the answers here")
    args = parser.parse_intermixed_args()
    chosen = [each for each in REPOSITORIES if each["name"] in args.names or not args.names]

    print("| repository | runs | limits, or where it stops | trials | time |")
    print("| --- | --- | --- | --- | --- |")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for repository in chosen:
            started = time.monotonic()
            folder = check_out(repository, args.clones.resolve(), (args.folder or Path(scratch)).resolve())
            command = shlex.split(repository["command"])
            if args.plain:
                result = with_uv(folder, command)
            else:
                result = with_envlock(folder, command, args.base)
            results.append(result)

            seconds = time.monotonic() - started
            detail = " ".join(result.detail.split())
            print(
                f"| {repository['name']} | {result.runs} | {detail} | {result.trials} | {seconds:.0f} s |",
                flush=True,
            )

    print(f"\n{sum(result.runs for result in results)} of {len(results)} run")
    if repairs := [result.trials for result in results if result.runs and result.detail]:
        print(f"{len(repairs)} needed a repair; the median repair took {median(repairs):g} trials")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
