"""Score `init --from` on public Dockerfiles against the model-labelled readings in dockerfiles.csv.

    python benchmarks/dockerfile_survey.py FOLDER

FOLDER holds each repository at its listed commit, as OWNER+NAME. A label is `?` where the files do not tell,
and `-` where there is none. Bases are compared without their registry's host.
"""

import csv
import re
import sys
from collections import Counter
from pathlib import Path

from envlock.workflows.init import init

KEYS = ("base", "torch", "suffix", "arch_list")
OUTCOMES = ("right", "declined", "misread")


def reading_of(dockerfile: Path) -> dict[str, str]:
    result = init(gpus=["A100"], sources=[dockerfile], dry_run=True)
    values = {value.key: value.value or "?" for value in result.values}
    values["base"] = re.sub(r"^[\w-]+\.[\w.-]+/", "", values.get("base", "-"))
    if any(
        finding.undecided and finding.code in ("value-untold", "step-unread") for finding in result.findings
    ):
        values = {"torch": "?", "suffix": "?"} | values
    if any(finding.code == "step-unread" for finding in result.findings):
        values |= {key: values[key].removesuffix("?") + "?" for key in ("torch", "suffix")}
    return dict.fromkeys(KEYS, "-") | values


def outcome(label: str, read: str) -> str:
    """A value that ends in `?` came with the warning that a later step may replace it."""
    return (
        "right" if label in (read.removesuffix("?"), read[-1]) else "declined" if read == "?" else "misread"
    )


def main(folder: Path) -> int:
    scores: dict[str, Counter[str]] = {}
    with Path(__file__).with_name("dockerfiles.csv").open() as table:
        for row in csv.DictReader(table):
            read = reading_of(folder / row["repository"].replace("/", "+") / row["path"])
            outcomes = {key: outcome(row[key], read[key]) for key in KEYS}
            scores.setdefault(row["batch"], Counter())[max(outcomes.values(), key=OUTCOMES.index)] += 1
            for key in (key for key in KEYS if outcomes[key] != "right"):
                print(f"{outcomes[key]}: {row['repository']}: {key} is {row[key]}, read {read[key]}")
    for batch, score in scores.items():
        print(
            f"batch {batch}: {score.total()} files:", ", ".join(f"{score[name]} {name}" for name in OUTCOMES)
        )
    return int(any(score["misread"] for score in scores.values()))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
