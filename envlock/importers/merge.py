"""Merge the readings of several sources, and report what they leave open or disagree on."""

import re
from collections.abc import Iterator, Sequence

from envlock.importers.installs import is_exact
from envlock.importers.reading import INFERRED, SEEN, STATED, Carried, Clue, Reading
from envlock.model.errors import InputError
from envlock.model.findings import Finding, Layer, gap, note, warning
from envlock.model.requirement import parse_requirement, requirement_name
from envlock.model.spec.build import parse_arch_list
from envlock.model.spec.image import parse_apt_package
from envlock.model.spec.python import parse_package, parse_torch_version
from envlock.rules.packages.bundled import bundled_library

# key: (what people call it, its layer)
TOPICS: dict[str, tuple[str, Layer]] = {
    "base": ("the base image", "image"),
    "platform": ("the platform", "image"),
    "cuda": ("the base's CUDA", "image"),
    "glibc": ("glibc", "image"),
    "python": ("Python", "python"),
    "torch": ("torch's version", "framework"),
    "suffix": ("torch's build", "framework"),
    "arch_list": ("the arch list", "toolkit"),
}
_WITH_TORCH = re.compile(r"(?:pytorch-)?triton|cuda-toolkit")
_WITH_THE_IMAGE = re.compile(r"pip|uv|wheel|python3?(?:\.\d+)?(?:-(?:pip|venv|dev|distutils|is-python3))?")


def merge(readings: Sequence[Reading]) -> tuple[Reading, list[Finding]]:
    merged = Reading()
    findings: list[Finding] = []
    for key in TOPICS:
        clues = [
            reading.clues[key]
            for reading in readings
            if key in reading.clues and _counts(reading, key, merged)
        ]
        if clues:
            merged.clues[key] = max(
                clues, key=lambda clue: (clue.weight, key == "torch" and is_exact(clue.value))
            )
            findings += _disagreements(key, merged.clues[key], clues)

    for reading in readings:
        for name, clue in reading.packages.items():
            if name not in merged.packages or _firmness(clue) > _firmness(merged.packages[name]):
                merged.packages[name] = clue
        merged.apt = reading.apt | merged.apt
        merged.extensions = reading.extensions | merged.extensions
        for key, clues_of_key in reading.python_lists.items():
            merged.python_lists[key] = clues_of_key | merged.python_lists.get(key, {})
        merged.project = merged.project or reading.project
        merged.extras = list(dict.fromkeys(merged.extras + reading.extras))
        merged.carried = reading.carried if merged.carried == Carried() else merged.carried
        merged.left_out += reading.left_out
        merged.unread += reading.unread
        merged.hosts += reading.hosts
        if reading.image_config and reading.value("base") == merged.value("base"):
            merged.image_config = reading.image_config

    if "torch" in merged.clues and merged.clues["torch"].weight == SEEN:
        merged.unread.clear()
    _keep_what_a_file_can_hold(merged)
    return merged, [*findings, *_open_questions(merged)]


def _counts(reading: Reading, key: str, merged: Reading) -> bool:
    """Say whether one source's value counts in the merged reading.

    A suffix belongs to its own source's release of torch, and says nothing of another's.
    """
    own = reading.value("torch")
    return key != "suffix" or not is_exact(own) or own == merged.value("torch")


def _firmness(clue: Clue) -> tuple[int, bool]:
    """Rank a package's clue: what is installed beats what is asked for, and a pin beats a range."""
    return clue.weight, "==" in (clue.value or "")


def _disagreements(key: str, chosen: Clue, clues: list[Clue]) -> Iterator[Finding]:
    others = {clue.value: clue for clue in clues if clue.weight >= STATED and clue.value != chosen.value}
    if others:
        topic, layer = TOPICS[key]
        rest = ", ".join(f"{clue.value} in {clue.origin}" for clue in list(others.values())[:4])
        message = f"{topic} is {chosen.value} in {chosen.origin}, which was kept, but {rest}"
        yield warning("sources-disagree", layer, message, "check which one is true today")


def _keep_what_a_file_can_hold(merged: Reading) -> None:
    """Take out what envlock installs by itself, and what the file's keys would refuse."""
    has_torch = "torch" in merged.clues
    for clues, parse in (
        (merged.packages, parse_package),
        (merged.python_lists.get("constraints", {}), parse_requirement),
        (merged.python_lists.get("overrides", {}), parse_requirement),
        (merged.extensions, parse_requirement),
        (merged.apt, parse_apt_package),
    ):
        for name, clue in list(clues.items()):
            del clues[name]
            if _WITH_THE_IMAGE.fullmatch(name) or (clues is merged.packages and name in merged.extensions):
                continue
            package = requirement_name(name)
            is_override = clues is merged.python_lists.get("overrides")
            if has_torch and not is_override and (bundled_library(package) or _WITH_TORCH.fullmatch(package)):
                merged.leave_out(clue.value or "", clue.origin, "torch brings its own")
                continue
            try:
                clues[name] = clue._replace(value=parse(clue.value or ""))
            except InputError:
                merged.leave_out(
                    clue.value or "", clue.origin, "it is not a name and version that can be locked"
                )

    for key, check in (("arch_list", parse_arch_list), ("torch", parse_torch_version)):
        try:
            check(merged.value(key) or "1.0")
        except InputError as problem:
            merged.clues[key] = Clue(
                value=None, origin=merged.clues[key].origin, remark=problem.message, weight=0
            )
    merged.left_out[:] = dict.fromkeys(merged.left_out)
    merged.unread[:] = dict.fromkeys(merged.unread)


def _open_questions(merged: Reading) -> Iterator[Finding]:
    """Yield a finding for each value that stays unknown, and for what the user has still to do."""
    look = "add what is installed: --from IMAGE, a Python environment, or collect_env output"
    asked = set()
    for key, clue in merged.clues.items():
        topic, layer = TOPICS[key]
        is_open = clue.value is None or (key == "torch" and clue.weight == INFERRED)
        if is_open and clue not in asked:
            asked.add(clue)
            why = clue.remark if clue.value is None else f"`{clue.value}` is a range"
            fix = look if layer == "framework" else "set it in the file"
            yield gap("value-untold", layer, f"{topic} cannot be told ({clue.origin}): {why}", fix)

    for step in merged.unread[:5]:
        message = f"`{step.value}` ({step.origin}) may install or replace torch: {step.remark}"
        yield gap("step-unread", "framework", message, look)
    if (merged.packages or "base" in merged.clues) and "torch" not in merged.clues and not merged.unread:
        message = "no source names torch; a package or a step may bring it, in a version that cannot be told"
        yield gap("value-untold", "framework", message, "pin torch in the file, or set `torch = false`")
    for index in merged.python_lists.get("indexes", {}).values():
        message = f"{index.origin} takes packages from the index {index.value}, so `solve` needs it too"
        yield note("index-not-set", "python", message, index.remark)
    if merged.left_out:
        message = f"{len(merged.left_out)} of the sources' items could not be carried over"
        yield note("items-left-out", "python", message, "the end of the file lists them, with the reasons")
