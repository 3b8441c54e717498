"""The table of finding codes, from which docs/reference/findings.md is written."""

import csv
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).parent.parent / "envlock" / "model" / "findings.csv"
SEVERITIES = ("error", "warning", "note", "undecided")
# The sections of the page, in order.
TOPICS = {
    "stack": "GPU, driver, CUDA and torch",
    "packages": "Packages",
    "lock": "The lock",
    "bases": "Base images",
    "system": "System packages",
    "build": "Building the image",
    "sources": "Packages built from source",
    "bundles": "Build inputs and bundles",
    "binaries": "Compiled GPU code",
    "capabilities": "Capabilities",
    "validation": "Validation",
    "audit": "Known vulnerabilities",
    "logs": "Causes found in logs",
    "fleet": "Hosts",
    "init": "Importing a project",
    "history": "Points and rollback",
    "plans": "Upgrade plans",
    "promotion": "Promotion",
    "catalog": "The catalog",
}


class Code(NamedTuple):
    code: str
    topic: str
    severities: tuple[str, ...]
    meaning: str


def read_codes() -> list[Code]:
    with TABLE.open(newline="", encoding="utf-8") as stream:
        _, *rows = csv.reader(stream)
    return [
        Code(code=code, topic=topic, severities=tuple(severities.split()), meaning=meaning)
        for code, topic, severities, meaning in rows
    ]
