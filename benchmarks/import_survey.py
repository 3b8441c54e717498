"""Build the packages of packages.csv on a bare base, in batches, and import each in its image.

The module of each package is model-labelled, apart from envlock's own guess. A batch that does not solve or
build is halved. Needs the index, and Docker with about 40 GB of disk.

usage: python -m benchmarks.import_survey BASE_IMAGE [PACKAGE...]
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

BATCH = 20
with Path(__file__).with_name("packages.csv").open() as table:
    MODULES = {row["package"]: row["module"] for row in csv.DictReader(table)}
PROJECT = """
pools = [{{ gpus = ["H100"], driver = "580" }}]
torch = {{ source = "pypi" }}
python = {{ version = "3.11", packages = {packages} }}
image = {{ base = "{base}" }}
"""


def envlock(folder: str, *args: str) -> tuple[int, dict[str, Any]]:
    ran = subprocess.run([sys.executable, "-m", "envlock", *args, "--json"], cwd=folder, capture_output=True)
    return ran.returncode, json.loads(ran.stdout)


def import_error(image: str, module: str) -> str | None:
    # A package of type stubs has a name that no import statement can spell.
    program = f"import {module}" if "-" not in module else f"__import__({module!r})"
    command = ["docker", "run", "--rm", "--pull=never", "--network=none", image, "python", "-c", program]
    ran = subprocess.run(command, capture_output=True, text=True)
    return (ran.stderr.strip().splitlines() or ["killed"])[-1] if ran.returncode else None


def outcomes(base: str, names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each package with its outcome and the reason."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "env.lock.toml").write_text(PROJECT.format(packages=json.dumps(names), base=base))
        code, said = envlock(folder, "solve", "--no-registry")
        if not code and said["lock"].get("builder"):
            sources = said["lock"]["extensions"]["sources"]
            compiled = " ".join(each["name"] for each in sources if each.get("language", "cuda") == "cuda")
            code, said = 1, {"error": {"message": f"not built, for want of a CUDA builder: {compiled}"}}
        # envlock itself does the downloads, so the packages' own build code runs with no network.
        if not code:
            code, said = envlock(folder, "build", "--network=none")
        if not code:
            yield from imported(folder, said["tag"], names)
            return

    message = said["error"]["message"]
    if len(names) == 1:
        yield names[0], "refused", message
        return
    blamed = [name for name in names if name in message.split()][:1] or names[: len(names) // 2]
    yield from outcomes(base, blamed)
    yield from outcomes(base, [name for name in names if name not in blamed])


def imported(folder: str, image: str, names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    findings = envlock(folder, "validate", "--no-gpu")[1]["findings"]
    for name in names:
        told = [finding for finding in findings if name in finding["message"].replace(",", " ").split()]
        is_caught = any(finding["severity"] == "error" for finding in told)
        problem = import_error(image, MODULES[name])
        if not problem and any(finding["code"] == "nothing-to-import" for finding in told):
            yield name, "said to have no module", ""
        elif not problem:
            yield name, "failed wrongly" if is_caught else "imports", told[0]["message"] if is_caught else ""
        else:
            yield name, "caught" if is_caught else "left for the GPU" if told else "PASSED WRONGLY", problem
    subprocess.run(["docker", "image", "rm", image], capture_output=True)


def main(base: str, *chosen: str) -> None:
    names, counts = list(chosen or MODULES), Counter[str]()
    for start in range(0, len(names), BATCH):
        for name, outcome, reason in outcomes(base, names[start : start + BATCH]):
            counts[outcome] += 1
            print(f"{name}: {outcome}  {reason[:300]}".rstrip(), flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
