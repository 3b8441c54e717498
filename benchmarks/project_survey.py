"""Lock the public projects of projects.jsonl, check each lock without envlock's code, and time it against uv.

usage: python benchmarks/project_survey.py [BATCH | PROJECT...]

Each project gets one first `solve --no-registry`, with `source = "pypi"`. The check reads every locked file's
own metadata from the index. uv then compiles the same requirements for the same Python and torch; it is told
what the locked sdists require, since it could not otherwise read several of them. Times are with warm caches.
"""

import io
import json
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from email.parser import Parser
from pathlib import Path

import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envlock.binaries.archives import open_wheel
from envlock.model.packages import LockedPackage
from envlock.packages.index.client import Indexes
from envlock.system.settings import load_settings

BIN = Path(sys.executable).parent
SOLVE = [BIN / "envlock", "solve", "--no-registry", "--json"]
INDEXES = Indexes(load_settings())
INDEXES.url_of("pypi")


def top_of(project: dict) -> str:
    python = f'version = "{project["python"]}"\n' if project["python"] else ""
    pool = f'[[pools]]\ngpus = ["{project["gpu"]}"]\ndriver = "{project["driver"]}"\n'
    return f'{pool}[torch]\nsource = "pypi"\n[python]\n{python}packages = {json.dumps(project["packages"])}\n'


def timed(command: list, folder: Path) -> tuple[subprocess.CompletedProcess, float]:
    started = time.perf_counter()
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    return done, time.perf_counter() - started


def requirements_of(name: str, entry: dict) -> list[str]:
    url = INDEXES.locate(
        name, LockedPackage(entry["version"], entry["index"], entry["file"], entry["sha256"])
    )
    if entry["file"].endswith(".whl"):
        with open_wheel(url, INDEXES.http) as wheel:
            return Parser().parsestr(wheel.metadata()).get_all("Requires-Dist", [])
    if entry["file"].endswith(".zip"):
        return []
    with tarfile.open(fileobj=io.BytesIO(requests.get(url, timeout=300).content)) as sdist:
        wanted = [
            each
            for each in sdist
            if re.fullmatch(r"[^/]+/(PKG-INFO|(\w+/)?[^/]+egg-info/requires.txt)", each.name)
        ]
        texts = {
            Path(each.name).name: sdist.extractfile(each).read().decode(errors="replace") for each in wanted
        }
    listed = Parser().parsestr(texts.get("PKG-INFO", "")).get_all("Requires-Dist")
    return listed or re.split(r"(?m)^\[", texts.get("requires.txt", ""))[0].split()


def unmet(project: dict, lock: dict, requires: dict[str, list[str]]) -> list[str]:
    python = lock["python"]
    markers = {"python_version": python, "python_full_version": f"{python}.0", "platform_machine": "x86_64"}
    pending, seen, faults = [("the project", text, "") for text in project["packages"]], set(), []
    while pending:
        owner, text, extra = pending.pop()
        need = Requirement(re.sub(r"([<>]=?[0-9.]*[0-9])\.\*", r"\1", text))
        name = canonicalize_name(need.name)
        if name in lock["replaced"]:
            continue
        if need.marker and not need.marker.evaluate(markers | {"extra": extra}):
            continue
        entry = lock["packages"].get(name)
        if not entry or not need.specifier.contains(entry["version"], prereleases=True):
            faults.append(f"{owner} requires {text}")
            continue
        for wanted in {"", *need.extras}:
            if (name, wanted) not in seen:
                seen.add((name, wanted))
                pending += [(name, each, wanted) for each in requires[name]]
    return faults


def uv_command(project: dict, lock: dict, requires: dict[str, list[str]], folder: Path) -> list:
    (folder / "in.txt").write_text("\n".join([*project["packages"], f"torch=={lock['torch']}"]))
    told = [
        f'[[dependency-metadata]]\nname = "{name}"\nversion = "{entry["version"]}"\n'
        f"requires-dist = {json.dumps(requires[name])}\n"
        for name, entry in lock["packages"].items()
        if not entry["file"].endswith(".whl")
    ]
    (folder / "uv.toml").write_text("".join(told))
    target = [f"--python-version={lock['python']}", "--python-platform=x86_64-manylinux_2_39"]
    python = ["--python", sys.executable, "--no-python-downloads"]
    return [BIN / "uv", "pip", "compile", "in.txt", "--generate-hashes", *target, *python]


def survey(project: dict, folder: Path) -> tuple[bool, float | None]:
    """Print one project's lines, and return whether it locked truly, with envlock's time against uv's."""
    (folder / "env.lock.toml").write_text(top_of(project))
    done, first = timed(SOLVE, folder)
    result = json.loads(done.stdout or "{}")
    if done.returncode:
        said = result.get("error") or (result.get("findings") or [{"message": done.stderr[-400:]}])[0]
        print(
            f"{project['id']}: exit {done.returncode} after {first:.0f} s: {said['message'][:500]}",
            flush=True,
        )
        return False, None

    lock = result["lock"]
    with ThreadPoolExecutor(8) as pool:
        requires = dict(
            zip(
                lock["packages"],
                pool.map(requirements_of, *zip(*lock["packages"].items(), strict=True)),
                strict=True,
            )
        )
    faults = unmet(project, lock, requires)

    command = uv_command(project, lock, requires, folder)
    timed(command, folder)
    theirs, their_time = timed(command, folder)
    (folder / "env.lock.toml").write_text(top_of(project))
    our_time = timed(SOLVE, folder)[1]

    told = " ".join(finding["message"] for finding in result["findings"])
    for name, version in re.findall(r"(?m)^([\w.-]+)==(\S+)", theirs.stdout):
        ours = lock["packages"].get(name, {"version": version})["version"]
        if Version(ours) < Version(version) and name not in told:
            print(f"    {name} {ours} is older than uv's {version}")
    sources = [source["name"] for source in lock["extensions"]["sources"]]
    against = "uv fails" if theirs.returncode else f"uv {their_time:.1f} s"
    print(
        f"{project['id']}: {len(requires)} packages, {len(sources)} from source, torch {lock['torch']}, "
        f"Python {lock['python']}; first {first:.1f} s, warm {our_time:.1f} s, {against}",
        *faults,
        sep="\n    ",
        flush=True,
    )
    return not faults, None if theirs.returncode else our_time / their_time


def main(chosen: list[str]) -> None:
    projects = map(json.loads, Path(__file__).with_name("projects.jsonl").read_text().splitlines())
    results = []
    for project in projects:
        if not chosen or {project["id"], str(project["batch"])} & set(chosen):
            with tempfile.TemporaryDirectory() as folder:
                results.append(survey(project, Path(folder)))
    ratios = [ratio for _, ratio in results if ratio] or [0]
    print(f"{sum(good for good, _ in results)} of {len(results)} lock, and every requirement holds")
    print(f"the median solve takes {statistics.median(ratios):.2f} times uv's time")


if __name__ == "__main__":
    main(sys.argv[1:])
